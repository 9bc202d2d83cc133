"""The actions that free a device's memory, or make the code ask for less of it."""

from dataclasses import dataclass

from .actions import Action
from .evidence import Path


@dataclass(frozen=True)
class ReleaseHistory(Action):
    """Free what the last error's frames hold, and what these entries of `Out` do."""

    outputs: tuple[int, ...] = ()


@dataclass(frozen=True)
class Forget(Action):
    """Bind a variable to None."""

    name: str


@dataclass(frozen=True)
class Renumber(Action):
    """Give new values to the numbers at `paths`, and to those in `fields` of whatever is under `owners`."""

    new: dict[int, int]  # by the old value. Any other number stays.
    paths: tuple[Path, ...] = ()
    owners: tuple[Path, ...] = ()
    fields: tuple[str, ...] = ()


@dataclass(frozen=True)
class AddCallback(Action):
    """Give the Learner at a path a callback that is made from one number."""

    path: Path
    callback: str  # its class's qualified name
    argument: int
