"""What the tests stand on: real kernels, a real browser and a simulated accelerator."""
