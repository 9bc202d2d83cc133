"""Any Jupyter front end that has ipywidgets."""
