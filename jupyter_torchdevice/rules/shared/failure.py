"""The code that has failed, and the live objects that it uses."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call, Flow, Operation
from ...flow.values import Frame, Value, why_unmovable
from ...model.evidence import UNMOVABLE, Evidence, Failure, Observed, Path, spelled
from ...source import syntax
from ...source.site import Site
from .culprits import operands_at

_DEEPEST = 4


class HeldObject(NamedTuple):
    """A live object, and the path to it."""

    path: Path
    observed: Observed
    function: str = ""  # the one whose variable the path starts at, if that is no global

    @property
    def name(self) -> str:
        return spelled(self.path)


def failure_of(analysis: Analysis) -> Failure:
    assert analysis.evidence.failure
    return analysis.evidence.failure


def failing_frame(analysis: Analysis) -> tuple[Frame, int]:
    """Return the innermost frame on the traceback, and when the trace was there."""
    flow = analysis.flow
    return (flow.failing_frames or [flow.globals])[-1], flow.arrival or 0


def failed_call(analysis: Analysis) -> Call | None:
    """Return the innermost call of a library on the traceback. An operator or an index counts as a call."""
    if not (site := failure_of(analysis).site):
        return None
    if call := next((call for call in analysis.flow.calls if call.is_failed and call.site == site), None):
        return call
    given = operands_at(analysis.flow, site)
    name = f"<unknown>.{syntax.called_name(site.node)}" if site.call else "operator"
    return Call(name, site, *failing_frame(analysis), given, {}, is_failed=True)


def still_to_run(analysis: Analysis) -> dict[Site, list[Call]]:
    """Map each library call that has failed or not run yet to all the times that it is made."""
    by_site: dict[Site, list[Call]] = {}
    for call in analysis.flow.calls:
        by_site.setdefault(call.site, []).append(call)
    return {site: calls for site, calls in by_site.items() if not all(call.has_run for call in calls)}


def in_use(analysis: Analysis) -> list[HeldObject]:
    """Return the objects that the code on the traceback names, outermost first, each by its global name if any."""
    evidence, found = analysis.evidence, dict[Observed, HeldObject]()
    for frame in failure_of(analysis).frames:
        document, node = frame.site
        function = document.function_of(node)
        for name in _names_in(node, function or document.top_statement_of(node)):
            if seen := frame.variables.get(name):
                path = path_to(evidence, seen) if seen.sort in ("module", "object") else None
                local = HeldObject((name,), seen, getattr(function, "name", "<lambda>"))
                found.setdefault(seen, HeldObject(path, seen) if path else local)
            elif seen := evidence.variables.get(name):
                found.setdefault(seen, HeldObject((name,), seen))
    return [held for held in found.values() if held.observed.sort not in ("constant", "library")]


def _names_in(*nodes: ast.AST) -> list[str]:
    return list(dict.fromkeys(part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)))


def paths_to(flow: Flow, value: Value | None) -> list[Path]:
    """Return the paths from the global variables to the live object that a value of the trace stands for."""
    return [live.path for live in flow.seen_globals if live.slot.value is value]


def traced_as(flow: Flow, seen: Observed) -> list[Value]:
    """Return the values of the trace that stand for a live object."""
    return [live.slot.value for live in flow.live_values if live.observed is seen]


def is_unmovable(flow: Flow, seen: Observed) -> bool:
    """Whether a live module is quantized or dispatched, by its own marks or by how the source loads it."""
    return bool(seen.traits & UNMOVABLE) or any(map(why_unmovable, traced_as(flow, seen)))


def path_to(evidence: Evidence, wanted: Observed) -> Path | None:
    """Return the shortest path to a live object from a global variable."""
    return next((path for path, seen in _reachable(evidence) if seen is wanted), None)


def _reachable(evidence: Evidence) -> Iterator[tuple[Path, Observed]]:
    pending: list[tuple[Path, Observed]] = [((name,), seen) for name, seen in evidence.variables.items()]
    visited = set()
    for path, seen in pending:
        if seen not in visited:
            visited.add(seen)
            yield path, seen
            pending += [((*path, step), part) for step, part in seen.parts() if len(path) < _DEEPEST]


def failed_operations(analysis: Analysis) -> list[Operation]:
    """Return the operations on the traceback that have a conflict, innermost first."""
    failed = (operation for operation in analysis.flow.conflicts() if operation.is_failed)
    return sorted(failed, key=lambda operation: -operation.frame.depth)
