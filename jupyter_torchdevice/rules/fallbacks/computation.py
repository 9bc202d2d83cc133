"""The part of a flow that has to go to the CPU together: the statements that share a variable with the failed one."""

import ast
from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call
from ...flow.library.tensors import tensor_type
from ...flow.values import Symbol, Value, constant, is_plain
from ...model.evidence import Observed
from ...model.machine import device_named
from ..shared.failure import in_use


class Computation(NamedTuple):
    """Some top-level statements that are connected by their variables."""

    variables: set[str]
    seen: dict[str, Observed]  # the live objects of those variables
    calls: list[Call]  # that the statements lead to, or that are in the uncalled functions which they define


def computation_of(analysis: Analysis, variables: set[str]) -> Computation:
    """Return all that is connected to the failed statement or to one of these variables.

    A shared variable is enough, since the graph has no edge through a value that the trace could not follow.
    """
    flow = analysis.flow
    # The trace may have been cut short before it came to the failure.
    variables = variables | {str(held.path[0]) for held in in_use(analysis) if not held.function}
    carriers = _carriers(analysis) | variables
    starts = [interval.start for interval in flow.intervals]

    def statement_at(time: int) -> ast.AST:
        return flow.intervals[bisect_right(starts, time) - 1].site.node

    def statement_of(call: Call) -> ast.AST:
        return call.site.document.top_statement_of(call.site.node) if call.is_dormant else statement_at(call.time)

    uses = [(statement, name) for statement, names in flow.globals_read.items() for name in names & carriers]
    for name in carriers & flow.globals.variables.keys():
        uses += [(statement_at(slot.time), name) for slot in flow.globals.variables[name].history() if slot.site]
    neighbours: defaultdict[object, set[object]] = defaultdict(set)
    for statement, name in uses:
        neighbours[statement].add(name)
        neighbours[name].add(statement)
    failed = [site.document.top_statement_of(site.node) for site in analysis.observations.path[:1]]
    pending: list[object] = [*failed, *variables]
    reached = set(pending)
    while pending:
        pending += (new := neighbours[pending.pop()] - reached)
        reached |= new
    seen = {name: observed for name, observed in analysis.evidence.variables.items() if name in reached}
    return Computation(carriers & reached, seen, [call for call in flow.calls if statement_of(call) in reached])


def _carriers(analysis: Analysis) -> set[str]:
    """Return the globals that may hold a tensor or name a device, in the trace or in the kernel."""
    traced, live = analysis.flow.globals.variables.items(), analysis.evidence.variables.items()
    names = {str(name) for name, latest in traced if any(_may_carry(slot.value) for slot in latest.history())}
    return names | {name for name, observed in live if observed.sort not in ("constant", "library")}


def _may_carry(value: Value) -> bool:
    if type(value) is Symbol:
        return bool(tensor_type(value.name))
    return not is_plain(value) or bool(device_named(constant(value)))
