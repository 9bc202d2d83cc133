"""How far the failed statement had got, in the trace's time. A loop has gone round unless it is proven not to have."""

import ast
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call, Effect, Operation, Stretch
from ...flow.values import Frame, Slot, constant
from ...model.evidence import Observed
from ...source import syntax
from ...source.site import Site

_CHOICES = (ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.ExceptHandler)
# These come on whichever lap the resource gives out. Any other kind comes the first time that its cause is met.
_BY_CHANCE = ("out-of-memory", "fatal")


class Mark(NamedTuple):
    """Something that the trace saw happen."""

    time: int
    trail: tuple[Site, ...]  # where, and then each call that leads there


def trail_of(event: Call | Effect | Operation) -> tuple[Site, ...]:
    return (event.site, *(frame.call for frame in event.frame.stack() if frame.call))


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
        flow = analysis.flow
        self._calls = [one for one in flow.calls if self._is_during(one.time)]
        self._operations = [one for one in flow.operations if self._is_during(one.time)]
        events: list[Call | Effect | Operation] = [*self._calls, *self._operations]
        events += [one for one in flow.effects if self._is_during(one.time)]
        marks = [Mark(one.time, trail_of(one)) for one in events]
        for _, slot in history(flow.globals):
            if self._is_during(slot.time) and is_assigned(slot) and slot.site and stretch.site.covers(slot.site):
                marks.append(Mark(slot.time, (slot.site,)))
        self._marks = sorted(marks, key=lambda mark: mark.time)
        self.lapped = next(self._lapped_loops(), None)  # the outermost

    def _is_during(self, time: int) -> bool:
        return self._stretch.start < time < self._stretch.end

    def starts_of(self, statements: list[ast.stmt]) -> list[int]:
        """For some that are nested in the failed top-level statement, in their order."""
        positions, ends = [syntax.start(one) for one in statements], [self._stretch.start] * (len(statements) + 1)
        for time, (*_, root) in self._marks:
            if self._stretch.site.covers(root):
                ends[bisect_right(positions, syntax.start(root.node))] = time
        return list(accumulate(ends, max))[:-1]

    def end_of(self, code: Site) -> int:
        times = (mark.time for mark in self._marks if any(map(code.covers, mark.trail)))
        last = max(times, default=self._analysis.flow.arrival or self._stretch.start)
        return next((mark.time for mark in self._marks if mark.time > last), self._stretch.end) - 1

    @property
    def horizon(self) -> int:
        """What the trace has up to this time may have happened."""
        site = self._failure.site
        if not site or self._analysis.flow.arrival is None:
            return self._stretch.end
        failed = [one for one in self._operations if one.is_failed and site.covers(one.site)]
        times = [one.time for one in failed if one.conflict] or [one.time for one in failed]
        times = times or [one.time for one in self._calls if one.is_failed and one.site == site]
        header = site.at(site.node.iter) if isinstance(site.node, ast.For) else site
        return max(min(times) if times else self.end_of(header), self.end_of(self.lapped) if self.lapped else 0)

    # ---- Loops

    def _lapped_loops(self) -> Iterator[Site]:
        for level, frame in enumerate(self._failure.frames):
            for loop in reversed(_around(frame.site)):
                if isinstance(loop, ast.For | ast.While) and not self._is_in_first_lap(loop, level):
                    yield frame.site.at(loop)

    def _is_in_first_lap(self, loop: ast.For | ast.While, level: int) -> bool:
        frame = self._failure.frames[level]
        if isinstance(loop, ast.For) and frame.site.at(loop.iter).covers(frame.site):
            return True
        is_local = frame.site.document.function_of(loop) is not None
        variables = frame.variables if is_local else self._analysis.evidence.variables
        if isinstance(loop, ast.For):
            reused = syntax.stored_names(syntax.own_nodes(loop.body))  # as `_` is by two nested loops
            counters = {name: seen for name, seen in variables.items() if name not in reused}
            if (verdict := self._counts_first(loop.target, loop.iter, counters)) is not None:
                return verdict
        later = (one for one in loop.body if syntax.start(one) > syntax.start(frame.site.node))
        unbound = syntax.stored_names(target for one in later for target in getattr(one, "targets", ())) - {*variables}
        skips = any(isinstance(node, ast.Continue | ast.Delete) for node in syntax.own_nodes(loop.body))
        return (bool(unbound) and not skips) or self._fails_at_once(loop, level)

    def _counts_first(self, target: ast.expr, source: ast.expr, variables: dict[str, Observed]) -> bool | None:
        """Whether the loop's counter has its first value. None if it has no counter, or that value is not known."""
        call = next((one for one in self._calls if one.site.node is source), None)
        first: object = None
        match call.behaviour if call else "", target:
            case "iterator", _ if call and call.arguments and (inner := call.arguments[0].site):  # a progress bar
                assert isinstance(inner.node, ast.expr)
                return self._counts_first(target, inner.node, variables)
            case "range", _ if call:
                first = constant(call.value(0)) if len(call.arguments) > 1 else 0
            case "enumerate", ast.Tuple([target, _]) if call:
                first = constant(start) if (start := call.value(1, "start")) else 0
            case _ if items := syntax.items_of(source):
                first = getattr(items[0], "value", None) if isinstance(items[0], ast.Constant) else None
        seen = variables.get(target.id) if isinstance(target, ast.Name) else None
        return seen.value == first if seen and seen.sort == "constant" and first is not None else None

    def _fails_at_once(self, loop: ast.For | ast.While, level: int) -> bool:
        """Whether every lap comes to the failing operation, with what makes it fail."""
        failed = [one for one in self._operations if one.is_failed]
        if self._failure.kind in _BY_CHANCE or not all(one.is_certain for one in failed):
            return False
        if self._failure.kind in ("mismatch", "host-conversion") and not any(one.conflict for one in failed):
            return False
        for frame in self._failure.frames[level:]:
            around = _around(frame.site)
            is_outermost = frame is self._failure.frames[level]
            around = around[: around.index(loop) + 1] if is_outermost else around
            function = frame.site.document.function_of(frame.site.node)
            body = loop.body if is_outermost else syntax.body_of(function) if function else []
            exits = (node for node in syntax.own_nodes(body) if isinstance(node, ast.Return | ast.Continue))
            if any(isinstance(part, _CHOICES) for part in around):
                return False
            if any(syntax.end(one) < syntax.start(frame.site.node) for one in exits):
                return False
        return True


def _around(site: Site) -> list[ast.AST]:
    """The node and its parents, as far as its function's body."""
    lineage = list(site.document.lineage(site.node))
    function = site.document.function_of(site.node)
    return lineage[: lineage.index(function)] if function else lineage
