"""The statements that a failed cell had reached, and which of them had done each thing that the trace saw.

A loop is taken to be past its first iteration, unless it is proven not to be.
"""

import ast
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call, Effect, Interval, Operation
from ..flow.values import Frame, Slot
from ..libraries import effects
from ..model.evidence import Observed
from ..source import syntax
from ..source.site import Site

Loop = ast.For | ast.While | syntax.Comprehension
Block = ast.If | ast.With | ast.Try
_BRANCHES = (ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.ExceptHandler)
# These errors come on whichever iteration the resource gives out. Any other comes the first time that its cause is met.
_BY_CHANCE = ("out-of-memory", "fatal")


class ReachedStatement(NamedTuple):
    """A statement on the way from the top of the cell to the failure."""

    site: Site
    level: int  # of its frame, in the traceback
    is_open: bool  # the failure is inside it, or in a call that it makes. Any other has run to its end.


def trail_of(event: Call | Effect | Operation) -> tuple[Site, ...]:
    """The site of an event, and then that of each call that leads there."""
    return (event.site, *(frame.call for frame in event.frame.stack() if frame.call))


def is_under(event: Call | Effect | Operation, code: Site) -> bool:
    """Whether an event happens in `code`, or in a function that it calls."""
    return any(map(code.covers, trail_of(event)))


def slots_of(frame: Frame) -> Iterator[tuple[str, Slot]]:
    """Every value that the variables of a frame have had, by name."""
    return ((str(name), slot) for name, latest in frame.variables.items() for slot in latest.history())


