"""The code that has failed, and the live objects that it had in hand."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call, Operation
from ...flow.values import Frame
from ...model.evidence import Evidence, Failure, Observed, Path, spelled
from ...source import syntax
from ...source.site import Site
from .culprits import operands_at

_DEEPEST = 4


class Held(NamedTuple):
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
    """The innermost frame on the traceback, and when the trace was there."""
    flow = analysis.flow
    return (flow.failing_frames or [flow.globals])[-1], flow.arrival or 0


def failed_call(analysis: Analysis) -> Call | None:
    """The innermost call of a library on the traceback. An operator or an index counts as a call of its operands."""
    if not (site := failure_of(analysis).site):
        return None
    if call := next((one for one in analysis.flow.calls if one.is_failed and one.site == site), None):
        return call
    given = operands_at(analysis.flow, site)
    name = f"<unknown>.{syntax.called_name(site.node)}" if site.call else "operator"
    return Call(name, site, *failing_frame(analysis), given, {}, is_failed=True)


def still_to_run(analysis: Analysis) -> dict[Site, list[Call]]:
    """The library calls that have failed or not run yet, each with all the times that it is made."""
    by_site: dict[Site, list[Call]] = {}
    for call in analysis.flow.calls:
        by_site.setdefault(call.site, []).append(call)
    return {site: calls for site, calls in by_site.items() if not all(one.has_run for one in calls)}


def in_hand(analysis: Analysis) -> list[Held]:
    """The variables that the statements on the traceback name, outermost first, each by its global name if any."""
    evidence, found = analysis.evidence, dict[Observed, Held]()
    for frame in failure_of(analysis).frames:
        document, node = frame.site
        function = document.function_of(node)
        for name in _names_in(node, function or document.top_statement_of(node)):
            if seen := frame.variables.get(name):
                path = path_to(evidence, seen) if seen.sort in ("module", "object") else None
                local = Held((name,), seen, getattr(function, "name", "<lambda>"))
                found.setdefault(seen, Held(path, seen) if path else local)
            elif seen := evidence.variables.get(name):
                found.setdefault(seen, Held((name,), seen))
    return [one for one in found.values() if one.observed.sort not in ("constant", "library")]


def _names_in(*nodes: ast.AST) -> list[str]:
    return list(dict.fromkeys(one.id for node in nodes for one in ast.walk(node) if isinstance(one, ast.Name)))


def path_to(evidence: Evidence, wanted: Observed) -> Path | None:
    """The shortest way from a global variable."""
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
    failed = (one for one in analysis.flow.conflicts() if one.is_failed)
    return sorted(failed, key=lambda one: -one.frame.depth)
