"""Find the devices on which a program leaves its variables."""

from collections.abc import Iterator
from typing import TypeGuard

from ..model.evidence import Attribute, Path
from .graph import Flow
from .values import ANY, Container, Object, Slot, Value, device_of, placed, sole

_DEEPEST = 4


def final_devices(flow: Flow) -> dict[Path, str]:
    """Return the device of each tensor, model and `torch.device` that a global leads to, where it is known."""
    variables = flow.globals.variables.items()
    return {path: device for name, slot in variables for path, device in _devices_under((str(name),), slot.value)}


def _is_real(name: object, attribute: Slot) -> TypeGuard[str]:
    """Return whether an attribute exists on the live object too, as a stub's private ones do not."""
    return isinstance(name, str) and bool(attribute.site or not name.startswith("_"))


def _devices_under(path: Path, value: Value) -> Iterator[tuple[Path, str]]:
    if len(path) > _DEEPEST:
        return
    if type(value) is Container and value.sort in ("list", "dict") and value.is_exact:
        for key, slot in value.items.items():
            yield from _devices_under((*path, key), slot.value) if isinstance(key, str | int) else ()
        if common := sole(tensor.device for tensor in placed(value)):  # a loop may have put more in than was traced
            yield path, common
    elif type(value) is Object and value.role == "other":
        for name, slot in value.attributes.items():
            yield from _devices_under((*path, Attribute(name)), slot.value) if _is_real(name, slot) else ()
    else:
        latest = value.items[ANY].value if type(value) is Container and not value.is_exact else value
        is_named = not isinstance(getattr(value, "value", None), int)  # a number names a GPU only as an argument
        if device := sole(tensor.device for tensor in placed(latest)) or (is_named and device_of(value)):
            yield path, device
