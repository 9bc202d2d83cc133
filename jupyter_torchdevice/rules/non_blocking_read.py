"""`non-blocking-read`: a tensor is read on the CPU while its copy from the accelerator may still be on its way."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow, Operation
from ..flow.values import Tensor, tensors_in
from ..model.machine import kind_of
from ..model.problem import Problem, quoted
from .rule import Rule
from .shared.context import caller_of
from .shared.waits import is_non_blocking, may_wait

_PYTHONS_READS = ("print", "number", "truth")


def check(analysis: Analysis) -> Iterator[Problem]:
    flow = analysis.flow
    for move in filter(is_non_blocking, flow.calls):
        match move.value(0), move.result:
            case Tensor(device=str(device), is_guessed=False), Tensor(device="cpu") as copy if device != "cpu":
                read = _first_read(flow, move, copy)
                if read and not move.is_dormant and not may_wait(flow, move.time, read.time):
                    summary = f"{quoted(move.site.text)} may not have arrived when it is read ({read.site.where})"
                    advice = (
                        f"Leave out `non_blocking`, or call `torch.{kind_of(device)}.synchronize()` before the read"
                    )
                    caller = caller_of(move.site, move.frame)
                    yield Problem("non-blocking-read", "warning", move.site, summary, advice, caller)


def _first_read(flow: Flow, move: Call, copy: Tensor) -> Call | Operation | None:
    """Return the first use of a copy's numbers. `.numpy()` only shares them, so a later wait may still be in time."""
    waits_later = any(call.last_name == "synchronize" and call.time > move.time for call in flow.calls)
    reads: list[Call | Operation] = [
        operation
        for operation in flow.operations
        if any(operand.tensor.storage is copy.storage for operand in operation.operands)
        and not (waits_later and operation.name == "<tensor>.numpy")
    ]
    reads += (
        call
        for call in flow.calls_that(*_PYTHONS_READS)
        if call.last_name != "len"
        and any(tensor.storage is copy.storage for given in call.arguments for tensor in tensors_in(given.value))
    )
    return min(reads, key=lambda read: read.time, default=None)


RULE = Rule("non-blocking-read", check=check, is_silent=True)
