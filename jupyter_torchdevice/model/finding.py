"""What a rule finds, and what can be done about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from .actions import Action
from .diagnosis import Culprit, Fix
from .wording import listing


@dataclass
class Finding:
    summary: str
    explanation: str = ""
    culprits: list[Culprit] = field(default_factory=list)
    fixes: list[Fix] = field(default_factory=list)  # best first
    bystanders: list[Culprit] = field(default_factory=list)
    prelude: list[Action] = field(default_factory=list)  # what every fix on the card begins with
    remarks: list[str] = field(default_factory=list)
    falls_short: bool = False  # a port leaves a model on the CPU that the user has not kept there


def unexplained(message: str) -> Finding:
    """For when nothing is known beyond the error's own words."""
    return Finding(message.strip().partition("\n")[0][:200])


def named(culprits: Iterable[Culprit]) -> str:
    """`h0 is`, `h0 and c0 are`."""
    names = list(dict.fromkeys(one.name for one in culprits))
    return f"{listing(names)} {'is' if len(names) == 1 else 'are'}"


def situated(culprits: list[Culprit]) -> str:
    """`h0 and c0 are on cpu`."""
    device = culprits[0].device
    return f"{named(one for one in culprits if one.device == device)} on {device}"
