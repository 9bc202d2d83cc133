"""The statements that lead to a failure, and which of them had done each thing that the trace saw.

A loop has gone round unless it is proven not to have.
"""

import ast
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call, Effect, Operation, Stretch
from ..flow.values import Frame, Slot
from ..libraries import effects
from ..model.evidence import Observed
from ..source import syntax
from ..source.site import Site

_CHOICES = (ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.ExceptHandler)
# These come on whichever lap the resource gives out. Any other kind comes the first time that its cause is met.
_BY_CHANCE = ("out-of-memory", "fatal")


class Step(NamedTuple):
    """A statement on the way to the failure."""

    site: Site
    level: int  # of its frame, in the traceback
    is_open: bool  # the failure is inside it, or in a call that it makes. Any other has run to its end.


def trail_of(event: Call | Effect | Operation) -> tuple[Site, ...]:
    """Where it is, and then each call that leads there."""
    return (event.site, *(frame.call for frame in event.frame.stack() if frame.call))


def is_under(event: Call | Effect | Operation, code: Site) -> bool:
    return any(map(code.covers, trail_of(event)))


def history(frame: Frame) -> Iterator[tuple[str, Slot]]:
    """Every assignment to one of its variables."""
    return ((str(name), slot) for name, latest in frame.variables.items() for slot in latest.history())


def is_assigned(slot: Slot) -> bool:
    """By the program. The trace also makes a slot for each place where a transfer could be written."""
    if not slot.site or (slot.previous and slot.previous.site == slot.site):
        return False
    return not isinstance(getattr(slot.site.node, "ctx", None), ast.Load)


