"""The actions with which a fix changes the device that a whole program has chosen."""

from dataclasses import dataclass

from .actions import Action
from .evidence import Path


@dataclass(frozen=True)
class SetValue(Action):
    """Give a variable, an attribute or an item what its edited line would."""

    path: Path
    sort: str  # `constant`; or `device` or `library`, for which the value is a name
    value: object
    file: str = ""  # the user's module whose global it is, if it is none of the notebook's


@dataclass(frozen=True)
class SetDefaultDevice(Action):
    device: str


@dataclass(frozen=True)
class SwitchFrameworkToCpu(Action):
    """What `default_device(False)` does, with each Learner following it."""


@dataclass(frozen=True)
class MakeAgain(Action):
    """Assign an edited call to its variable once more, for an object whose device is fixed when it is made."""

    name: str
    expression: str
