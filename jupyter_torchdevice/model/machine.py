"""The machine that a program is to run on."""

import re
from dataclasses import dataclass

ACCELERATORS = ("cuda", "mps", "xpu")
DEVICE_NAME = re.compile(r"(cpu|meta|cuda|mps|xpu)(?::(\d+))?")


@dataclass(frozen=True)
class Machine:
    """The accelerators that a machine has."""

    accelerators: tuple[str, ...] = ()  # such as cuda:0 and cuda:1, best first
    may_have_more: bool = False  # it stands for any machine with at least these

    @property
    def best(self) -> str:
        return self.accelerators[0] if self.accelerators else "cpu"

    def count(self, kind: str) -> int:
        return sum(kind_of(device) == kind for device in self.accelerators)

    def has(self, device: str) -> bool:
        return not is_accelerator(device) or device in self.accelerators


def device_named(text: object) -> str | None:
    """Return the full name, such as `cuda:0`, that a string stands for."""
    if not (found := DEVICE_NAME.fullmatch(text) if isinstance(text, str) else None):
        return None
    return f"{found[1]}:{found[2] or 0}" if found[1] in ACCELERATORS else found[1]


def kind_of(device: str) -> str:
    """Return the type of a device: `cuda` for `cuda:1`."""
    return device.partition(":")[0]


def is_accelerator(device: str | None) -> bool:
    return device not in (None, "cpu", "meta")


def lacks_float64(device: str | None) -> bool:
    return device == "mps:0"
