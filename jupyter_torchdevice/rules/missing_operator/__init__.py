"""`operator`: the device lacks one of PyTorch's operators."""
