"""Where a re-run starts, and what it will repeat. It goes back only over what is proven harmless."""

import ast
import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call
from ..libraries import effects
from ..model.actions import Action, ClearGradients, MakeLeaf, MoveTo, Renumber
from ..model.diagnosis import Fix, Rerun
from ..model.program import Edit, Program
from ..model.wording import listing
from ..placement import live
from ..source import changes, syntax
from ..source.document import Document
from ..source.site import Site
from .done_work import DoneWork, Work
from .library_calls import SLOW_SECONDS, gradients_to_clear
from .progress import Step, is_under
from .route import Route

_FURTHEST = 200  # statements above the failed one
_WRITING = re.compile(r"[wx][bt+]{0,2}")
_SENTENCES = {
    "step": "had already taken optimizer steps. The re-run repeats them, from the current weights.",
    "half-step": "had made a part of the update in {}. The re-run makes that part again.",
    "gradient": "had already run {}. The re-run adds to the gradients that it left.",
    "item": "had already taken items from {}. The re-run goes on without them.",
    "change": "had already run {}, and the re-run does so again.",
    "unknown": "had already called {}. Whatever that does, the re-run does again.",
}


class _Start(NamedTuple):
    """A step from which it is harmless to run again."""

    index_: int
    repeated: list[Work]  # what the failed statement had done, and this start does not undo
    reentered: list[Site]  # the contexts that it cannot take up where they were left
    loses_figure: bool
    is_costly: bool  # it takes long, or draws other random numbers


