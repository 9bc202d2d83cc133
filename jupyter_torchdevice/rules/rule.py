"""What the engine asks of a cause."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ..flow.analysis import Analysis
from ..model.actions import Action
from ..model.diagnosis import Fix
from ..model.finding import Finding
from ..model.kinds import Kind
from ..model.problem import Problem
from ..placement.cause import Cause

Fallback = Callable[[Analysis], Fix | None]  # a fix that a card offers after its rule's own


@dataclass(frozen=True)
class Rule(Cause):
    """All of one cause. It gives only the parts that it has; those of `Cause` are for `planning.PLANNED_RULES`."""

    kind: Kind
    examine: Callable[[Analysis], Finding | None] | None = None  # None leaves an error to the next rule of its kind
    check: Callable[[Analysis], Iterator[Problem]] | None = None  # finds the cause in code that has not run
    is_silent: bool = field(default=False, kw_only=True)  # it raises no error, so `check` does not try to fix it
    before_rerun: tuple[Action, ...] = field(default=(), kw_only=True)  # what each fix does last, if it runs the cell
