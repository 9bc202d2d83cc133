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
from ...source import syntax


class Computation(NamedTuple):
    """Some top-level statements that are connected by their variables."""

    variables: set[str]
    seen: dict[str, Observed]  # the live objects of those variables
    calls: list[Call]  # that the statements lead to, or that are in the uncalled functions which they define


def computation_of(analysis: Analysis, variables: set[str]) -> Computation:
    """Return all that is connected to the failed statement or to one of these variables.

    A shared variable is enough, since the graph has no edge through a value that the trace could not follow.
    """
    flow, carriers = analysis.flow, _carriers(analysis) | variables
    neighbours: defaultdict[object, set[object]] = defaultdict(set)
    for stretch in flow.stretches:
        for name in carriers & _globals_in(stretch.site.node):
            neighbours[stretch.site.node].add(name)
            neighbours[name].add(stretch.site.node)
    failed = [site.document.top_statement_of(site.node) for site in analysis.observations.path[:1]]
    pending: list[object] = [*failed, *variables]
    reached = set(pending)
    while pending:
        pending += (new := neighbours[pending.pop()] - reached)
        reached |= new
    starts = [stretch.start for stretch in flow.stretches]

    def statement_of(call: Call) -> ast.AST:
        if call.is_dormant:
            return call.site.document.top_statement_of(call.site.node)
        return flow.stretches[bisect_right(starts, call.time) - 1].site.node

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


def _globals_in(statement: ast.AST) -> set[str]:
    """Return the names that a statement reads or binds, less those that are local to a function in it."""
    if isinstance(statement, ast.Name):
        return {statement.id}
    if isinstance(statement, ast.alias):
        return {statement.asname or statement.name}
    inner = {name for part in ast.iter_child_nodes(statement) for name in _globals_in(part)}
    if isinstance(statement, syntax.Function):
        inner -= {*syntax.local_names(statement), *syntax.parameters(statement)}
    return inner | {statement.name} if isinstance(statement, ast.FunctionDef | ast.ClassDef) else inner
