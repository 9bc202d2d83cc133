"""The device map in a few words, for the status bar.

`destinations` names the models that are still on the CPU, each with the device that a library will move it to.
"""

from collections import Counter
from collections.abc import Mapping

from ..model.devicemap import DeviceMap, DeviceMemory, format_bytes

_NOTABLE_SHARE = 0.1  # of an accelerator that holds no model: this much in use, or no more than this left


def homes(device_map: DeviceMap, destinations: Mapping[str, str]) -> list[str]:
    """Return the devices of the models or, with none, of the tensors. The device with the most bytes comes first."""
    # `model` and `learn.model` are one object, which is charged to the first.
    moving = {row.shares or "": destinations[row.name] for row in device_map.rows if row.name in destinations}
    moving.update(destinations)
    sizes: Counter[str] = Counter()
    for row in device_map.rows:
        for device in row.homes:
            sizes[moving.get(row.name) or moving.get(row.shares or row.name, device)] += row.bytes.get(device, 0)
    return [device for device, _ in (sizes or Counter(device_map.totals)).most_common()]


def label(device_map: DeviceMap, destinations: Mapping[str, str]) -> str:
    """Return the text of the status bar, such as `mps:0 · 1.2 / 16 GB`, or `cpu · mps:0 holds 15 / 16 GB`."""
    accelerators = {device: memory for device, memory in device_map.memory.items() if device != "cpu"}
    devices = homes(device_map, destinations) or list(accelerators)
    if not devices:
        return "No tensors" if device_map.complete else "No tensors found"
    where = " + ".join(devices)
    if devices[0] not in accelerators:
        for device, memory in accelerators.items():
            if memory.used >= _NOTABLE_SHARE * memory.total:
                return f"{where} · {device} holds {_fraction(memory)}"
            if memory.free <= _NOTABLE_SHARE * memory.total:
                return f"{where} · {device} is full"
    return f"{where} · {_fraction(device_map.memory[devices[0]])}" if devices[0] in device_map.memory else where


def _fraction(memory: DeviceMemory) -> str:
    used, total = format_bytes(memory.used), format_bytes(memory.total)
    return f"{used.removesuffix(total[total.index(' ') :])} / {total}"