class Progress:
    """Lists the reached statements in order, and maps the trace's times to them. An `index` is into that list."""

    def __init__(self, analysis: Analysis, interval: Interval) -> None:
        assert analysis.evidence.failure
        self._analysis, self._failure, self._interval = analysis, analysis.evidence.failure, interval
        self._failed = [operation for operation in analysis.flow.operations if operation.is_failed]
        self.statements = list(self._reached())
        visits = defaultdict(list)
        all_visits = (*analysis.flow.visits, *((0, top) for top in analysis.flow.intervals))
        for level, visit in sorted(all_visits, key=lambda pair: pair[1].start):
            visits[level, visit.site].append(visit)
        self._visits = [visits[level, site] for site, level, _ in self.statements]
        # The open statements with a loop that is past its first iteration.
        self.iterated = [index for index, statement in enumerate(self.statements) if self._has_iterated(statement)]
        marks = sorted(self._marks(), key=lambda mark: mark[0])
        self._times, self._indices = [time for time, _ in marks], [index for _, index in marks]

    def index_at(self, time: int) -> int | None:
        """The statement that had done what the trace has at this time, or None if it had not been done.

        What only an earlier iteration had done belongs to its loop.
        """
        position = bisect_left(self._times, time)
        return self._indices[position - 1] if position and time < self._interval.end else None

    def start_of(self, index: int, time: int = 0) -> int:
        """When a statement began, in the iteration that `time` is in, or else in the first."""
        starts = [visit.start for visit in self._visits[index]]
        return starts[max(bisect_right(starts, time) - 1, 0)] if starts else self.start_of(index - 1, time)

    def iterated_around(self, index: int) -> int | None:
        """The innermost loop around a statement that is past its first iteration."""
        return max((loop for loop in self.iterated if loop <= index), default=None)

    def _reached(self) -> Iterator[ReachedStatement]:
        for level, frame in enumerate(self._failure.frames):
            document, node = frame.site
            for statement in reversed([part for part in document.lineage_in_scope(node) if isinstance(part, ast.stmt)]):
                for earlier in document.statements_before(statement):
                    yield ReachedStatement(Site(document, earlier), level, is_open=False)
                yield ReachedStatement(Site(document, statement), level, is_open=True)

    def _marks(self) -> Iterator[tuple[int, int | None]]:
        """Each time after which the trace is in another statement, with that statement's index."""
        last = len(self.statements) - 1
        has_arrived = self._analysis.flow.arrival is not None and bool(self._visits[last])
        moments = [self._moment_of_failure(visit) for visit in self._visits[last] if has_arrived]
        horizon = min(moments) if moments and not self.iterated else self._interval.end  # later iterations have not run
        for index, statement in enumerate(self.statements):
            for visit in (visit for visit in self._visits[index] if visit.start <= horizon):
                yield visit.start, index
                if statement.is_open and has_arrived:
                    yield visit.end, self.iterated_around(index - 1)
        yield from ((moment, self.iterated_around(last)) for moment in moments)

    def _moment_of_failure(self, visit: Interval) -> int:
        """The time at which one visit to the innermost statement fails."""
        flow, site = self._analysis.flow, self._failure.frames[-1].site
        during = range(visit.start + 1, visit.end)
        failed = [operation for operation in self._failed if operation.time in during and site.covers(operation.site)]
        calls = (call for call in flow.calls if call.is_failed and call.site == site and call.time in during)
        conflicts = [operation for operation in failed if operation.conflict]
        times = [event.time for event in conflicts or failed or calls]
        body = (inner.start for _, inner in flow.visits if inner.start in during and inner.site != visit.site)
        return min(times or (body if hasattr(visit.site.node, "body") else ()), default=visit.end - 1)

    # ---- Loops

    def _has_iterated(self, statement: ReachedStatement) -> bool:
        if not statement.is_open:
            return False
        document, node = self._failure.frames[statement.level].site
        own = (part for part in document.lineage_in_scope(node) if document.statement_of(part) is statement.site.node)
        return not all(self._is_in_first_iteration(loop, statement.level) for loop in own if isinstance(loop, Loop))

    def _is_in_first_iteration(self, loop: Loop, level: int) -> bool:
        frame, top = self._failure.frames[level], self._analysis.evidence.variables
        source = getattr(loop if isinstance(loop, ast.stmt) else loop.generators[0], "iter", None)
        if source and frame.site.at(source).covers(frame.site):
            return True
        if (seen := frame.loops.get(loop)) and seen.begun:
            return seen.begun == 1
        body = loop.body if isinstance(loop, ast.stmt) else []
        variables = frame.variables if frame.site.document.function_of(loop) else top
        later = (line for line in body if syntax.start(line) > syntax.start(frame.site.node))
        skips = any(isinstance(node, ast.Continue | ast.Delete | ast.Global) for node in syntax.own_nodes(body))
        is_fresh = any(_has_never_run(line, variables, top) for line in later)
        return (is_fresh and not skips) or self._fails_at_once(loop, level)

    def _fails_at_once(self, loop: Loop, level: int) -> bool:
        """Whether every iteration comes to the failing operation, with what makes it fail."""
        failure, failed = self._failure, self._failed
        if failure.kind in _BY_CHANCE or failure.was_resumed or not all(operation.is_certain for operation in failed):
            return False
        first_ends = min((visit.end for visit in self._visits[-1]), default=self._interval.end)
        conflicts = any(operation.conflict and operation.time < first_ends for operation in failed)
        if failure.kind in ("mismatch", "host-conversion") and not conflicts:
            return False
        for frame in failure.frames[level:]:
            document, node = frame.site
            around, function = document.lineage_in_scope(node), document.function_of(node)
            is_outermost = frame is failure.frames[level]
            around = around[: around.index(loop) + 1] if is_outermost else around
            body = [loop] if is_outermost else syntax.body_of(function) if function else []
            exits = (line for line in syntax.own_nodes(body) if isinstance(line, ast.Return | ast.Continue))
            if any(map(_is_a_branch, around)) or any(syntax.end(line) < syntax.start(node) for line in exits):
                return False
        return True


def _has_never_run(line: ast.stmt, own: dict[str, Observed], top: dict[str, Observed]) -> bool:
    """Whether a statement would have left a mark on the local or global variables, and there is none."""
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


def _is_a_branch(node: ast.AST) -> bool:
    return isinstance(node, _BRANCHES) or any(clause.ifs for clause in getattr(node, "generators", ()))
