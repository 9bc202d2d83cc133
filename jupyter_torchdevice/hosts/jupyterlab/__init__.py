"""The kernel's end of our JupyterLab extension."""
