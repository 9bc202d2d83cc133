"""Give a card's fixes their re-run, and put first the one that repeats no work."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..boundary import boundary
from ..fixes.rerun.planner import Replay
from ..flow.analysis import Analysis
from ..model.diagnosis import Fix, Rerun
from ..model.finding import Remedy
from . import suspended
from .apply.transaction import Journal, Refusal, Step


class Resumption:
    """If it cannot be worked out what a re-run would repeat, the fixes are offered with none."""

    def __init__(self, analysis: Analysis, faults: list[str]) -> None:
        self._replay = None
        with boundary("working out the re-run", faults):
            self._replay = Replay.of(analysis)

    def planned(self, remedy: Remedy) -> tuple[Remedy, Rerun | None]:
        if not (self._replay and remedy.reruns):
            return remedy, None
        rerun, actions = self._replay.after(remedy)
        return replace(remedy, actions=actions), rerun


def guarded(fix: Fix) -> Fix:
    """A fix that goes on inside a call is refused once that call's variables have been let go."""
    if not (fix.rerun and fix.rerun.enters_a_call):
        return fix
    return replace(fix, steps=(_StillSuspended(weakref.ref(suspended.at(0))), *fix.steps))


def without_rerun(fix: Fix) -> Fix:
    note = f"{fix.note} Nothing runs again, since that would repeat work.".strip()
    return replace(fix, id="fix-only", button=f"{fix.button} only", note=note)


@dataclass(frozen=True)
class _StillSuspended(Step):
    scope: "weakref.ref[suspended.Scope]"

    def check(self) -> None:
        if self.scope() is None:
            raise Refusal("The variables of the failed call have been freed since. Run the cell again for a new card.")

    def apply(self, journal: Journal) -> Iterable[Step]:
        return ()
