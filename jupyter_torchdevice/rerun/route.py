"""Follows the way from the top of a failed cell to a statement inside its loops and calls, in the edited text."""

import ast
import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, islice

from ..flow.analysis import Analysis
from ..flow.values import placed, sole
from ..model.actions import Action
from ..model.diagnosis import ResumePoint, Substitute
from ..model.evidence import LoopProgress
from ..model.program import Edit, Program
from ..placement import live
from ..source import changes, syntax
from ..source.document import Document
from ..source.site import Site
from .done_work import DoneWork


class Route:
    """Where the reached statements are in one fix's version of the program."""

    def __init__(self, analysis: Analysis, done: DoneWork, program: Program) -> None:
        assert analysis.evidence.failure
        self._before, self._done, self._program = analysis, done, program
        self._frames, self._statements = analysis.evidence.failure.frames, done.statements
        self._offsets, self.edited = self._follow_edits()

    def actions_in_calls(self) -> list[Action]:
        """The actions that bring the variables of the calls on the traceback in line with the edit."""
        return live.actions_in_calls(self._before.flow, self._after.flow)

    def points_to(self, index: int) -> tuple[ResumePoint, ...]:
        """Where the cell goes on, and then each call, for a run that starts at this statement."""
        target = self._statements[index]
        callers = [self._point_at_call(level, index) for level in range(target.level)]
        document = self._program.latest(target.site.document)
        substitutes = tuple(self._substitutes()) if target is self._statements[-1] else ()
        position = _position_of_statement_from(document, self._offsets[index])
        return (*callers, ResumePoint(document, position, self._loops_entered(target.level, index), substitutes))

    def relied_on(self) -> frozenset[str]:
        """The global variables that the cell's loops had set, or were reading from."""
        top = self._statements[self._done.outermost].site.node
        iterators = frozenset(name for loop in self._frames[0].loops.values() for name in loop.iterators)
        return iterators | (syntax.stored_names(syntax.own_nodes([top])) if hasattr(top, "body") else set())

    @cached_property
    def _after(self) -> Analysis:
        return self._before.for_version(self._program) if self._program.edited() else self._before

    def _point_at_call(self, level: int, index: int) -> ResumePoint:
        call = self._program.counterpart(self._frames[level].site)
        rest_of_call = Substitute(ast.unparse(call.node), "call")
        return ResumePoint(
            call.document, syntax.start(call.statement), self._loops_entered(level, index), (rest_of_call,)
        )

    def _loops_entered(self, level: int, index: int) -> tuple[LoopProgress, ...]:
        return tuple(
            self._done.entry_points.loop_at(at)
            for at, outer in enumerate(self._statements[:index])
            if outer.is_open and outer.level == level and isinstance(outer.site.node, ast.For)
        )

    def _substitutes(self) -> Iterator[Substitute]:
        """What stands in for each part of the innermost statement that is not to run again."""
        call = self._program.counterpart(self._frames[-1].site)
        if self._done.finishes_a_step:
            yield Substitute(ast.unparse(call.node), "call")
        for site, key in reversed(self._done.reused.items()):
            text = ast.unparse(self._program.counterpart(site).node)
            if key is None:
                yield Substitute(text, "receiver")
            elif self._frames[-1].arguments[key].sort != "tensor":
                yield Substitute(text, "argument", key)
            elif call.call and (given := syntax.passed_as(call.call, key)):
                traced = self._after.flow.failing_operands.get(given)
                device = sole(tensor.device for tensor in placed(traced.value)) if traced else None
                yield Substitute(ast.unparse(given), "argument", key, device or self._before.machine.best)

    def _follow_edits(self) -> tuple[list[int], set[int]]:
        """Where each statement begins in the edited text, with any lines put before it; and which have been edited."""
        offsets, edited = list[int](), set[int]()
        statements = self._statements[: self._done.failed + 1]
        for _, group in groupby(statements, lambda statement: statement.level):
            sites = [statement.site for statement in group]
            document, own = sites[0].document, [*map(_offset_of, sites)]
            function = document.function_of(sites[0].node)
            span = document.span(function) if function else (0, math.inf)
            for revision in _revisions(self._program, document):
                inside = (change for change in revision.changes if span[0] <= change.start <= span[1])
                edited |= {len(offsets) + max(bisect_right(own, change.start) - 1, 0) for change in inside}
                own = [changes.shifted(offset, revision.changes) for offset in own]
            offsets += own
        # A live function is patched, wherever it is.
        definition = syntax.Function | ast.ClassDef
        return offsets, {index for index in edited if not isinstance(statements[index].site.node, definition)}


def _revisions(program: Program, document: Document) -> Iterator[Edit]:
    while revision := program.revisions.get(document):
        yield revision
        document = revision.after


def _offset_of(statement: Site) -> int:
    """Where a statement begins: at the start of its line, if it is the first thing there."""
    cell, node = statement
    line_start, start = cell.line_span(syntax.first_line(node))[0], cell.span(node)[0]
    shares_line = cell.masked.lines[node.lineno - 1].encode()[: node.col_offset].strip()
    return start if shares_line else line_start


def _position_of_statement_from(cell: Document, offset: int) -> tuple[int, int]:
    """The line and column of the first statement that begins at an offset or after it."""
    below = (top for top in cell.statements if cell.span(top)[1] > offset)
    statements = (node for top in islice(below, 2) for node in ast.walk(top) if isinstance(node, ast.stmt))
    first = min((node for node in statements if cell.span(node)[0] >= offset), key=syntax.start, default=None)
    return (syntax.first_line(first), first.col_offset) if first else syntax.end(cell.statements[-1])
