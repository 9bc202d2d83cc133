"""Make a plan: place transfers, write them and trace the edited text again, until nothing is left to fix."""

from dataclasses import dataclass, field

from ..flow.analysis import Analysis
from ..flow.graph import Flow, Operation
from ..flow.values import is_module
from ..model.actions import Action
from ..model.finding import Rewrite
from ..model.machine import is_accelerator
from ..source.changes import CannotEdit
from . import live
from .cause import Causes
from .place import Placer, spot_of
from .transfer import Transfer
from .write import Writer

_MOST_ROUNDS, _MOST_ATTEMPTS = 6, 40


@dataclass(frozen=True)
class Plan:
    """A program before and after some transfers and rewrites."""

    before: Analysis
    after: Analysis
    transfers: list[Transfer] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)
    causes: Causes = field(default_factory=Causes)

    @property
    def actions(self) -> list[Action]:
        """What brings the live objects in line with the edited program."""
        flows = self.before.flow, self.after.flow
        return [
            *(action for rewrite in self.rewrites for action in rewrite.actions),
            *(action for transfer in self.transfers for action in transfer.actions),
            *(action for caster in self.causes.casters for action in caster.actions(*flows)),
            *live.actions(*flows),
        ]

    @property
    def unfixed(self) -> list[Operation]:
        """The operations that are still sure to fail."""
        return [operation for operation in self.after.flow.conflicts() if operation.is_certain or operation.is_failed]

    @property
    def is_sound(self) -> bool:
        """Whether the plan fixes the failure, and makes no conflict that was not there."""
        if not (unfixed := self.unfixed):
            return True
        old = {self.after.program.counterpart(operation.site) for operation in self.before.flow.conflicts()}
        return all(operation.site in old and not operation.is_failed for operation in unfixed)


def make_plan(analysis: Analysis, causes: Causes, since: Analysis | None = None, keeps_training: bool = False) -> Plan:
    """Fix every conflict that can be fixed, and every one of these causes.

    `since` is an earlier version of the program, if the live objects belong to that.
    With `keeps_training`, no edit may change which weights are trained.
    """
    after, transfers, rewrites = analysis, list[Transfer](), list[Rewrite]()
    is_first_try = analysis.flow.is_first_try
    for _ in range(_MOST_ROUNDS):
        new_rewrites = causes.rewrites(after)
        new_transfers = [] if new_rewrites else _next_transfers(after.flow, causes, is_first_try, keeps_training)
        edit = [change for rewrite in new_rewrites for change in rewrite.changes]
        edit += [change for transfer in new_transfers for change in transfer.changes]
        if not edit:
            break
        try:
            after = after.revised(edit)
        except CannotEdit:
            break
        rewrites += new_rewrites
        transfers += new_transfers
    return Plan(since or analysis, after, transfers, rewrites, causes)


def _next_transfers(flow: Flow, causes: Causes, is_first_try: bool, keeps_training: bool) -> list[Transfer]:
    """Return one round's transfers, which are all for one accelerator."""
    conflicts = sorted(flow.conflicts(), key=lambda operation: not operation.is_failed)
    conflicts += filter(_fills_a_cpu_tensor, flow.operations) if is_first_try else []
    banned = {way for way, substitute in causes.substitutes.items() if keeps_training and substitute.changes_training}
    for device in dict.fromkeys(map(_destination, conflicts)):
        placer = Placer(flow, device, causes, live.out_of_reach(flow), live.inseparable(flow))
        placer.banned.update(spot_of(crossing) for crossing in flow.crossings if crossing.way in banned)
        wanted = [operation for operation in conflicts if _destination(operation) == device]
        if transfers := _place_and_write(placer, causes, wanted):
            # A model goes first. Once it has moved, a plain attribute of it can become a buffer.
            of_models = [transfer for transfer in transfers if is_module(transfer.crossing.subject)]
            return of_models if any(map(_makes_the_users_model, of_models)) else transfers
    return []


def _place_and_write(placer: Placer, causes: Causes, wanted: list[Operation]) -> list[Transfer]:
    """Place transfers until all of them can be written. One cannot if the device has no name there, say."""
    for _ in range(_MOST_ATTEMPTS):
        writer = Writer(placer.flow, placer.place(wanted), causes)
        transfers = writer.transfers()
        if not writer.refused:
            return transfers
        placer.banned.update(writer.refused)
    return []


def _makes_the_users_model(transfer: Transfer) -> bool:
    return transfer.crossing.way == "construction" and getattr(transfer.crossing.subject, "of_class", None) is not None


def _fills_a_cpu_tensor(operation: Operation) -> bool:
    """Whether the operation stores a trained value in a CPU tensor, as `scores[i] = ...` may.

    That raises nothing, and takes what follows off the accelerator. In a notebook that moves tensors, it may be meant.
    """
    if operation.name != "store" or operation.has_run or operation.is_dormant or operation.conflict:
        return False
    base, *given = (operand.tensor for operand in operation.operands)
    return base.device == "cpu" and any(tensor.has_grad and is_accelerator(tensor.device) for tensor in given)


def _destination(operation: Operation) -> str:
    """Return the accelerator for an operation: that of its weights, or else of the tensor that it writes to."""
    ranked = sorted(operation.operands, key=lambda operand: (not operand.tensor.is_parameter, not operand.is_written))
    return next(str(operand.tensor.device) for operand in ranked if is_accelerator(operand.tensor.device))
