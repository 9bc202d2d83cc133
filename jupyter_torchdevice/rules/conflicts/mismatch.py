"""`mismatch`: one operation was given tensors on different devices."""

from ...flow.analysis import Analysis
from ...flow.graph import Flow, Operation
from ...flow.values import is_module
from ...model.diagnosis import Culprit
from ...model.evidence import spelled
from ...model.finding import Finding, situated
from ...model.machine import is_accelerator
from ..planning import coverage, plan_fix
from ..rule import Rule
from ..shared import transfers
from ..shared.culprits import culprit, culprits_on, operand_rows
from ..shared.failure import failed_operations, failure_of
from . import in_library, missing_callback
from .check import conflicts


def examine(analysis: Analysis) -> Finding:
    if finding := _old_definition(analysis):
        return finding
    if not (failed := failed_operations(analysis)):
        return in_library.examine(analysis)
    plan, rows = plan_fix(analysis), _operand_rows(analysis.flow, failed[0])
    own_way = missing_callback.fix(analysis) if analysis.flow.failed else None
    if not plan.is_sound or not plan.transfers:
        if failed[0].is_unread:
            return in_library.examine(analysis)
        misplaced = [row for row in rows if not is_accelerator(row.device)] or rows[:1]
        others = [row for row in rows if row not in misplaced]
        why = "No edit is certain to keep your results as they are. Move one side with .to()."
        return Finding(_summary(misplaced, others), why, misplaced, [], others)
    needed, culprits = transfers.needed_by(plan, failed)
    flow, home = analysis.flow, needed[0].crossing.source.device
    others = [row for row in rows if row.device != home]
    fix, why = transfers.fix_of(plan, needed), transfers.reason_for(flow, needed[0])
    if own_way:
        fix, why = own_way, "Elsewhere in the notebook a callback moves each batch, and this list lacks it."
    misplaced = [row for transfer in needed for row in transfers.misplaced_rows(flow, transfer)]
    if any(transfers.was_moved_too_late(flow, transfer) for transfer in needed):  # so the model is not what is left
        misplaced = [row for row in rows if row.device == home] or misplaced
    return Finding(_summary(misplaced, others), why, [*culprits, *misplaced], [fix], others, remarks=coverage(plan))


def _old_definition(analysis: Analysis) -> Finding | None:
    """Explain a failure in code that a cell no longer has, which no edit can reach."""
    failure = failure_of(analysis)
    if not (old := [frame.function for frame in failure.beneath if frame.module == "__main__"]):
        return None
    return Finding(
        f"Tensors on two devices met in an old version of `{old[-1]}`.",
        "Its cell has changed since, and an object that was made before then keeps the old code. "
        "Make the object again, and give it its weights back with load_state_dict().",
        bystanders=operand_rows(analysis.flow, failure.site),
    )


def _summary(misplaced: list[Culprit], others: list[Culprit]) -> str:
    if not misplaced:
        return "Tensors on two devices met."
    others = [row for row in others if row.name not in {row.name for row in misplaced}]
    return (
        f"{situated(misplaced)}, but {situated(others[:1])}."
        if others
        else f"{situated(misplaced)}, apart from the rest."
    )


def _operand_rows(flow: Flow, operation: Operation) -> list[Culprit]:
    """Return a row for each operand. A layer goes by its model's name, since `model` says more than `self.lstm`."""
    rows = []
    for tensor, (value, site), *_ in operation.operands:
        if is_module(value) and is_accelerator(tensor.device):
            models = [frame.owner for frame in flow.failing_frames if is_module(frame.owner)]
            seen = (live for live in flow.seen_globals if live.slot.value in models[:1])
            if model := next((live for live in seen if live.devices == {tensor.device}), None):
                rows.append(culprit(flow, spelled(model.path), model.slot.value, device=tensor.device))
                continue
        if site:
            rows += culprits_on(flow, site.text, value, tensor.device)
    return list(dict.fromkeys(rows))


RULE = Rule("mismatch", examine, conflicts)
