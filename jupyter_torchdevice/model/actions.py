"""What a fix does to live objects, as data. Only the runtime carries these out."""

from dataclasses import dataclass

from .evidence import Path


class Action:
    """`runtime.actions` turns each sort into steps."""


@dataclass(frozen=True)
class MoveTo(Action):
    """What `x = x.to(device)` does. A `deep` move also takes plain attributes, and devices that objects remember."""

    paths: tuple[Path, ...]
    device: str
    deep: bool = False
    only_from: str = ""  # a kind of device, if what is elsewhere is to stay


@dataclass(frozen=True)
class DropGraphs(Action):
    """Detach the tensors at a path, or with `as_numbers` take the `.item()` of each."""

    path: Path
    as_numbers: bool = False


@dataclass(frozen=True)
class RegisterAttribute(Action):
    """Make a plain attribute a buffer or a ModuleList, in each instance of the class of the module at `path`."""

    path: Path
    name: str
    device: str
    beside: str = ""  # the name of a new ModuleList, if the attribute itself is to stay plain


@dataclass(frozen=True)
class Unscale(Action):
    """Divide the tensor at a path in place. The failed statement had multiplied it, and will do so again."""

    path: Path
    factor: float
