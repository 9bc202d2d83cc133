"""Tensors that meet on different devices, or reach NumPy from an accelerator. Transfers fix both."""
