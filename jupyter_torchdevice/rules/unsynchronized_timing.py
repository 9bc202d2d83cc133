"""`unsynchronized-timing`: a clock is stopped while the accelerator may still be working."""

import ast
from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Call
from ..libraries.effects import CLOCKS
from ..model.machine import is_accelerator, kind_of
from ..model.problem import Problem
from .rule import Rule
from .shared.context import caller_of
from .shared.waits import may_wait


def check(analysis: Analysis) -> Iterator[Problem]:
    flow = analysis.flow
    readings = [call for call in flow.calls_of(*CLOCKS) if not call.is_dormant]
    for stop in readings:
        if not (start := _start_of(stop, readings)) or may_wait(flow, start.time, stop.time):
            continue
        results = (operation.result for operation in flow.operations if start.time < operation.time < stop.time)
        devices = (result.device for result in results if result and not result.is_guessed)
        if device := next(filter(is_accelerator, devices), None):
            summary = f"This times how long the work takes to queue, and not how long {kind_of(device)} takes to do it"
            advice = f"Call `torch.{kind_of(device)}.synchronize()` before each reading of the clock"
            yield Problem(
                "unsynchronized-timing", "warning", stop.site, summary, advice, caller_of(stop.site, stop.frame)
            )


def _start_of(stop: Call, readings: list[Call]) -> Call | None:
    """Return the earlier reading of the clock that is subtracted from this one, if it is in the same cell."""
    slot = stop.frame.find(_subtracted_from(stop), stop.time)
    if not slot or not slot.site or slot.site.document is not stop.site.document:
        return None
    earlier = (call for call in reversed(readings) if call.time <= slot.time)
    return next((call for call in earlier if call.site.parent is slot.site.parent), None)


def _subtracted_from(reading: Call) -> str:
    """Return `start` for `time() - start`, and for `end = time()` with an `end - start` below it."""
    match reading.site.parent:
        case ast.BinOp(reading.site.node, ast.Sub(), ast.Name(start)):
            return start
        case ast.Assign([ast.Name(end)]):
            for node in reading.site.document.nodes_mentioning(end):
                match node:
                    case ast.BinOp(ast.Name(name), ast.Sub(), ast.Name(start)) if name == end:
                        if node.lineno >= reading.site.node.lineno:
                            return start
    return ""


RULE = Rule("unsynchronized-timing", check=check, is_silent=True)
