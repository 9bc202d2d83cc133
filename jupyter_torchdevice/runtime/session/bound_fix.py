"""Ties a fix to the live objects, as they are when its card is made."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from ...model.diagnosis import Fix
from .. import suspended
from ..change.places import place_at
from ..change.table import steps_for
from ..change.transaction import Journal, Refusal, Step
from ..running_stats import RepeatedPasses


@dataclass(frozen=True, eq=False)
class BoundFix(Fix):
    """A fix with the steps that carry out its actions, and the forward passes that its re-run repeats."""

    steps: tuple[Step, ...] = ()
    repeated_passes: RepeatedPasses | None = None


def bound(fix: Fix, namespace: dict[str, Any]) -> BoundFix:
    """Return a fix with its steps, for the objects that the namespace has now."""
    steps, passes = [step for action in fix.actions for step in steps_for(action, namespace)], None
    if rerun := fix.rerun:
        call = suspended.at(rerun.level)
        passes = RepeatedPasses([place_at(path, namespace).get() for path in rerun.repeated_modules], call.modules)
        steps[:0] = [_StillSuspended(weakref.ref(call))] if rerun.needs_suspended_calls else []
    plain = {field.name: getattr(fix, field.name) for field in fields(Fix)}
    return BoundFix(**plain, steps=tuple(steps), repeated_passes=passes)


@dataclass(frozen=True)
class _StillSuspended(Step):
    """Refuses a fix that goes on inside a call, once that call's variables have been let go."""

    call: "weakref.ref[suspended.SuspendedCall]"

    def check(self) -> None:
        if self.call() is None:
            raise Refusal("The variables of the failed call have been freed since. Run the cell again for a new card.")

    def apply(self, journal: Journal) -> Iterable[Step]:
        return ()
