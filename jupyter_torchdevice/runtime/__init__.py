"""Live objects: the evidence, the map, the steps of a fix and the re-run. Nothing below imports torch or IPython."""
