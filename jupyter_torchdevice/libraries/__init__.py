"""Facts about PyTorch and the libraries built on it, as tables."""
