"""Place, write, and trace the edited text again, until nothing is left to fix."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Flow, Operation
from ..flow.values import is_module
from ..model.actions import Action
from ..model.machine import is_accelerator
from ..source.changes import CannotEdit, Change
from . import live, narrow_types
from .place import Placer, spot_of
from .write import Transfer, Writer

_MOST_ROUNDS, _MOST_ATTEMPTS = 6, 40


class Rewrite(NamedTuple):
    """A change that is no transfer, such as a cast."""

    id: str
    label: str
    changes: list[Change]
    actions: tuple[Action, ...] = ()
    note: str = ""


Rewriter = Callable[[Analysis], list[Rewrite]]


@dataclass
class Plan:
    before: Analysis
    after: Analysis
    transfers: list[Transfer] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)

    @property
    def actions(self) -> list[Action]:
        own = [action for rewrite in self.rewrites for action in rewrite.actions]
        own += [action for edit in self.transfers for action in edit.actions]
        flows = self.before.flow, self.after.flow
        return [*own, *narrow_types.actions(*flows), *live.actions(*flows)]

    @property
    def unfixed(self) -> list[Operation]:
        return [one for one in self.after.flow.conflicts() if one.is_certain or one.is_failed]

    @property
    def is_sound(self) -> bool:
        """Whether it has mended the failure, and made no conflict that was not there."""
        old = {self.after.program.counterpart(one.site) for one in self.before.flow.conflicts()} if self.unfixed else ()
        return all(one.site in old and not one.is_failed for one in self.unfixed)


def settle(
    analysis: Analysis,
    rewriters: tuple[Rewriter, ...] = (),
    since: Analysis | None = None,
    keeps_training: bool = False,
) -> Plan:
    """Mend every conflict that can be. `since` is an earlier version, if the live objects belong to that."""
    plan = Plan(since or analysis, analysis)
    is_first_try = analysis.flow.is_first_try
    for _ in range(_MOST_ROUNDS):
        rewrites = [rewrite for rewriter in rewriters for rewrite in rewriter(plan.after)]
        edits = [] if rewrites else _transfers(plan.after.flow, is_first_try, keeps_training)
        if not (edit := [change for one in rewrites for change in one.changes] or _changes_of(edits)):
            break
        try:
            plan.after = plan.after.revised(edit)
        except CannotEdit:
            break
        plan.rewrites += rewrites
        plan.transfers += edits
    return plan


def _changes_of(edits: list[Transfer]) -> list[Change]:
    return [change for edit in edits for change in edit.changes]


def _transfers(flow: Flow, is_first_try: bool, keeps_training: bool) -> list[Transfer]:
    """One round, for one accelerator."""
    conflicts = sorted(flow.conflicts(), key=lambda one: not one.is_failed)
    conflicts += filter(_fills_a_cpu_tensor, flow.operations) if is_first_try else []
    for device in dict.fromkeys(map(_destination, conflicts)):
        placer = Placer(flow, device, live.out_of_reach(flow), live.inseparable(flow))
        placer.banned.update(spot_of(one) for one in flow.crossings if keeps_training and one.way == "layers")
        if edits := _written(placer, [one for one in conflicts if _destination(one) == device]):
            # A model goes first. Once it has moved, a plain attribute of it can become a buffer.
            models = [one for one in edits if is_module(one.crossing.subject)]
            return models if any(map(_makes_the_users_model, models)) else edits
    return []


def _written(placer: Placer, wanted: list[Operation]) -> list[Transfer]:
    """Only writing a transfer shows whether it can be: there may be no name for the device there, say."""
    for _ in range(_MOST_ATTEMPTS):
        writer = Writer(placer.flow, placer.place(wanted))
        edits = writer.transfers()
        if not writer.refused:
            return edits
        placer.banned.update(writer.refused)
    return []


def _makes_the_users_model(edit: Transfer) -> bool:
    return edit.crossing.way == "construction" and getattr(edit.crossing.subject, "of_class", None) is not None


def _fills_a_cpu_tensor(operation: Operation) -> bool:
    """`scores[i] = ...` raises nothing, and takes what follows off the accelerator.

    Where the notebook moves tensors already, that may be meant.
    """
    if operation.name != "store" or operation.has_run or operation.is_dormant or operation.conflict:
        return False
    base, *given = (one.tensor for one in operation.operands)
    return base.device == "cpu" and any(one.has_grad and is_accelerator(one.device) for one in given)


def _destination(operation: Operation) -> str:
    """A model is not moved between GPUs for the sake of its input, nor is what is written to."""
    ranked = sorted(operation.operands, key=lambda one: (not one.tensor.is_parameter, not one.is_written))
    return next(str(one.tensor.device) for one in ranked if is_accelerator(one.tensor.device))
