"""The `jupyter-torchdevice` command. It runs none of the user's code, and imports neither torch nor IPython."""
