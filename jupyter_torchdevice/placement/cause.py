"""What a cause can tell the placer, so that every plan fixes that cause too. The rules fill these in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Flow
from ..flow.values import Crossing, Way
from ..model.actions import Action
from ..model.finding import Rewrite
from ..source.changes import Change
from .transfer import Transfer


class SubstituteEdit(NamedTuple):
    """An edit that does the work of a `.to()` at the crossings of one way, as `register_buffer` does."""

    way: Way
    cost: float  # one clean edit costs about 1
    write: Callable[[Flow, Crossing, str], Transfer]  # given the device. It may raise `CannotEdit`.
    changes_training: bool = False


class Cast(NamedTuple):
    """The cast that one transfer needs."""

    text: str  # a method call such as `.float()`, or the value of a `dtype=`
    changes: list[Change]  # the import or the variable that the text needs
    note: str


class Caster(NamedTuple):
    """Prices and writes the casts that data needs before it goes to a device."""

    cost: Callable[[Crossing, str], float]  # given the device
    write: Callable[[Flow, Transfer, bool], Cast | None]  # told whether it is for a `dtype=`
    actions: Callable[[Flow, Flow], Iterable[Action]]  # given the flows before and after all the edits


@dataclass(frozen=True, kw_only=True)
class Cause:
    """One cause's part in a plan."""

    rewrites: Callable[[Analysis], list[Rewrite]] | None = None  # made before any transfer is placed
    substitutes: tuple[SubstituteEdit, ...] = ()
    caster: Caster | None = None


class Causes:
    """The parts of several causes, gathered by sort."""

    def __init__(self, *causes: Cause) -> None:
        self._causes = causes
        self.substitutes = {substitute.way: substitute for cause in causes for substitute in cause.substitutes}
        self.casters = [cause.caster for cause in causes if cause.caster]

    def rewrites(self, analysis: Analysis) -> list[Rewrite]:
        return [rewrite for cause in self._causes if cause.rewrites for rewrite in cause.rewrites(analysis)]
