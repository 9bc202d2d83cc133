"""Placing: choose all transfers together, spell them in the user's style, and check the result."""
