"""The machine's devices and their memory, asked in ways that neither start CUDA nor wait for it."""

import os
import re

import torch

from ...model.devicemap import Memory
from . import read

ACCELERATORS = ("cuda", "mps", "xpu")
_NAME = re.compile(r"(cpu|meta|cuda|mps|xpu)(:\d+)?")


def kind_of(device: str) -> str:
    return device.partition(":")[0]


def is_accelerator(device: str) -> bool:
    return kind_of(device) not in ("cpu", "meta")


def lacks_float64(device: str) -> bool:
    return kind_of(device) == "mps"


def device_named(value: object) -> str | None:
    """The full name, such as `cuda:0`, that a `torch.device` or a string stands for."""
    if type(value) is not torch.device and not (type(value) is str and _NAME.fullmatch(value)):
        return None
    name = str(value)
    if not is_accelerator(name):
        return kind_of(name)
    if ":" in name:
        return name
    return f"{name}:{torch.cuda.current_device() if name == 'cuda' and _started('cuda') else 0}"


def device_variable(name: str, value: object) -> str | None:
    """The device that a variable holds. A string such as "cuda" may be there for another purpose."""
    return device_named(value) if type(value) is torch.device or "dev" in name.lower() else None


def count(kind: str) -> int:
    if kind == "mps":
        return int(hasattr(torch.backends, "mps") and torch.backends.mps.is_available())
    # `is_available` would load the CUDA driver, after which forked workers cannot use it.
    return int(getattr(torch, kind).device_count()) if kind in ACCELERATORS and hasattr(torch, kind) else 0


def exists(device: str) -> bool:
    return not is_accelerator(device) or int(device.partition(":")[2] or 0) < count(kind_of(device))


def best() -> str:
    return next((f"{kind}:0" for kind in ACCELERATORS if count(kind)), "cpu")


def _started(kind: str) -> bool:
    return bool(count(kind) if kind == "mps" else hasattr(torch, kind) and getattr(torch, kind).is_initialized())


def memory(device: str) -> Memory | None:
    kind = kind_of(device)
    if kind == "cpu":
        return _host_memory()
    if kind not in ACCELERATORS or not hasattr(torch, kind) or not _started(kind):
        return None
    backend = getattr(torch, kind)
    try:
        if kind == "mps":
            used = backend.driver_allocated_memory()
            host = _host_memory()
            total = getattr(backend, "recommended_max_memory", lambda: host.total if host else used)()
            return Memory(used, total, max(total - used, 0))
        # `mem_get_info` creates a context on a GPU that has none, so ask only of one that is in use.
        if not (used := backend.memory_reserved(device)):
            return None
        if hasattr(backend, "mem_get_info"):
            free, total = backend.mem_get_info(device)
            return Memory(used, total, free)
        total = backend.get_device_properties(device).total_memory
        return Memory(used, total, total - used)
    except RuntimeError:  # after a device-side assert, every call to the device fails
        return None


def _host_memory() -> Memory | None:
    if (machine := read.library("psutil.virtual_memory")) is read.UNKNOWN:  # ipykernel imports it
        return None
    return Memory(read.library("psutil.Process")(os.getpid()).memory_info().rss, machine().total, machine().available)


def in_use() -> list[str]:
    """The accelerators on which this process holds memory."""
    names = (f"{kind}:{index}" for kind in ACCELERATORS if _started(kind) for index in range(count(kind)))
    return [name for name in names if (found := memory(name)) and found.used]


def empty_cache() -> None:
    for kind in ACCELERATORS:
        if hasattr(torch, kind) and _started(kind):
            getattr(torch, kind).empty_cache()
