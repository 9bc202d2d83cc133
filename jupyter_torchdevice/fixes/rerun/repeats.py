"""What a failed cell had done that a second run would do again."""

import ast
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call, Effect, Stretch
from ...flow.values import Array, Object, Slot, constant
from ...knowledge import effects
from ...model.actions import TakeBack
from ...source import syntax
from ...source.site import Site
from . import take_back
from .progress import Progress, history, is_assigned, trail_of

_COMMAND = re.compile(r"\s*([\w, ]+=\s*)?(!|%(?!%))")
_TRAINABLE = ("module", "optimizer", *effects.STEP_COUNTS)
SLOW_SECONDS = 5.0


class Step(NamedTuple):
    """A statement that a re-run could start at."""

    site: Site
    start: int


class Work(NamedTuple):
    """It is done twice by a re-run that starts between `since` and `until`. An earlier one makes its object anew."""

    sort: Literal["step", "gradient", "item", "change", "unknown"]
    text: str
    step: int  # the index of the one that did it
    since: int = 0
    until: float = math.inf
    statement: ast.stmt | None = None  # the one that made a change


class Past:
    """The statements that lead to the failure, through any `if`, `with` or `try`. The last is the one that failed."""

    def __init__(self, analysis: Analysis, top: Site, stretch: Stretch) -> None:
        self._analysis, self._flow, self._cell = analysis, analysis.flow, top.document
        self.progress = Progress(analysis, stretch)
        starts = {one.site.node: one.start for one in self._flow.stretches if one.site.document is self._cell}
        way = _way_to(top)
        nested = [one for one in way if one not in starts]
        starts.update(zip(nested, self.progress.starts_of(nested), strict=True))
        self.steps = [Step(top.at(one), starts[one]) for one in way]
        self._starts, self._horizon = [step.start for step in self.steps], self.progress.horizon
        around = (one for one in self._cell.lineage(top.node) if isinstance(one, ast.Try))
        self._cleanup = set(syntax.own_nodes(line for one in around for line in one.finalbody))  # the error ran it
        self.calls = [one for one in self._flow.calls if self._starts[0] < one.time < stretch.end]
        self._calls_at = {one.site: one for one in self.calls}
        self.effects = [one for one in self._flow.effects if self._starts[0] < one.time < stretch.end]
        self.above = [one for one in self.calls if one.time <= self._starts[-1] and self.has_happened(one)]
        self.figures = self._figures()
        reversible = dict(take_back.reversible(analysis.evidence, self.steps[-1].site.statement))
        self.taken_back = self._scalings({site: one for site, one in reversible.items() if one.how == "scale"})
        self.work = [*self._effects(), *self._rebindings(), *self._tables(), *self._switches(), *self._plots()]
        self.work += [*self._iterators(), *self._commands(), *self._unread()]
        self._take_back_tallies({site.statement: (site, one) for site, one in reversible.items() if one.how != "scale"})

    def step_at(self, time: int) -> int:
        return bisect_left(self._starts, time) - 1

    def has_happened(self, event: Call | Effect) -> bool:
        """The top level of a module does not count, since a second import does not run it."""
        root = trail_of(event)[-1]
        return root.document is self._cell and (event.time <= self._horizon or root.statement in self._cleanup)

    def call_at(self, site: Site) -> Call | None:
        return self._calls_at.get(site)

    # ---- What the trace has noted

    def _effects(self) -> Iterator[Work]:
        failing = set(self._analysis.clues.path)
        for effect in self.effects:
            call, step = self.call_at(effect.site), self.step_at(effect.time)
            is_lapped = self.progress.lapped and any(map(self.progress.lapped.covers, trail_of(effect)))
            is_midway = effect.site in failing and not is_lapped and step == len(self.steps) - 1
            is_done = self._had_begun(effect, call) if is_midway else self.has_happened(effect)
            is_done &= bool(is_lapped) or effect.site not in self.taken_back
            if is_done and effect.sort != "random" and not (call and call.name in effects.SEEDS):
                yield from self._work_of(effect, call, step)

    def _scalings(self, found: dict[Site, TakeBack]) -> dict[Site, TakeBack]:
        """Dividing restores a tensor only if nothing else has been done to it in this lap."""
        now = self._flow.arrival or 0
        until = min((one.time for one in self._flow.operations if one.is_failed and one.time > now), default=now)
        writes = [one for one in self.effects if one.sort == "change" and self._starts[-1] < one.time < until]
        spoilt = {one.born for one in writes if one.site not in found}
        return {one.site: found[one.site] for one in writes if one.born not in spoilt}

    def _take_back_tallies(self, found: dict[ast.stmt, tuple[Site, TakeBack]]) -> None:
        """Only if they are all that the failed statement had done, and once each: a tally of real work should stand."""
        own = [one for one in self.work if one.step == len(self.steps) - 1 and one.since <= self._starts[-1]]
        tallies = {one.statement: found[one.statement] for one in own if one.statement in found}
        if len(tallies) == len(own) and not self.progress.lapped:
            self.taken_back.update(tallies.values())
            self.work = [one for one in self.work if one not in own]

    def _work_of(self, effect: Effect, call: Call | None, step: int) -> Iterator[Work]:
        site = effect.site
        match effect.sort:
            case "step":
                yield Work("step", site.text, step)
            case "backward":
                if step < len(self.steps) - 1 or not self._is_cleared(effect):
                    yield Work("gradient", site.text, step)
            case "outside" if effect.born:  # a file is emptied. Only what is above could have read the old one.
                yield Work("change", site.text, step, until=self._starts[step] - 1)
            case "change" if site.node is getattr(site.parent, "iter", None) or (call and call.name == "builtins.next"):
                source = call.arguments[0].site if call and call.last_name == "next" and call.arguments else site
                yield Work("item", (source or site).text, step, effect.born)
            case "change":
                text = site.text if call else _statement_text(site)
                yield Work("change", text, step, effect.born, statement=site.statement)
            case _:
                yield Work("unknown" if effect.sort == "unknown" else "change", site.text, step)

    def _is_cleared(self, backward: Effect) -> bool:
        """Whether its gradients are gone before the re-run's first backward pass adds to them."""
        zeroings = [one for one in self.calls if one.last_name == "zero_grad" and one.time > self._starts[-1]]
        return any(one.time < backward.time or self.has_happened(one) for one in zeroings)

    def _had_begun(self, effect: Effect, call: Call | None) -> bool:
        """For a library's call that the error came out of."""
        failure = self._analysis.evidence.failure
        assert failure
        objects = [one.value for one in call.all if type(one.value) is Object] if call else []
        if effect.sort == "step":
            return any(one.role in effects.STEP_COUNTS and _steps_taken(one) != 0 for one in objects[:1])
        is_likely = failure.seconds > SLOW_SECONDS or any(one.role == "optimizer" for one in objects)
        is_deep = any(not frame.is_in("torch") for frame in failure.beneath) or effect.site != failure.site
        is_given_weights = any(one.role in _TRAINABLE for one in objects[bool(call and call.is_method) :])
        return effect.sort == "unknown" and (is_likely or (is_deep and is_given_weights))

    def _rebindings(self) -> Iterator[Work]:
        """`X = X / 255`: a variable was read, and then given another value."""
        for name, slot in history(self._flow.globals):
            if not (self._starts[0] < slot.time <= self._horizon and is_assigned(slot) and slot.site):
                continue
            old, read_at = _replaced(slot)
            step = self.step_at(slot.time)
            if old is None or old.time == 0:  # no cell in sight has bound it, so the trace has not noted the reads
                read_at = self._first_read(name, step)
            is_same = old and old.value is slot.value and type(slot.value) is Object
            if read_at >= self._starts[0] and not is_same and not syntax.is_import(slot.site.node):
                text = _statement_text(slot.site)
                yield Work("change", text, step, old.time if old else 0, read_at, slot.site.statement)

    def _first_read(self, name: str, bound_in: int) -> int:
        step, node = self._first_mentions.get(name, (bound_in, None))
        is_read = node and (isinstance(node.ctx, ast.Load) or isinstance(self._cell.parent(node), ast.AugAssign))
        return self._starts[bound_in] if is_read and step <= bound_in else -1

    @cached_property
    def _first_mentions(self) -> dict[str, tuple[int, ast.Name]]:
        """Of each name, with the index of its step."""
        first: dict[str, tuple[int, ast.Name]] = {}
        for index, step in enumerate(self.steps):
            for node in _in_running_order(step.site.node):
                if isinstance(node, ast.Name):
                    first.setdefault(node.id, (index, node))
        return first

    # ---- What a call does besides

    def _tables(self) -> Iterator[Work]:
        for call in filter(self.has_happened, self.calls):
            if call.is_failed or call.behaviour != "host":
                continue
            if call.last_name in effects.SAVES:
                yield Work("change", call.site.text, self.step_at(call.time))
            elif constant(call.value(None, "inplace")) is True and type(table := call.value(0)) is Array:
                yield Work("change", call.site.text, self.step_at(call.time), table.storage.born)

    def _switches(self) -> Iterator[Work]:
        """`model.eval()` may run twice, but what was computed above it would then come out differently."""
        times = [one.time for one in self._flow.operations]
        for call in self.above:
            is_switch = call.last_name == "zero_grad" or call.behaviour in ("set-mode", "cast-module")
            if is_switch and (before := bisect_left(times, call.time)):
                born = getattr(call.value(0), "born", 0)
                last = min(times[before - 1], self._starts[self.step_at(call.time)] - 1)
                yield Work("change", call.site.text, self.step_at(call.time), born, last)

    def _figures(self) -> list[list[Call]]:
        """The calls that drew each, above the failed statement. The last was still open, and may have none."""
        figures: list[list[Call]] = [[]]
        for call in (one for one in self.above if one.behaviour == "plot"):
            figures[-1].append(call)
            figures += [[]] if call.last_name in ("show", "close") else []
        return figures

    def _plots(self) -> Iterator[Work]:
        """A notebook closes its figures when a cell ends, so one is drawn again from its start or not at all."""
        for first, *rest in filter(None, self.figures):
            yield from (Work("change", one.site.text, self.step_at(one.time), first.time) for one in rest)

    # ---- What it cannot see

    def _iterators(self) -> Iterator[Work]:
        """A live iterator is taken to be advanced by whatever mentions it."""
        variables = self._analysis.evidence.variables
        names = {name for name, seen in variables.items() if any(map(effects.ITERATOR.fullmatch, seen.types[:1]))}
        top, lapped = self._analysis.clues.path[0], self.progress.lapped
        reached = syntax.end((lapped if lapped and lapped.covers(top) else top).node)
        for index, (site, start) in enumerate(self.steps if names else ()):
            is_entered = site.covers(top) and index < len(self.steps) - 1
            for node in () if is_entered else syntax.own_nodes([site.node]):
                is_read = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and syntax.start(node) < reached
                name = getattr(node, "id", "")
                if is_read and name in names and (slot := self._flow.globals.find(name, start)):
                    yield Work("item", name, index, slot.time)

    def _commands(self) -> Iterator[Work]:
        """`!mv a b` and `%cd data`."""
        firsts, last = [step.site.node.lineno for step in self.steps], self._analysis.clues.path[0].node.lineno
        for number, masked in enumerate(self._cell.masked.lines[:last], 1):
            line = self._cell.text[slice(*self._cell.line_span(number))]
            if _COMMAND.match(line) and masked.rstrip("\r\n") != line and number not in self._cell.masked.timed:
                yield Work("unknown", line.strip(), max(bisect_right(firsts, number) - 1, 0))

    def _unread(self) -> Iterator[Work]:
        """Past the analysis's budget, nothing is proven."""
        last = len(self.steps) - 1
        if self._flow.cut_short and last:
            yield Work("unknown", _statement_text(self.steps[-2].site), last - 1)
        if self._flow.cut_short and self._flow.arrival is None:
            yield Work("unknown", _statement_text(self.steps[-1].site), last)


