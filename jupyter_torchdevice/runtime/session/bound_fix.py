"""Tie a fix's actions to the live objects, as they are when its card is made."""

from dataclasses import dataclass, fields
from typing import Any

from ...model.diagnosis import Fix
from ..change.transaction import Step


@dataclass(frozen=True, eq=False)
class BoundFix(Fix):
    """A fix with the steps that carry out its actions."""

    steps: tuple[Step, ...] = ()


def bound(fix: Fix, shell: Any) -> BoundFix:
    from ..change.table import steps_for  # it imports torch

    steps = tuple(step for action in fix.actions for step in steps_for(action, shell.user_ns))
    return BoundFix(**{field.name: getattr(fix, field.name) for field in fields(Fix)}, steps=steps)
