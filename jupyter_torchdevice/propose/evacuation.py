"""The live side of the fixes that give up the accelerator."""

from typing import Any

from ..runtime.apply.move import Move
from ..runtime.apply.places import Place
from ..runtime.apply.steps import Assign
from ..runtime.apply.transaction import Step
from ..runtime.live import devices
from ..runtime.live.walk import Sort, Walk

SLOWER = "The CPU is slower, often many times."


def accelerator_variables(namespace: dict[str, Any]) -> list[str]:
    """Such as `device`, while it names an accelerator."""
    held = ((name, devices.device_variable(name, value)) for name, value in namespace.items() if name[:1] != "_")
    return [name for name, device in held if device and devices.is_accelerator(device)]


def evacuation(namespace: dict[str, Any], names: set[str]) -> list[Step]:
    """Take these variables to the CPU with all that they hold, and set those that are devices to it."""
    chosen = [name for name in accelerator_variables(namespace) if name in names]
    steps: list[Step] = [Assign(Place(namespace, name), type(namespace[name])("cpu")) for name in chosen]
    walk = Walk(0)
    holders = sorted(name for name in names if walk.sort(namespace.get(name)) is not Sort.CLOSED)
    return [*steps, Move(tuple(Place(namespace, name) for name in holders), "cpu", deep=True)]
