"""The device map in a few words, for the status bar."""

from collections import Counter

from ..model.devicemap import DeviceMap, Memory, format_bytes


def homes(found: DeviceMap) -> list[str]:
    """Where the models live or, with none, the tensors. The device with the most bytes comes first."""
    sizes: Counter[str] = Counter()
    for row in found.rows:
        sizes.update({device: row.bytes.get(device, 0) for device in row.homes})
    return [device for device, _ in (sizes or Counter(found.totals)).most_common()]


def label(found: DeviceMap) -> str:
    """Such as `mps:0 · 1.2 / 16 GB`."""
    if not (devices := homes(found)):
        return "No tensors"
    memory = found.memory.get(devices[0])
    return " + ".join(devices) + (f" · {_fraction(memory)}" if memory else "")


def _fraction(memory: Memory) -> str:
    used, total = format_bytes(memory.used), format_bytes(memory.total)
    return f"{used.removesuffix(total[total.index(' ') :])} / {total}"
