"""Buttons and re-runs for a Jupyter client that has only ipywidgets."""
