"""What belongs to one kind of accelerator, and what takes its place on the others."""

from collections.abc import Callable
from typing import NamedTuple

# In the order in which a portable program asks.
IS_AVAILABLE = {
    "cuda": "{torch}.cuda.is_available()",
    "mps": "{torch}.backends.mps.is_available()",
    "xpu": "{torch}.xpu.is_available()",
}
# The first versions of PyTorch with `torch.xpu`, `torch.get_device_module` and `torch.amp.GradScaler` all there.
DEVICE_NEUTRAL_SINCE = (2, 4)
ACCELERATOR_SINCE = (2, 7)  # `torch.accelerator.current_accelerator(check_available=True)`
MPS_MIXED_PRECISION_SINCE = (2, 8)  # with a GradScaler
ACCELERATOR_MEMORY_SINCE = (2, 14)  # earlier, the memory functions of `torch.accelerator` may fail on mps

# Where a call takes a device: these keywords in any call, and a position in some. A method's owner is at 0.
DEVICE_KEYWORDS = ("device", "map_location", "device_map")
DEVICE_POSITIONS = {
    "torch.device": 0,
    "torch.set_default_device": 0,
    "torch.Generator": 0,
    "torch.load": 1,
    "torch.jit.load": 1,
}
# The calls for which a whole number as `device=` is the index of a CUDA device.
TAKE_AN_INDEX = ("torch.", "<tensor>.", "<module>.")  # and all that have a stub

# The calls whose first argument is a GPU's number.
SELECT_A_GPU = tuple(f"torch.cuda.{name}" for name in "set_device device get_device_name get_device_properties".split())

# These raise on a machine without their backend. Others, such as `manual_seed`, then do nothing.
_NEED_A_GPU = "synchronize current_device set_device get_device_name get_device_properties get_device_capability"
_NEED_CUDA = """mem_get_info memory_summary reset_peak_memory_stats reset_max_memory_allocated reset_max_memory_cached
    reset_accumulated_memory_stats get_rng_state initial_seed ipc_collect current_stream"""
NEED_THEIR_BACKEND = {
    **{f"torch.{kind}.{name}": kind for kind in ("cuda", "xpu") for name in _NEED_A_GPU.split()},
    **{f"torch.cuda.{name}": "cuda" for name in _NEED_CUDA.split()},
    "torch.mps.synchronize": "mps",
    "torch.mps.empty_cache": "mps",
    "torch.mps.current_allocated_memory": "mps",
}

AUTOCASTS = ("torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast")
SCALERS = ("torch.amp.GradScaler", "torch.GradScaler")
# The older names, for CUDA alone, with the parameters that they take by position.
CUDA_PRECISION = {
    "torch.cuda.amp.autocast": ("autocast", ("enabled", "dtype", "cache_enabled")),
    "torch.cuda.amp.GradScaler": ("amp.GradScaler", ("init_scale", "growth_factor", "backoff_factor")),
}
# The decorators that cast the inputs of an `autograd.Function` under autocast, for one kind of device.
CUSTOM_CASTS = tuple(f"torch.{home}.custom_{way}" for home in ("amp", "cuda.amp") for way in ("fwd", "bwd"))


class Query(NamedTuple):
    """The expressions that replace a backend's function on other machines. `{argument}` is its first argument."""

    elsewhere: str = ""  # empty if the function itself gives an answer on any machine
    on_mps: str = ""
    on_mps_since: tuple[int, ...] = ()  # the release of PyTorch that this needs


_IN_USE, _HELD = "{torch}.mps.current_allocated_memory()", "{torch}.mps.driver_allocated_memory()"
_TOTAL = "{torch}.mps.recommended_max_memory()"
QUERIES = {
    "cuda.memory_allocated": Query(on_mps=_IN_USE),
    "cuda.max_memory_allocated": Query(on_mps=_HELD),  # mps keeps no peak, and what it holds is the nearest
    "cuda.memory_reserved": Query(on_mps=_HELD),
    "cuda.max_memory_reserved": Query(on_mps=_HELD),
    "cuda.empty_cache": Query(on_mps="{torch}.mps.empty_cache()"),
    "cuda.mem_get_info": Query("(0, 0)", f"({_TOTAL} - {_HELD}, {_TOTAL})", (2, 5)),
    "cuda.get_device_properties.total_memory": Query("0", _TOTAL, (2, 5)),
    "cuda.get_device_properties.name": Query('"cpu"', '"mps"'),
    "cuda.get_device_properties.major": Query("0"),
    "cuda.get_device_name": Query('"cpu"', '"mps"'),
    "cuda.get_device_capability": Query("(0, 0)"),
    "cuda.is_bf16_supported": Query("False", "{torch}.backends.mps.is_macos_or_newer(14, 0)", (2, 6)),
    "cuda.get_rng_state": Query("{torch}.get_rng_state()", "{torch}.mps.get_rng_state()"),
    "cuda.set_rng_state": Query("{torch}.set_rng_state({argument})", "{torch}.mps.set_rng_state({argument})"),
    "cuda.get_rng_state_all": Query(on_mps="[{torch}.mps.get_rng_state()]"),
    "cuda.set_rng_state_all": Query(on_mps="{torch}.mps.set_rng_state({argument}[0])"),
    "cuda.initial_seed": Query("{torch}.initial_seed()"),
    "cuda.current_device": Query("0"),
    "cuda.memory_summary": Query('""'),
    "mps.current_allocated_memory": Query("{torch}.cuda.memory_allocated()"),
    "mps.driver_allocated_memory": Query("{torch}.cuda.memory_reserved()"),
}
# What `mem_get_info` gives on the CPU in a notebook, whose kernel depends on psutil.
HOST_MEMORY = "({psutil}.virtual_memory().available, {psutil}.virtual_memory().total)"
# The counterparts in `torch.accelerator` of CUDA's memory functions. They raise in a build for the CPU alone.
_SAME_NAME = """empty_cache memory_allocated max_memory_allocated memory_reserved max_memory_reserved
    reset_peak_memory_stats reset_accumulated_memory_stats"""