class Progress:
    def __init__(self, analysis: Analysis, stretch: Stretch) -> None:
        assert analysis.evidence.failure
        self._analysis, self._failure, self._stretch = analysis, analysis.evidence.failure, stretch
        self._failed = [one for one in analysis.flow.operations if one.is_failed]
        self.steps = list(self._way())
        visits = defaultdict(list)
        for level, visit in (*analysis.flow.visits, *((0, one) for one in analysis.flow.stretches)):
            visits[level, visit.site].append(visit)
        self._visits = [sorted(visits[step.level, step.site], key=lambda one: one.start) for step in self.steps]
        self.lapped = [index for index, step in enumerate(self.steps) if step.is_open and self._has_lapped(step)]
        marks = sorted(self._marks(), key=lambda mark: mark[0])
        self._times, self._owners = [time for time, _ in marks], [owner for _, owner in marks]

    def step_at(self, time: int) -> int | None:
        """The step that had done what the trace has at this time; for an earlier lap, its loop. None if not done."""
        position = bisect_left(self._times, time)
        return self._owners[position - 1] if position and time < self._stretch.end else None

    def start_of(self, index: int, time: int = 0) -> int:
        """When a step began, in the lap that a time is in, or else in the first."""
        starts = [one.start for one in self._visits[index]]
        return starts[max(bisect_right(starts, time) - 1, 0)] if starts else self.start_of(index - 1, time)

    def lapped_around(self, index: int) -> int | None:
        return max((one for one in self.lapped if one <= index), default=None)

    def _way(self) -> Iterator[Step]:
        for level, frame in enumerate(self._failure.frames):
            for statement in reversed(
                [one for one in frame.site.document.lineage_in_scope(frame.site.node) if isinstance(one, ast.stmt)]
            ):
                above = frame.site.document.statements_before(statement)
                yield from (Step(frame.site.at(one), level, False) for one in above)
                yield Step(frame.site.at(statement), level, True)

    def _marks(self) -> Iterator[tuple[int, int | None]]:
        """The times after which the trace is in another step."""
        last = len(self.steps) - 1
        has_arrived = self._analysis.flow.arrival is not None and bool(self._visits[last])
        moments = [self._moment(visit) for visit in self._visits[last] if has_arrived]
        horizon = min(moments) if moments and not self.lapped else self._stretch.end  # later laps have not run
        for index, step in enumerate(self.steps):
            for visit in (one for one in self._visits[index] if one.start <= horizon):
                yield visit.start, index
                if step.is_open and has_arrived:
                    yield visit.end, self.lapped_around(index - 1)
        yield from ((moment, self.lapped_around(last)) for moment in moments)

    def _moment(self, visit: Stretch) -> int:
        """When the innermost statement fails."""
        flow, site = self._analysis.flow, self._failure.frames[-1].site
        failed = [one for one in self._failed if site.covers(one.site) and visit.start < one.time < visit.end]
        calls = (one for one in flow.calls if one.is_failed and one.site == site and visit.start < one.time < visit.end)
        times = [one.time for one in failed if one.conflict] or [one.time for one in failed or calls]
        body = (one.start for _, one in flow.visits if visit.start < one.start < visit.end and one.site != visit.site)
        return min(times or (body if hasattr(visit.site.node, "body") else ()), default=visit.end - 1)

    # ---- Loops

    def _has_lapped(self, step: Step) -> bool:
        site = self._failure.frames[step.level].site
        own = [
            one
            for one in site.document.lineage_in_scope(site.node)
            if site.document.statement_of(one) is step.site.node
        ]
        loops = (one for one in own if isinstance(one, ast.For | ast.While | syntax.Comprehension))
        return not all(self._is_in_first_lap(loop, step.level) for loop in loops)

    def _is_in_first_lap(self, loop: ast.For | ast.While | syntax.Comprehension, level: int) -> bool:
        frame = self._failure.frames[level]
        source = getattr(loop if isinstance(loop, ast.stmt) else loop.generators[0], "iter", None)
        if source and frame.site.at(source).covers(frame.site):
            return True
        if (laps := frame.loops.get(loop)) and laps.begun:
            return laps.begun == 1
        body = loop.body if isinstance(loop, ast.stmt) else []
        variables = frame.variables if frame.site.document.function_of(loop) else self._analysis.evidence.variables
        later = (one for one in body if syntax.start(one) > syntax.start(frame.site.node))
        skips = any(isinstance(node, ast.Continue | ast.Delete | ast.Global) for node in syntax.own_nodes(body))
        is_fresh = any(_has_never_run(one, variables, self._analysis.evidence.variables) for one in later)
        return (is_fresh and not skips) or self._fails_at_once(loop, level)

    def _fails_at_once(self, loop: ast.AST, level: int) -> bool:
        """Whether every lap comes to the failing operation, with what makes it fail."""
        failure, failed = self._failure, self._failed
        if failure.kind in _BY_CHANCE or failure.was_resumed or not all(one.is_certain for one in failed):
            return False
        first_lap_ends = min((one.end for one in self._visits[-1]), default=self._stretch.end)
        conflicts = any(one.conflict and one.time < first_lap_ends for one in failed)
        if failure.kind in ("mismatch", "host-conversion") and not conflicts:
            return False
        for frame in failure.frames[level:]:
            parts, function = (
                frame.site.document.lineage_in_scope(frame.site.node),
                frame.site.document.function_of(frame.site.node),
            )
            is_outermost = frame is failure.frames[level]
            parts = parts[: parts.index(loop) + 1] if is_outermost else parts
            body = [loop] if is_outermost else syntax.body_of(function) if function else []
            exits = (node for node in syntax.own_nodes(body) if isinstance(node, ast.Return | ast.Continue))
            if any(map(_is_a_choice, parts)) or any(syntax.end(one) < syntax.start(frame.site.node) for one in exits):
                return False
        return True


def _has_never_run(line: ast.stmt, own: dict[str, Observed], top: dict[str, Observed]) -> bool:
    """Whether it would have left a mark, and there is none."""
    match line:
        case ast.Assign(targets):
            return bool(syntax.stored_names(targets) - own.keys())
        case ast.AugAssign(ast.Name(name), ast.Add(), ast.Constant(1) | ast.Call(ast.Name("len"))) if name in own:
            return own[name].value == 0
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method))) if seen := own.get(name) or top.get(name):
            if method == "append":
                return seen.types == ("builtins.list",) and not seen.size
            return method == "step" and seen.type_name in effects.KEEP_STATE and not seen.device
    return False


def _is_a_choice(node: ast.AST) -> bool:
    return isinstance(node, _CHOICES) or any(clause.ifs for clause in getattr(node, "generators", ()))
