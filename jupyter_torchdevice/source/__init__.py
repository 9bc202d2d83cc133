"""The user's code as text and syntax: cells, files, and changes to them."""
