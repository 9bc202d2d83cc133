"""The kernel's end of our JupyterLab extension. Our VS Code extension speaks the same protocol."""