class RerunPlanner:
    def __init__(self, analysis: Analysis, past: DoneWork) -> None:
        assert analysis.evidence.failure
        self._analysis, self._failure, self._past, self._last = analysis, analysis.evidence.failure, past, past.last
        self._steps = past.steps[: past.last + 1]
        self._starts = list(self._harmless_starts())

    @classmethod
    def of(cls, analysis: Analysis) -> "RerunPlanner | None":
        """None if no cell was running, as in a widget's callback."""
        for top in analysis.observations.path[:1]:
            stretch = next((one for one in analysis.flow.stretches if one.site.covers(top)), None)
            if stretch and not top.document.function_of(top.node):
                return cls(analysis, DoneWork(analysis, stretch))
        return None

    def after(self, fix: Fix) -> tuple[Rerun, list[Action]]:
        """Where to start, and the fix's actions with those for the variables of the calls that go on."""
        offsets, edited = self._follow_edits(fix.program)
        way = Route(self._analysis, self._past, fix.program)
        own = way.actions() if self._steps[-1].level else []
        # An edit above the start takes effect only through actions.
        needed = self._last if fix.actions or own else min(edited, default=self._last)
        needed = min(needed, self._first_forward()) if any(map(self._moves_weights, fix.actions)) else needed

        def drawbacks(start: _Start) -> tuple[int, ...]:
            undone = len(start.repeated) + len(start.reentered)
            distance = -start.index_ if start.is_costly else start.index_
            return undone, start.index_ > needed, start.loses_figure, start.is_costly, distance

        # With batches of another size, the laps that are left and the counts that follow from it are not the same.
        furthest = self._past.plain if any(isinstance(one, Renumber) for one in fix.actions) else self._last
        best = min([one for one in self._starts if one.index_ <= furthest] or [self._start_at(furthest)], key=drawbacks)
        site, level, _ = self._steps[best.index_]
        stops = way.stops(best.index_, _statement_from(fix.program.latest(site.document), offsets[best.index_]))
        if best.index_ > self._past.plain or stops[0].swaps:
            rerun = Rerun(stops[0].position, self._warning(best), stops, way.relied_on())
        else:
            rerun = Rerun(stops[0].position if best.index_ else None, self._warning(best))
        actions = live.joined([self._adapted(one, best) for one in fix.actions], own, level)
        return rerun, [*actions, *([ClearGradients(path)] if (path := gradients_to_clear(self._failure)) else ())]

    def _adapted(self, action: Action, start: _Start) -> Action:
        backwards = (self._past.step_of(one) for one in self._past.effects if one.sort == "backward")
        if isinstance(action, MakeLeaf) and any(step >= start.index_ for step in backwards):
            return MakeLeaf(action.path, takes_gradient=False)
        return action

    def _moves_weights(self, action: Action) -> bool:
        variables = self._analysis.evidence.variables
        roots = [variables.get(str(path[0])) for path in action.paths] if isinstance(action, MoveTo) else []
        return any(one and (one.sort == "module" or (one.requires_grad and one.is_leaf)) for one in roots)

    def _first_forward(self) -> int:
        """A graph that leads to the weights where they were is of no use once they have moved."""
        steps = (self._past.step_of(one) for one in self._past.above if one.behaviour == "forward")
        loops = [index for index, step in enumerate(self._steps[:-1]) if step.is_open and _is_a_loop(step)]
        return min((step for step in steps if step > max(loops, default=self._past.plain)), default=self._last)

    # ---- The choices

    def _harmless_starts(self) -> Iterator[_Start]:
        past = self._past
        unavoidable = set(past.repeated_from(self._last))
        trains = (one for one in past.repeated_from(past.plain) if one.sort in ("step", "gradient", "unknown"))
        may_have_trained = any(trains) or any(
            one.last_name in ("backward", "grad") and past.has_happened(one) and not one.is_failed for one in past.calls
        )
        weights = [past.step_of(one) for one in past.above if _makes_weights(one) and may_have_trained]
        first = max(max(weights, default=-1) + 1, self._last - _FURTHEST)
        starts = map(self._start_at, range(min(first, self._last), self._last + 1))
        return (one for one in starts if unavoidable.issuperset(one.repeated))

    def _start_at(self, index: int) -> _Start:
        past = self._past
        figure = min(map(past.step_of, past.figures[-1]), default=self._last)
        redraws = any(seeded < past.start_of(index) < time for time, seeded in self._draws)
        is_costly = index < self._last and (self._failure.seconds > SLOW_SECONDS or redraws or index > past.plain)
        return _Start(index, past.repeated_from(index), list(self._reentered(index)), index > figure, is_costly)

    @cached_property
    def _draws(self) -> list[tuple[int, int]]:
        """When random numbers were drawn above the failed statement, and when their generator was last seeded."""
        past = self._past
        noted = (one for one in past.effects if one.sort == "random" and 0 <= past.step_of(one) < self._last)
        calls = [(one.time, past.call_at(one.site)) for one in noted]
        calls += [(one.time, one) for one in past.above if _may_draw(one)]
        seeds = [(one.time, one.seeds) for one in past.above if one.seeds]
        return [
            (time, max((at for at, packages in seeds if at < time and _package_of(call) in packages), default=0))
            for time, call in calls
            if not (call and call.seeds)
        ]

    def _reentered(self, index: int) -> Iterator[Site]:
        """A file that was being written is appended to, and a switch such as `no_grad` has no state to lose."""
        past = self._past
        for number, (site, _, is_open) in enumerate(self._steps[:index]):
            if not isinstance(site.node, ast.With) or not is_open:
                continue
            for context in (site.at(item.context_expr) for item in site.node.items):
                call = past.call_at(context)
                if call and call.behaviour == "open":
                    born = getattr(call.result, "born", 0)
                    was_read = any(one.since == born and number < one.step < index for one in past.work)
                    is_lost = was_read or index > past.plain
                    is_lost &= not any(one.site == context for one in past.effects)
                else:
                    own = (one for one in past.effects if is_under(one, context))
                    inside = range(number + 1, index)
                    has_worked = any(not self._steps[one].is_open or one in past.progress.lapped for one in inside)
                    is_lost = has_worked and any(one.sort in ("outside", "unknown") for one in own)
                if is_lost:
                    yield context

    # ---- What is said

    def _warning(self, start: _Start) -> str:
        sentences: list[str] = []
        subject = f"The statement at line {self._steps[max(start.index_, self._past.plain)].site.node.lineno}"
        has_stepped = any(one.sort == "step" for one in start.repeated)
        for sort, sentence in _SENTENCES.items():
            texts = [one.text for one in start.repeated if one.sort == sort]
            if texts and not (has_stepped and sort == "gradient"):
                sentences.append(f"{'It' if sentences else subject} {sentence.format(_quoted(texts))}")
        if start.reentered:
            sentences.append(f"The re-run starts {_quoted([one.text for one in start.reentered])} afresh.")
        return " ".join(sentences)

    # ---- The edited cell

    def _follow_edits(self, program: Program) -> tuple[list[int], set[int]]:
        """Where each step begins in the edited text, with any lines put before it; and which steps have changed."""
        offsets, edited = list[int](), set[int]()
        for _, steps in groupby(self._steps, lambda step: step.level):
            sites = [step.site for step in steps]
            own, function = [*map(_offset_of, sites)], sites[0].document.function_of(sites[0].node)
            span = sites[0].document.span(function) if function else (0, math.inf)
            for revision in _revisions(program, sites[0].document):
                inside = (change for change in revision.changes if span[0] <= change.start <= span[1])
                edited |= {len(offsets) + max(bisect_right(own, change.start) - 1, 0) for change in inside}
                own = [changes.shifted(offset, revision.changes) for offset in own]
            offsets += own
        # A live function is patched, wherever it is.
        nodes = [step.site.node for step in self._steps]
        return offsets, {index for index in edited if not isinstance(nodes[index], syntax.Function | ast.ClassDef)}


