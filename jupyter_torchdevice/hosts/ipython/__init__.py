"""IPython's events, the settings and the magic."""
