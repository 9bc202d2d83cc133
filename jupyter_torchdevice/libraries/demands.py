"""The calls that insist on one kind of device."""

# The arguments that keep Lightning, Accelerate and transformers on the CPU.
CPU_SWITCHES = (("accelerator", "cpu"), ("cpu", True), ("use_cpu", True), ("no_cuda", True))

# These raise on a machine without their backend. Others, such as `manual_seed`, then do nothing.
_EVERYWHERE = "synchronize current_device set_device get_device_name get_device_properties get_device_capability"
NEED_THEIR_BACKEND = {
    **{f"torch.{kind}.{name}": kind for kind in ("cuda", "xpu") for name in _EVERYWHERE.split()},
    "torch.cuda.mem_get_info": "cuda",
    "torch.mps.synchronize": "mps",
    "torch.mps.current_allocated_memory": "mps",
}
