"""Place, write, and trace the edited text again, until nothing is left to mend."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Flow, Operation
from ..flow.values import Object, Tensor, is_module
from ..model.actions import Action
from ..model.machine import is_accelerator
from ..source.changes import CannotEdit, Change
from . import live
from .place import Placer, spot_of
from .write import Edit, Writer

_MOST_ROUNDS, _MOST_ATTEMPTS = 6, 40


class Cure(NamedTuple):
    """A change that is no transfer, such as a cast."""

    id: str
    label: str
    changes: list[Change]
    actions: tuple[Action, ...] = ()
    note: str = ""


Curer = Callable[[Analysis], list[Cure]]


@dataclass
class Plan:
    before: Analysis
    after: Analysis
    edits: list[Edit] = field(default_factory=list)
    cures: list[Cure] = field(default_factory=list)

    @property
    def actions(self) -> list[Action]:
        own = [action for cure in self.cures for action in cure.actions]
        own += [action for edit in self.edits for action in edit.actions]
        return own + live.actions(self.before.flow, self.after.flow)

    @property
    def unmended(self) -> list[Operation]:
        return [one for one in self.after.flow.conflicts() if one.is_certain or one.is_failed]

    @property
    def is_sound(self) -> bool:
        """Whether it has mended the failure, and made no conflict that was not there."""
        old = (
            {self.after.program.counterpart(one.site) for one in self.before.flow.conflicts()} if self.unmended else ()
        )
        return all(one.site in old and not one.is_failed for one in self.unmended)


def settle(
    analysis: Analysis, curers: tuple[Curer, ...] = (), since: Analysis | None = None, keeps_training: bool = False
) -> Plan:
    """Mend every conflict that can be. `since` is an earlier version, if the live objects belong to that."""
    plan = Plan(since or analysis, analysis)
    fills = not any(
        is_accelerator(one.device) and not is_module(one.source and one.source.value)
        for one in analysis.flow.transfers
        if one.source is None or one.device != getattr(one.source.value, "device", None)
    )
    for _ in range(_MOST_ROUNDS):
        cures = [cure for curer in curers for cure in curer(plan.after)]
        edits = [] if cures else _transfers(plan.after, fills, keeps_training)
        edit = [change for cure in cures for change in cure.changes] + [
            change for one in edits for change in one.changes
        ]
        if not edit:
            break
        try:
            plan.after = plan.after.revised(edit)
        except CannotEdit:
            break
        plan.cures += cures
        plan.edits += edits
    return plan


def _transfers(analysis: Analysis, fills: bool, keeps_training: bool) -> list[Edit]:
    """One round: for one accelerator, and for the modules alone if any has to move, since others follow them."""
    flow = analysis.flow
    conflicts = sorted(flow.conflicts(), key=lambda one: not one.is_failed)
    conflicts += _filled_on_cpu(flow) if fills else []
    for device in dict.fromkeys(map(_destination, conflicts)):
        placer, wanted = (
            Placer(flow, device, live.out_of_reach(flow)),
            [one for one in conflicts if _destination(one) == device],
        )
        placer.banned.update(spot_of(one) for one in flow.crossings if keeps_training and one.way == "layers")
        for _ in range(_MOST_ATTEMPTS):
            writer = Writer(flow, placer.place(wanted))
            edits = writer.edits()
            if not writer.refused:
                break
            placer.banned.update(writer.refused)
        else:
            continue
        models = [one for one in edits if is_module(one.crossing.subject) and _has_more_to_move(one)]
        if edits:
            return [one for one in edits if is_module(one.crossing.subject)] if models else edits
    return []


def _has_more_to_move(edit: Edit) -> bool:
    """Once it is moved, a plain attribute of it can become a buffer."""
    module = edit.crossing.subject
    assert type(module) is Object
    return (
        edit.crossing.way in ("construction", "before")
        and bool(module.of_class)
        and edit.crossing.way == "construction"
    )


def _filled_on_cpu(flow: Flow) -> Iterator[Operation]:
    """`scores[i] = ...` raises nothing, and takes what follows off the accelerator."""
    for operation in flow.operations:
        if operation.name == "store" and not operation.has_run and not operation.is_dormant and not operation.conflict:
            base, *given = operation.operands
            if base.tensor.device == "cpu" and any(
                one.tensor.has_grad and is_accelerator(one.tensor.device) for one in given
            ):
                yield operation


def _destination(operation: Operation) -> str:
    """A model is not moved between GPUs for the sake of its input, nor is what is written to."""

    def rank(operand: tuple[Tensor, object, object, bool]) -> tuple[bool, bool]:
        return not operand[0].is_parameter, not operand[3]

    return next(
        str(one.tensor.device) for one in sorted(operation.operands, key=rank) if is_accelerator(one.tensor.device)
    )
