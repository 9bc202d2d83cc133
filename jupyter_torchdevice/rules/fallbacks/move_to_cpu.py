"""`move-to-cpu`, and each library's own switch to the CPU: the fixes that give up the accelerator."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...model.actions import Action
from ...model.diagnosis import Fix
from ...model.evidence import Observed
from ...model.wording import listing
from ...source.changes import Change
from ..rule import Fallback
from ..shared.failure import failure_of
from .cpu_edits import MoveToCpu, accelerator_variables

SLOWER = "The CPU is slower, often many times."


class CpuSwitch(NamedTuple):
    """A library's own setting for the CPU, which all of the library's objects have to follow."""

    package: str
    id: str
    label: str
    followers: Callable[[dict[str, Observed]], set[str]]  # picks those objects from some variables
    changes: Callable[[Analysis], list[Change] | None]  # None if the setting cannot be written
    action: Action

    def applies(self, analysis: Analysis, variables: dict[str, Observed]) -> bool:
        """Whether the error came out of the library, or one of these variables holds an object of it."""
        beneath = failure_of(analysis).beneath
        return bool(self.followers(variables)) or any(frame.is_in(self.package) for frame in beneath)


def cpu_fixes(*switches: CpuSwitch) -> tuple[Fallback, ...]:
    """Return one fallback for each switch, and then Move to CPU, which also turns the switches that it needs."""
    return *(partial(_switch_to_cpu, switch) for switch in switches), partial(_move_to_cpu, switches)


def _switch_to_cpu(switch: CpuSwitch, analysis: Analysis) -> Fix | None:
    variables = analysis.evidence.variables
    if not switch.applies(analysis, variables) or switch.changes(analysis) is None:
        return None
    fix = Fix(switch.id, switch.label, analysis.program, button=f"Switch {switch.package} to CPU")
    return _completed(fix, analysis, MoveToCpu(analysis, switch.followers(variables)), [switch])


def _move_to_cpu(switches: Sequence[CpuSwitch], analysis: Analysis) -> Fix | None:
    move = MoveToCpu(analysis, accelerator_variables(analysis))
    for switch in switches:
        if switch.applies(analysis, move.seen):
            move = MoveToCpu(analysis, move.variables | switch.followers(analysis.evidence.variables))
    fix = Fix("move-to-cpu", "Run this on the CPU", analysis.program, button="Move to CPU")
    return _completed(fix, analysis, move, switches)


def _completed(fix: Fix, analysis: Analysis, move: MoveToCpu, switches: Sequence[CpuSwitch]) -> Fix | None:
    """Return the fix with the move's edits and actions, or None if it would edit nothing."""
    if not move.is_possible:
        return None
    edit, actions = move.changes(), list[Action]()
    for switch in switches:
        if switch.applies(analysis, move.seen) and (setting := switch.changes(analysis)) is not None:
            edit += [change for change in setting if not any(map(change.clashes_with, edit))]
            actions.append(switch.action)
    program = analysis.program.revised(edit)
    remade = listing(f"`{action.name}`" for action in move.remakings(program))
    note = SLOWER + (f" This makes {remade} anew." if remade else "")
    actions += move.actions(program)
    return replace(fix, program=program, actions=actions, note=note) if program.edited() else None
