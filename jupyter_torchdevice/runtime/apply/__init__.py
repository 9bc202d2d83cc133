"""The only code that changes anything, and only after a click."""
