"""Layers and tensors that a module holds without registering them, so that `.to()` and `parameters()` skip them."""
