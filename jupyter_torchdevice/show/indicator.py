"""The device map in a few words, for the status bar.

`bound` names the Learners that are still on the CPU, each with the device that fastai will move it to.
"""

from collections import Counter
from collections.abc import Mapping
from types import MappingProxyType

from ..model.devicemap import DeviceMap, DeviceMemory, format_bytes
from . import map as map_view
from . import markup
from .markup import Html

_NONE: Mapping[str, str] = MappingProxyType({})
_NOTABLE_SHARE = 0.1  # of an accelerator that holds no model: this much in use, or no more than this left


def homes(found: DeviceMap, bound: Mapping[str, str] = _NONE) -> list[str]:
    """Where the models live or, with none, the tensors. The device with the most bytes comes first."""
    # `model` and `learn.model` are one object, which is charged to the first.
    moving = {row.shares or "": bound[row.name] for row in found.rows if row.name in bound} | dict(bound)
    sizes: Counter[str] = Counter()
    for row in found.rows:
        for device in row.homes:
            sizes[moving.get(row.name) or moving.get(row.shares or row.name, device)] += row.bytes.get(device, 0)
    return [device for device, _ in (sizes or Counter(found.totals)).most_common()]


def label(found: DeviceMap, bound: Mapping[str, str] = _NONE) -> str:
    """Such as `mps:0 · 1.2 / 16 GB`, or `cpu · mps:0 holds 15 / 16 GB`."""
    accelerators = {device: memory for device, memory in found.memory.items() if device != "cpu"}
    devices = homes(found, bound) or list(accelerators)
    if not devices:
        return "No tensors" if found.complete else "No tensors found"
    where = " + ".join(devices)
    if devices[0] not in accelerators:
        for device, memory in accelerators.items():
            if memory.used >= _NOTABLE_SHARE * memory.total:
                return f"{where} · {device} holds {_fraction(memory)}"
            if memory.free <= _NOTABLE_SHARE * memory.total:
                return f"{where} · {device} is full"
    return f"{where} · {_fraction(found.memory[devices[0]])}" if devices[0] in found.memory else where


def popup(found: DeviceMap, bound: Mapping[str, str] = _NONE) -> Html:
    notes = (f"fastai moves `{name}` to {device} when it trains or predicts." for name, device in bound.items())
    return markup.join([map_view.as_html(found), *(markup.line(markup.prose(note)) for note in notes)])


def _fraction(memory: DeviceMemory) -> str:
    used, total = format_bytes(memory.used), format_bytes(memory.total)
    return f"{used.removesuffix(total[total.index(' ') :])} / {total}"
