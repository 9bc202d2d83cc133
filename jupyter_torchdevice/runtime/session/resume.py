"""Give a card's fixes their re-run, and put first the one that repeats no work."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...boundary import boundary
from ...flow.analysis import Analysis
from ...model.diagnosis import Fix
from ...rerun.planner import RerunPlanner
from .. import suspended
from ..change.transaction import Journal, Refusal, Step
from .bound_fix import BoundFix


class Resumption:
    """If it cannot be worked out what a re-run would repeat, the fixes are offered with none."""

    def __init__(self, analysis: Analysis, faults: list[str]) -> None:
        self._replay = None
        with boundary("working out the re-run", faults):
            self._replay = RerunPlanner.of(analysis)

    def planned(self, fix: Fix) -> Fix:
        if not (self._replay and fix.rerun):
            return replace(fix, rerun=None)
        rerun, actions = self._replay.after(fix)
        return replace(fix, rerun=rerun, actions=actions)


def guarded(fix: BoundFix) -> BoundFix:
    """A fix that goes on inside a call is refused once that call's variables have been let go."""
    if not (fix.rerun and fix.rerun.enters_a_call):
        return fix
    return replace(fix, steps=(_StillSuspended(weakref.ref(suspended.at(0))), *fix.steps))


def without_rerun(fix: Fix) -> Fix:
    note = f"{fix.note} Nothing runs again, since that would repeat work.".strip()
    return replace(fix, id="fix-only", button=f"{fix.button} only", note=note, rerun=None)


@dataclass(frozen=True)
class _StillSuspended(Step):
    scope: "weakref.ref[suspended.Scope]"

    def check(self) -> None:
        if self.scope() is None:
            raise Refusal("The variables of the failed call have been freed since. Run the cell again for a new card.")

    def apply(self, journal: Journal) -> Iterable[Step]:
        return ()