def _way_to(site: Site) -> list[ast.stmt]:
    document, way = site.document, list[ast.stmt]()
    for statement in reversed([part for part in document.lineage(site.node) if isinstance(part, ast.stmt)]):
        can_enter = not way or isinstance(way[-1], ast.If | ast.With)
        if not can_enter and not (isinstance(way[-1], ast.Try) and statement in way[-1].body):
            break
        way += [*document.statements_before(statement), statement]
    return way


def _replaced(slot: Slot) -> tuple[Slot | None, int]:
    """The assignment before this one, and when its value was last read."""
    old, read_at = slot.previous, -1
    while old:
        read_at = max(read_at, old.read_at)
        if is_assigned(old) or not old.previous:
            break
        old = old.previous
    return old, read_at


def _in_running_order(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, syntax.Function | syntax.Comprehension | ast.ClassDef):
        parts = list(ast.iter_child_nodes(node))
        for part in reversed(parts) if isinstance(node, ast.Assign | ast.NamedExpr) else parts:
            yield from _in_running_order(part)


def _steps_taken(trainer: Object) -> object:
    seen = trainer.observed
    for name in effects.STEP_COUNTS[trainer.role]:
        seen = seen and seen.members.get(name)
    return seen and seen.value


def _statement_text(site: Site) -> str:
    return site.document.text_of(site.statement).partition("\n")[0].rstrip(":")