ACCELERATOR_MEMORY = {
    **{f"torch.cuda.{name}": name for name in _SAME_NAME.split()},
    "torch.cuda.mem_get_info": "get_memory_info",
    "torch.cuda.memory_cached": "memory_reserved",
    "torch.cuda.max_memory_cached": "max_memory_reserved",
    "torch.cuda.reset_max_memory_allocated": "reset_peak_memory_stats",
    "torch.cuda.reset_max_memory_cached": "reset_peak_memory_stats",
}
# The functions for a generator's state that do nothing without CUDA.
IDLE_RNG_STATE = ("set_rng_state", "get_rng_state_all", "set_rng_state_all")
# The functions that work without their backend.
HARMLESS = frozenset(
    "is_available is_initialized device_count manual_seed manual_seed_all seed seed_all memory_stats "
    "list_gpu_processes get_arch_list".split()
)

# These speed up a copy to CUDA. On mps, a copy that does not block can give garbage unless its memory is pinned.
COPY_SWITCHES = ("pin_memory", "non_blocking")

# What has no counterpart on mps: by the start of a qualified name, and by an argument.
CUDA_ONLY = {
    "bitsandbytes": "bitsandbytes",
    "triton": "a Triton kernel",
    "numba.cuda": "a Numba kernel",
    "torch.utils.cpp_extension": "a compiled extension",
    "cupy": "CuPy",
    "pycuda": "PyCUDA",
    "cudf": "RAPIDS",
    "cuml": "RAPIDS",
    "apex": "Apex",
    "flash_attn": "FlashAttention",
    "xformers": "xFormers",
    "deepspeed": "DeepSpeed",
    "tensorrt": "TensorRT",
    "pynvml": "NVML",
    "torch.distributed.init_process_group": "distributed training",
    "torch.distributed.device_mesh": "distributed training",
    "torch.distributed.rpc.init_rpc": "distributed training",
}
CUDA_ONLY_ARGUMENTS: dict[tuple[str | None, object], str] = {
    (None, "nccl"): "NCCL",
    ("backend", "nccl"): "NCCL",
    ("load_in_8bit", True): "bitsandbytes",
    ("load_in_4bit", True): "bitsandbytes",
}
# The values of transformers' `attn_implementation` that need CUDA, and the one that PyTorch has on any device.
FLASH_ATTENTION, PORTABLE_ATTENTION = ("flash_attention_2", "flash_attention_3"), "sdpa"
# The calls that only store or print a device that they are given, or whose transfers the trace follows anyway.
ONLY_STORE_A_DEVICE = ("builtins.", "types.", "argparse.", "dataclasses.", "functools.", "wandb.", "torch.", "<")
# The libraries and calls that raise when given a device that is missing. Others may fall back on the CPU.
OBEY_THEIR_DEVICE = ("safetensors.", "open_clip.", "torch.load", "torch.jit.load")  # and all that have a stub

# With fewer bytes of weights, starting each operation on a GPU takes longer than doing it on the CPU.
SMALL_MODEL = 200_000
# About how many weights a layer has, from its first two arguments.
WEIGHT_COUNTS: dict[str, Callable[..., int]] = {
    "torch.nn.Linear": lambda inputs, outputs: inputs * outputs,
    "torch.nn.Embedding": lambda rows, width: rows * width,
    "torch.nn.RNN": lambda inputs, width: (inputs + width) * width,
    "torch.nn.GRU": lambda inputs, width: 3 * (inputs + width) * width,
    "torch.nn.LSTM": lambda inputs, width: 4 * (inputs + width) * width,
}

# The arguments that keep Lightning, Accelerate and transformers on the CPU.
CPU_SWITCHES = (("accelerator", "cpu"), ("cpu", True), ("use_cpu", True), ("no_cuda", True))
