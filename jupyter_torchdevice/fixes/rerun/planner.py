"""Where a re-run starts, and what it will repeat. It goes back only over what is proven harmless."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call
from ...knowledge import effects
from ...model.diagnosis import Rerun
from ...model.finding import Remedy, listing
from ...model.program import Program, Revision
from ...source import changes, syntax
from ...source.document import Document
from ...source.site import Site
from .progress import trail_of
from .repeats import SLOW_SECONDS, Past, Work

_FURTHEST = 200  # statements above the failed one
_WRITING = re.compile(r"[wx][bt+]{0,2}")
_SENTENCES = {
    "step": "had already taken optimizer steps. The re-run repeats them, from the current weights.",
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


class Replay:
    def __init__(self, analysis: Analysis, past: Past) -> None:
        assert analysis.evidence.failure
        self._analysis, self._past, self._last = analysis, past, len(past.steps) - 1
        self._cell, self._is_slow = past.steps[0].site.document, analysis.evidence.failure.seconds > SLOW_SECONDS
        self._starts = list(self._harmless_starts())

    @classmethod
    def of(cls, analysis: Analysis) -> "Replay | None":
        """None if no cell was running, as in a widget's callback."""
        for top in analysis.clues.path[:1]:
            stretch = next((one for one in analysis.flow.stretches if one.site.covers(top)), None)
            if stretch and not top.document.function_of(top.node):
                return cls(analysis, Past(analysis, top, stretch))
        return None

    def prepared(self, remedy: Remedy) -> Remedy:
        """With the actions that take back what can be, of what the failed statement had done."""
        return replace(remedy, actions=[*self._past.taken_back.values(), *remedy.actions])

    def after(self, remedy: Remedy) -> Rerun:
        """An edit above the start takes effect only through the remedy's actions."""
        offsets, edited = self._follow_edits(remedy.program)
        needed = self._last if remedy.actions else min(edited, default=self._last)

        def drawbacks(start: _Start) -> tuple[int, ...]:
            undone = len(start.repeated) + len(start.reentered)
            distance = -start.index_ if start.is_costly else start.index_
            return start.index_ > needed, undone, start.loses_figure, start.is_costly, distance

        best = min(self._starts, key=drawbacks)
        position = _statement_from(remedy.program.latest(self._cell), offsets[best.index_]) if best.index_ else None
        return Rerun(position, self._warning(best))

    # ---- The choices

    def _harmless_starts(self) -> Iterator[_Start]:
        unavoidable = set(self._repeated_from(self._last))
        may_have_trained = any(one.sort in ("step", "gradient", "unknown") for one in unavoidable) or any(
            one.last_name in ("backward", "grad") and self._past.has_happened(one) and not one.is_failed
            for one in self._past.calls
        )
        weights = [self._past.step_at(one.time) for one in self._past.above if _makes_weights(one) and may_have_trained]
        first = max(max(weights, default=-1) + 1, self._last - _FURTHEST)
        figure = min((self._past.step_at(one.time) for one in self._past.figures[-1]), default=self._last)
        draws, seeds = self._draws(), self._seeds()
        for index in range(first, self._last + 1):
            if unavoidable.issuperset(repeated := self._repeated_from(index)):
                start = self._past.steps[index].start
                redraws = any(seeds.get(draw, 0) < start for draw in draws if draw[0] > start)
                is_costly = index < self._last and (self._is_slow or redraws)
                yield _Start(index, repeated, list(self._reentered(index)), index > figure, is_costly)

    def _repeated_from(self, index: int) -> list[Work]:
        start = self._past.steps[index].start
        return [one for one in self._past.work if one.step >= index and one.since <= start <= one.until]

    def _draws(self) -> list[tuple[int, str]]:
        """When random numbers were drawn above the failed statement, and from which package."""
        past = self._past
        noted = (one for one in past.effects if one.sort == "random" and past.step_at(one.time) < self._last)
        calls = [(one.time, past.call_at(one.site)) for one in noted if past.has_happened(one)]
        calls += [(one.time, one) for one in self._past.above if _may_draw(one)]
        return [(time, _package_of(call)) for time, call in calls if not (call and call.name in effects.SEEDS)]

    def _seeds(self) -> dict[tuple[int, str], int]:
        """For each draw, when its generator was last seeded."""
        seeds = [(one.time, effects.SEEDS[one.name]) for one in self._past.above if one.name in effects.SEEDS]
        return {
            (time, package): seeded
            for time, package in self._draws()
            for seeded, packages in seeds
            if seeded < time and package in packages
        }

    def _reentered(self, index: int) -> Iterator[Site]:
        """A file that was being written is appended to, and a switch such as `no_grad` has no state to lose."""
        past, failed = self._past, self._past.steps[-1].site
        for number, (site, _) in enumerate(past.steps[:index]):
            if not isinstance(site.node, ast.With) or not site.covers(failed):
                continue
            for context in (site.at(item.context_expr) for item in site.node.items):
                call = past.call_at(context)
                if call and call.behaviour == "open":
                    born = getattr(call.result, "born", 0)
                    was_read = any(one.since == born and number < one.step < index for one in past.work)
                    is_lost = was_read and not any(one.site == context for one in past.effects)
                else:
                    own = (one for one in past.effects if any(map(context.covers, trail_of(one))))
                    is_lost = any(one.sort in ("outside", "unknown") for one in own)
                if is_lost:
                    yield context

    # ---- What is said

    def _warning(self, start: _Start) -> str:
        sentences: list[str] = []
        subject = f"The statement at line {self._past.steps[-1].site.node.lineno}"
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
        offsets, edited = [_offset_of(step.site) for step in self._past.steps], set[int]()
        for revision in _revisions(program, self._cell):
            edited |= {max(bisect_right(offsets, change.start) - 1, 0) for change in revision.changes}
            offsets = [changes.shifted(offset, revision.changes) for offset in offsets]
        # A live function is patched, wherever it is.
        nodes = [step.site.node for step in self._past.steps]
        return offsets, {index for index in edited if not isinstance(nodes[index], syntax.Function | ast.ClassDef)}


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


def _revisions(program: Program, document: Document) -> Iterator[Revision]:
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
    statements = (node for node in syntax.own_nodes(below) if isinstance(node, ast.stmt))
    first = next((one for one in statements if cell.span(one)[0] >= offset), None)
    return (syntax.first_line(first), first.col_offset) if first else syntax.end(cell.statements[-1])
