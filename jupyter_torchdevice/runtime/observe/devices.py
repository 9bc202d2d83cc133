"""Ask about the machine's devices and their memory, in ways that neither start a device nor wait for it."""

import os
import re
import warnings

import torch

from ...model.devicemap import DeviceMemory
from ...model.machine import ACCELERATORS, DEVICE_NAME, is_accelerator, kind_of
from . import read

_MPS_DEFAULT_RATIO = 1.7
_MPS_LIMIT = re.compile(r"max allowed: ([\d.]+) ([KMG])")

# mps cannot say whether its allocator has started. Asking for figures starts it, which fixes its settings for good.
_seen_in_use: set[str] = set()


def device_named(value: object) -> str | None:
    """Return the full name, such as `cuda:0`, that a `torch.device` or a string stands for."""
    if type(value) is not torch.device and not (type(value) is str and DEVICE_NAME.fullmatch(value)):
        return None
    name = str(value)
    if not is_accelerator(kind := kind_of(name)):
        return kind
    if ":" in name:
        return name
    return f"{name}:{torch.cuda.current_device() if name == 'cuda' and _started('cuda') else 0}"


def device_variable(name: str, value: object) -> str | None:
    """Return the device that a variable holds. A string such as "cuda" counts only under a name such as `device`."""
    return device_named(value) if type(value) is torch.device or "dev" in name.lower() else None


def count(kind: str) -> int:
    """Return how many devices of a kind can be used. For CUDA this loads the driver, so the map never asks first."""
    if kind == "mps":
        return int(hasattr(torch.backends, "mps") and torch.backends.mps.is_available())
    if not (found := installed(kind)):
        return 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a broken driver is reported as a warning
        return found if getattr(torch, kind).is_available() else 0


def installed(kind: str) -> int:
    """Return how many GPUs the system lists, whether or not their driver works."""
    return int(getattr(torch, kind).device_count()) if kind in ("cuda", "xpu") and hasattr(torch, kind) else 0


def exists(device: str) -> bool:
    """Tell whether this machine has a device."""
    return not is_accelerator(device) or int(device.partition(":")[2] or 0) < count(kind_of(device))


def best() -> str:
    """Return the first accelerator that works, or "cpu"."""
    return next((f"{kind}:0" for kind in ACCELERATORS if count(kind)), "cpu")


def note_in_use(device: str) -> None:
    """Take note that a tensor has been seen on a device, or refused by it, so that it is safe to ask about."""
    _seen_in_use.add(device)


def _started(kind: str) -> bool:
    if kind == "mps":
        return "mps:0" in _seen_in_use and hasattr(torch, "mps")
    return bool(hasattr(torch, kind) and getattr(torch, kind).is_initialized())


def memory(device: str, last_error: str = "") -> DeviceMemory | None:
    """Return a device's memory, or None if this process has not used it. `last_error` may tell the limit of mps."""
    kind = kind_of(device)
    if kind == "cpu":
        return _host_memory()
    if kind not in ACCELERATORS or not _started(kind):
        return None
    backend = getattr(torch, kind)
    try:
        if kind == "mps":
            used = backend.driver_allocated_memory()
            total = _mps_limit(last_error) or used
            return DeviceMemory(used, total, max(total - used, 0))
        # `mem_get_info` creates a context on a GPU that has none, so ask only of one that is in use.
        if not (used := backend.memory_reserved(device)) and device not in _seen_in_use:
            return None
        if hasattr(backend, "mem_get_info"):
            free, total = backend.mem_get_info(device)
            return DeviceMemory(used, total, free)
        total = backend.get_device_properties(device).total_memory
        return DeviceMemory(used, total, total - used)
    except RuntimeError:  # after a device-side assert, every call to the device fails
        return None


def _mps_limit(last_error: str) -> int | None:
    """Return the most that the mps allocator will give, which with no limit is all the RAM.

    Only an out-of-memory error tells what `set_per_process_memory_fraction` has set.
    """
    if stated := _MPS_LIMIT.search(last_error):
        return int(float(stated[1]) * 1024 ** " KMG".index(stated[2]))
    setting = os.environ.get("PYTORCH_MPS_HIGH_WATERMARK_RATIO", str(_MPS_DEFAULT_RATIO))
    ratio = float(number[0]) if (number := re.match(r"\d*\.?\d+", setting.strip())) else 0  # as `strtod` reads it
    if ratio and hasattr(torch.mps, "recommended_max_memory"):
        return round(ratio * torch.mps.recommended_max_memory())
    return host.total if (host := _host_memory()) else None


def cuda_fault() -> str:
    """Return the error that a broken CUDA context repeats to every call, or ""."""
    try:
        if _started("cuda"):
            torch.cuda.mem_get_info()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return ""


def _host_memory() -> DeviceMemory | None:
    if (machine := read.library("psutil.virtual_memory")) is read.UNKNOWN:  # ipykernel imports it
        return None
    return DeviceMemory(
        read.library("psutil.Process")(os.getpid()).memory_info().rss, machine().total, machine().available
    )


def in_use() -> list[str]:
    """Return the accelerators on which this process may hold memory."""
    names = (f"{kind}:{index}" for kind in ("cuda", "xpu") if _started(kind) for index in range(count(kind)))
    return [name for name in names if memory(name)] + ["mps:0"] * count("mps")


def empty_cache() -> None:
    """Give back the cached memory of each accelerator that has been started."""
    for kind in ACCELERATORS:
        if _started(kind):
            getattr(torch, kind).empty_cache()
