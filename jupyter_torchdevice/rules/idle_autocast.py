"""`idle-autocast`: autocast serves one kind of device, and does nothing for work on another."""

import ast
from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.values import constant, truth
from ..libraries.backends import AUTOCASTS
from ..model.machine import kind_of
from ..model.problem import Problem
from .rule import Rule
from .shared.context import around, caller_of

# Each with the kind of device that it serves, unless it is told.
_AUTOCASTS = dict.fromkeys(AUTOCASTS) | {f"torch.{kind}.amp.autocast": kind for kind in ("cuda", "cpu")}


def check(analysis: Analysis) -> Iterator[Problem]:
    flow = analysis.flow
    calls = {call.site: call for call in flow.calls_of(*_AUTOCASTS) if not call.is_dormant}
    for call in calls.values() if analysis.machine.accelerators else ():
        kind = _AUTOCASTS[call.name] or constant(call.value(0, "device_type"))
        switch = call.value(0 if _AUTOCASTS[call.name] else 2, "enabled")
        block = call.site.statement
        if not isinstance(kind, str) or not isinstance(block, ast.With) or (switch and not truth(switch)):
            continue
        inside = (operation for operation in flow.operations if block in around(operation.site, operation.frame))
        results = (operation.result for operation in inside if operation.result)
        used = {result.device and kind_of(result.device) for result in results}
        if used and used.isdisjoint({kind_of(kind), None}):
            device = max(map(str, used), key=lambda name: name != "cpu")
            summary = f"This autocast is for {kind}, and does nothing for the work on {device}"
            advice = "Give `torch.autocast` the type of the device that is in use"
            yield Problem("idle-autocast", "warning", call.site, summary, advice, caller_of(call.site, call.frame))


RULE = Rule("idle-autocast", check=check, is_silent=True)
