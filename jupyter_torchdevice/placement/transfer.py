"""A move that the placer has chosen, as it is written."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..flow.values import Crossing
from ..model.actions import Action
from ..source.changes import Change


class Wording(NamedTuple):
    """How a card speaks of a transfer."""

    id: str  # of the fix
    label: str  # `{}` stands for the names
    reason: str


@dataclass
class Transfer:
    """One move, with the changes that write it."""

    crossing: Crossing
    device: str  # where it goes
    changes: list[Change] = field(default_factory=list)
    device_text: str = ""  # how the device is written
    for_host: bool = False  # it is a copy for NumPy or its like
    actions: list[Action] = field(default_factory=list)
    note: str = ""  # what else the edit changes, for the card to warn of
    wording: Wording | None = None  # a substitute's own
