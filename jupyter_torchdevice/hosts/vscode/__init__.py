"""The kernel's end of our VS Code extension, and its installer."""
