"""What a rule finds, and what can be done about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..source.changes import Change
from .actions import Action
from .diagnosis import Culprit, Fix
from .wording import listing


@dataclass(frozen=True)
class Rewrite:
    """A rule's own change to the source that is no transfer, such as a cast."""

    id: str
    label: str
    changes: list[Change]
    actions: tuple[Action, ...] = ()
    note: str = ""
    irreversible: str = ""  # what Undo cannot bring back


@dataclass
class Finding:
    """What a card says about one error, with its fixes."""

    summary: str
    explanation: str = ""
    culprits: list[Culprit] = field(default_factory=list)
    fixes: list[Fix] = field(default_factory=list)  # best first
    bystanders: list[Culprit] = field(default_factory=list)
    rewrite: Rewrite | None = None  # the engine makes the first fix of it, with whatever else would fail next
    prelude: list[Action] = field(default_factory=list)  # what every fix on the card begins with
    remarks: list[str] = field(default_factory=list)
    falls_short: bool = False  # a port leaves a model on the CPU that the user has not kept there


def unexplained(message: str) -> Finding:
    """Return a finding that only repeats the first line of the error's message."""
    return Finding(message.strip().partition("\n")[0][:200])


def named(culprits: Iterable[Culprit]) -> str:
    """Return the names with their verb: `h0 is`, `h0 and c0 are`."""
    names = list(dict.fromkeys(culprit.name for culprit in culprits))
    return f"{listing(names)} {'is' if len(names) == 1 else 'are'}"


def situated(culprits: list[Culprit]) -> str:
    """Say where the first culprit is, with the others that are there: `h0 and c0 are on cpu`."""
    device = culprits[0].device
    return f"{named(culprit for culprit in culprits if culprit.device == device)} on {device}"
