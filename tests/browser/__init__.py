"""The extension in real JupyterLab and Notebook 7, driven through Chromium."""
