"""The life of a fix: its card on offer, the click, the re-run and Undo."""
