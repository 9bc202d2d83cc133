"""The process that `doctor` starts. It provokes errors on the real device, in an IPython shell of its own."""
