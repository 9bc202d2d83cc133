"""Whether the program may wait for the accelerator, which works through its queue while Python goes on."""

import ast

from ...flow.graph import Call, Flow
from ...flow.values import Crossing
from ...libraries.effects import MAY_WAIT, ONLY_QUEUE
from ...model.machine import is_accelerator
from .arguments import is_on_accelerator

# Where Python asks a tensor for its truth or its text.
_READING = (ast.If, ast.IfExp, ast.While, ast.Assert, ast.BoolOp, ast.comprehension, ast.FormattedValue, ast.Slice)


def may_wait(flow: Flow, start: int, end: int) -> bool:
    """Whether anything between two times may wait for the accelerator. Only what is known not to is ruled out."""
    calls = [call for call in flow.calls if start < call.time < end]
    queued = {call.site for call in flow.calls if is_non_blocking(call)}
    copies = (
        move
        for move in flow.transfers
        if start < move.time < end and move.source and getattr(move.source.value, "device", None) != move.device
    )
    return (
        any(_may_wait_in(call) for call in calls if call.site not in queued)
        or any(copy.site not in queued for copy in copies)
        or any(_is_read(crossing) for crossing in flow.crossings if start <= crossing.time < end)
        # Indexing with a mask waits for the number of items.
        or any(operation.name == "index" for operation in flow.operations if start < operation.time < end)
    )


def is_non_blocking(call: Call) -> bool:
    """Whether a call is a move with `non_blocking=True`."""
    return call.behaviour == "move" and getattr(call.value(None, "non_blocking"), "value", None) is True


def _may_wait_in(call: Call) -> bool:
    if call.last_name in MAY_WAIT or call.behaviour in ("unknown", "stub"):
        return True
    return call.behaviour not in ONLY_QUEUE and any(map(is_on_accelerator, call.all))


def _is_read(crossing: Crossing) -> bool:
    """Whether an expression gives a tensor on the accelerator to Python's own syntax, as `if loss < best` does."""
    match crossing.site.parent:
        case ast.UnaryOp(ast.Not()) | ast.BinOp(op=ast.Mod()):
            is_read = True
        case parent:
            is_read = isinstance(parent, _READING)
    return is_read and crossing.way == "expression" and is_accelerator(crossing.source.device)
