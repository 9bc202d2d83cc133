"""The front end of any Jupyter client: with our extension where that is listening, and otherwise with ipywidgets."""
