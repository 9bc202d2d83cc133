"""Run the user's code to measure it: `%torchdevice compare` and `%%torchdevice profile`."""