def _is_a_loop(step: Step) -> bool:
    return isinstance(step.site.node, ast.For | ast.While)


def writing_mode(call: ast.Call) -> ast.expr | None:
    """The argument that may tell a call such as `open` to empty its file."""
    given = [*call.args[:2], *filter(None, [syntax.keyword(call, "mode")])]
    texts = (one for one in given if isinstance(one, ast.Constant) and _WRITING.fullmatch(str(one.value)))
    if isinstance(call.func, ast.Name) and call.func.id == "open":
        return syntax.argument(call, 1, "mode")
    return next(texts, None)


def _may_draw(call: Call) -> bool:
    return call.behaviour in effects.DRAWS or call.name in effects.GENERATOR_METHODS


def _makes_weights(call: Call) -> bool:
    return call.behaviour in effects.MAKES_WEIGHTS or getattr(call.result, "is_leaf", False)


def _package_of(call: Call | None) -> str:
    package = call.name.partition(".")[0] if call else ""
    return "numpy" if package == "sklearn" else package if package in ("numpy", "random", "<array>") else "torch"


def _quoted(texts: list[str]) -> str:
    return listing((f"`{text if len(text) <= 46 else text[:45] + '…'}`" for text in texts), 3)


def _revisions(program: Program, document: Document) -> Iterator[Edit]:
    while revision := program.revisions.get(document):
        yield revision
        document = revision.after


def _offset_of(statement: Site) -> int:
    """The start of its line, if it is the first thing there."""
    cell, node = statement
    line_start, start = cell.line_span(syntax.first_line(node))[0], cell.span(node)[0]
    shares_line = cell.masked.lines[node.lineno - 1].encode()[: node.col_offset].strip()
    return start if shares_line else line_start


def _statement_from(cell: Document, offset: int) -> tuple[int, int]:
    below = (one for one in cell.statements if cell.span(one)[1] > offset)
    statements = (node for top in islice(below, 2) for node in ast.walk(top) if isinstance(node, ast.stmt))
    first = min((one for one in statements if cell.span(one)[0] >= offset), key=syntax.start, default=None)
    return (syntax.first_line(first), first.col_offset) if first else syntax.end(cell.statements[-1])
