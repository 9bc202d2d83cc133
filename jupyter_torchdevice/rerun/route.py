"""The way from the top of an edited cell to a statement inside its loops and calls."""

import ast
from collections.abc import Iterator
from functools import cached_property

from ..flow.analysis import Analysis
from ..flow.values import placed, sole
from ..model.actions import Action
from ..model.diagnosis import ResumePoint, Substitute
from ..model.program import Program
from ..placement import live
from ..source import syntax
from ..source.site import Site
from .done_work import DoneWork


class Route:
    def __init__(self, analysis: Analysis, past: DoneWork, program: Program) -> None:
        assert analysis.evidence.failure
        self._before, self._frames, self._past, self._program = (
            analysis,
            analysis.evidence.failure.frames,
            past,
            program,
        )

    @cached_property
    def _after(self) -> Analysis:
        return self._before.for_version(self._program) if self._program.edited() else self._before

    def actions(self) -> list[Action]:
        """What the edit means for the variables of the calls on the traceback."""
        return live.actions_in_calls(self._before.flow, self._after.flow)

    def stops(self, index: int, position: tuple[int, int]) -> tuple[ResumePoint, ...]:
        """To a step, which is at `position` in the edited text."""
        steps, found = self._past.steps, []
        for level, frame in enumerate(self._frames[: steps[index].level + 1]):
            entered = [at for at, step in enumerate(steps[:index]) if step.is_open and step.level == level]
            laps = tuple(self._past.entries.laps_of(at) for at in entered if isinstance(steps[at].site.node, ast.For))
            document = self._program.latest(frame.site.document)
            if level < steps[index].level:
                call = self._call_at(level)
                found.append(
                    ResumePoint(
                        document, syntax.start(call.statement), laps, (Substitute(ast.unparse(call.node), "call"),)
                    )
                )
            else:
                found.append(
                    ResumePoint(document, position, laps, tuple(self._swaps() if index == len(steps) - 1 else ()))
                )
        return tuple(found)

    def relied_on(self) -> frozenset[str]:
        """The global variables that the cell's loops had set, or were reading from."""
        top = self._past.steps[self._past.plain].site.node
        iterators = frozenset(name for laps in self._frames[0].loops.values() for name in laps.iterators)
        return iterators | (syntax.stored_names(syntax.own_nodes([top])) if hasattr(top, "body") else set())

    def _call_at(self, level: int) -> Site:
        return self._program.counterpart(self._frames[level].site)

    def _swaps(self) -> Iterator[Substitute]:
        call = self._call_at(-1)
        if self._past.finishes_a_step:
            yield Substitute(ast.unparse(call.node), "call")
        for site, key in reversed(self._past.finished.items()):
            if key is None:
                yield Substitute(ast.unparse(self._program.counterpart(site).node), "receiver")
            elif call.call and (given := syntax.passed_as(call.call, key)):
                traced = self._after.flow.failing_operands.get(given)
                device = sole(one.device for one in placed(traced.value)) if traced else None
                yield Substitute(ast.unparse(given), "argument", key, device or self._before.machine.best)
