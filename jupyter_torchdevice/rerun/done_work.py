"""What a failed cell had done that a second run would do again."""

import ast
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call, Effect, Stretch
from ..flow.values import Array, Object, Slot, constant, leaves
from ..libraries import effects
from ..source import syntax
from ..source.site import Site
from .entry_points import EntryPoints, is_first_call
from .library_calls import SLOW_SECONDS, had_begun
from .progress import Progress, history, is_assigned, is_under, trail_of

_DRAWS = ("random", "loading")
_COMMAND = re.compile(r"\s*([\w, ]+=\s*)?(!|%(?!%))")


class Work(NamedTuple):
    """It is done twice by a re-run that starts between `since` and `until`. An earlier one makes its object anew."""

    sort: Literal["step", "half-step", "gradient", "item", "change", "unknown"]
    text: str
    step: int  # the index of the one that did it
    time: int = 0
    since: float = 0
    until: float = math.inf


class DoneWork:
    """What the steps on the way to a failure had done, and how far into them a re-run has to start."""

    def __init__(self, analysis: Analysis, stretch: Stretch) -> None:
        assert analysis.evidence.failure
        self._analysis, self._failure, self._flow = analysis, analysis.evidence.failure, analysis.flow
        self._cell, self.progress = stretch.site.document, Progress(analysis, stretch)
        self.steps, self.entries = self.progress.steps, EntryPoints(analysis, self.progress)
        attempts = (one.site.node for one in self.steps if one.is_open and isinstance(one.site.node, ast.Try))
        self._cleanup = set(syntax.own_nodes(line for one in attempts for line in one.finalbody))  # the error ran it
        self.calls = [one for one in self._flow.calls if self.start_of(0) < one.time < stretch.end]
        self._calls_at = {one.site: one for one in self.calls}
        self.effects = [one for one in self._flow.effects if self.start_of(0) < one.time < stretch.end]
        self._passes = {one.site for one in self.effects if one.sort == "loading"}
        self._passes |= {one.site for one in self.calls if one.behaviour == "forward"}
        *outer, deepest = self.entries.reachable
        # A run that starts inside an `if` goes the way that it went.
        choices = [*(one for one in outer if not _is_a_block(self.steps[one].site.node)), deepest]
        self.plain = choices[0]  # the last step that is in no loop or call
        can_replace = deepest == len(self.steps) - 1 and is_first_call(self._failure.frames[-1].site)
        self.finishes_a_step = can_replace and self._failure.optimizer_step == "finishable"
        parts, changing = self.entries.finished_parts(), [one for one in self.effects if one.sort not in _DRAWS]
        self.finished = {site: key for site, key in parts.items() if any(is_under(one, site) for one in changing)}
        self.work = [*self._effects(), *self._rebindings(), *self._tables(), *self._iterators(), *self._commands()]
        self.work += [*self._half_step(), *self._unread()]
        # The failed statement: the outermost one that is as harmless to start again as any inside it.
        self.last = min(choices, key=self._cost_of_starting_at)
        self.above = [one for one in self.calls if one.time <= self.start_of(self.last) and self.has_happened(one)]
        self.figures = self._figures()
        self.work += [*self._switches(), *self._plots()]

    def start_of(self, index: int, time: int = 0) -> int:
        return self.progress.start_of(index, time)

    def step_of(self, event: Call | Effect) -> int:
        """The index of the step that had done it, or -1. A module's top level does not count: it runs only once."""
        trail = trail_of(event)
        if trail[-1].document is not self._cell:
            return -1
        if self._cleanup and any(site.statement in self._cleanup for site in trail):
            return len(self.steps) - 1
        step = self.progress.step_at(event.time)
        return -1 if step is None else self._before_if_finished(step, trail)

    def _before_if_finished(self, step: int, trail: Iterable[Site]) -> int:
        """A run that starts at the failed statement leaves out its finished parts."""
        is_finished = step == len(self.steps) - 1 and any(one.covers(site) for site in trail for one in self.finished)
        return step - is_finished

    def has_happened(self, event: Call | Effect) -> bool:
        return self.step_of(event) >= 0

    def call_at(self, site: Site) -> Call | None:
        return self._calls_at.get(site)

    def repeated_from(self, index: int) -> list[Work]:
        later = (one for one in self.work if one.step >= index)
        return [one for one in later if one.since <= self.start_of(index, one.time) <= one.until]

    def _cost_of_starting_at(self, index: int) -> tuple[int, bool, bool]:
        sorts = _DRAWS if index > self.plain else ("random",)  # a loader may start again if nothing has been done
        draws = any(one.sort in sorts and self.step_of(one) >= index for one in self.effects)
        is_slow = self._failure.seconds > SLOW_SECONDS and any(one >= index for one in self.progress.lapped)
        return len(self.repeated_from(index)), draws, is_slow

    # ---- What the trace has noted

    def _effects(self) -> Iterator[Work]:
        failing = {self._failure.frames[step.level].site: index for index, step in enumerate(self.steps)}
        for effect in self.effects:
            call, step = self.call_at(effect.site), self.step_of(effect)
            if effect.site in failing:  # the error came out of it
                lapped = self.progress.lapped_around(failing[effect.site])
                is_begun = had_begun(self._failure, effect, call)
                step = failing[effect.site] if is_begun else -1 if lapped is None else lapped
            if step >= 0 and effect.sort not in _DRAWS and not (call and call.seeds):
                yield from self._work_of(effect, call, step)

    def _work_of(self, effect: Effect, call: Call | None, step: int) -> Iterator[Work]:
        site, time = effect.site, effect.time
        match effect.sort:
            case "step":
                yield Work("step", site.text, step, time)
            case "backward":
                yield from self._gradients(effect, step)
            case "outside" if effect.born:  # a file is emptied. Only what is above could have read the old one.
                yield Work("change", site.text, step, time, until=self.start_of(min(step, self.plain), time) - 1)
            case "change" if site.node is getattr(site.parent, "iter", None) or (call and call.name == "builtins.next"):
                source = call.arguments[0].site if call and call.last_name == "next" and call.arguments else site
                yield Work("item", (source or site).text, step, time, effect.born)
            case "change" if call and self._only_fills_a_set(call):
                pass
            case "change":
                text = site.text if call else _statement_text(site)
                yield Work("change", text, step, time, effect.born, effect.until)
            case "unknown" if (call and self._only_gives_an_argument(call)) or self._only_feeds_forward(effect):
                pass
            case _:
                yield Work("unknown" if effect.sort == "unknown" else "change", site.text, step, time)

    def _only_gives_an_argument(self, call: Call) -> bool:
        """As `f(transforms())` does: a function called for its value, and given nothing that it could change."""
        is_given_state = call.is_method or any(type(one) is Object for given in call.all for one in leaves(given.value))
        around = [frame.site for frame in self._failure.frames if frame.site.covers(call.site)]
        return not is_given_state and bool(around) and call.site not in around

    def _only_feeds_forward(self, effect: Effect) -> bool:
        """A loader and a forward pass may start again, also with a collator or a layer that cannot be read."""
        return not self._passes.isdisjoint(trail_of(effect))

    def _only_fills_a_set(self, call: Call) -> bool:
        """To add the same items again changes nothing, unless the failed code also asks what the set holds."""
        owner = syntax.receiver(call.site.node)
        seen = self._analysis.evidence.variables.get(getattr(owner, "id", ""))
        if not seen or seen.types != ("builtins.set",) or call.last_name not in ("add", "update"):
            return False
        code = [call.frame.function or call.site.statement, *(step.site.node for step in self.steps)]
        mentions = {node for part in code for node in ast.walk(part) if isinstance(node, ast.Name)}
        return all(node is owner or node.id != getattr(owner, "id", "") for node in mentions)

    def _gradients(self, backward: Effect, step: int) -> Iterator[Work]:
        """A backward pass may run again after its `zero_grad`, and after the forward pass whose graph it has used."""
        begun = self.start_of(self.plain)
        calls = [one for one in self.calls if one.time > begun]
        zeroings = [one for one in calls if one.last_name == "zero_grad"]
        if any(one.time > backward.time > begun and self.step_of(one) >= step for one in zeroings):
            return
        zeroed = max((one.time for one in zeroings if one.time < backward.time), default=0)
        lap = max((self.start_of(one + 1, backward.time) for one in self.progress.lapped if one < step), default=begun)
        computed = min((one.time for one in calls if one.behaviour == "forward" and one.time > lap), default=zeroed)
        yield Work("gradient", backward.site.text, step, backward.time, min(zeroed, computed))

    def _half_step(self) -> Iterator[Work]:
        """Only a run that starts at the optimizer's step can finish it."""
        if self._failure.optimizer_step:
            yield Work("half-step", self._failure.frames[-1].site.text, len(self.steps) - 1 - self.finishes_a_step)

    def _rebindings(self) -> Iterator[Work]:
        """`X = X / 255`: a variable was read, and then given another value."""
        callees = {one.frame for one in self.calls if one.frame.level and one.frame.function}
        for frame in (self._flow.globals, *callees.union(self._flow.failing_frames[1:])):
            for name, slot in history(frame):
                step = self.progress.step_at(slot.time)
                if step is None or not slot.site or not is_assigned(slot):
                    continue
                old, read_at = _replaced(slot)
                if frame is self._flow.globals and (old is None or old.time == 0):
                    read_at = self._first_read(name, step)  # no cell in sight has bound it, so no read was noted
                is_same = old and old.value is slot.value and type(slot.value) is Object
                if read_at >= self.start_of(0) and not is_same and not syntax.is_import(slot.site.node):
                    yield Work("change", _statement_text(slot.site), step, slot.time, old.time if old else 0, read_at)

    def _first_read(self, name: str, bound_in: int) -> int:
        step, node = self._first_mentions.get(name, (bound_in, None))
        is_read = node and (isinstance(node.ctx, ast.Load) or isinstance(self._cell.parent(node), ast.AugAssign))
        return self.start_of(bound_in) if is_read and step <= bound_in else -1

    @cached_property
    def _first_mentions(self) -> dict[str, tuple[int, ast.Name]]:
        """Of each name in the cell, with the index of its step."""
        first: dict[str, tuple[int, ast.Name]] = {}
        for index, step in enumerate(self.steps[: self.plain + 1]):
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
                yield self._change(call)
            elif constant(call.value(None, "inplace")) is True and type(table := call.value(0)) is Array:
                yield self._change(call, table.storage.born)

    def _change(self, call: Call, since: int = 0, until: float = math.inf) -> Work:
        return Work("change", call.site.text, self.step_of(call), call.time, since, until)

    def _switches(self) -> Iterator[Work]:
        """`model.eval()` may run twice, but what was computed above it would then come out differently."""
        times = [one.time for one in self._flow.operations]
        for call in self.above:
            is_switch = call.last_name == "zero_grad" or call.behaviour in ("set-mode", "cast-module")
            is_own_lap = call.last_name == "zero_grad" and self.step_of(call) > self.plain
            if is_switch and not is_own_lap and (before := bisect_left(times, call.time)):
                last = min(times[before - 1], self.start_of(self.step_of(call)) - 1)
                yield self._change(call, getattr(call.value(0), "born", 0), last)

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
            yield from (self._change(one, first.time) for one in rest)

    # ---- What it cannot see

    def _iterators(self) -> Iterator[Work]:
        """A live iterator is taken to be advanced by whatever mentions it."""
        for level, frame in enumerate(self._failure.frames):
            variables = self._analysis.evidence.variables | frame.variables
            names = {name for name, seen in variables.items() if seen.is_iterator}
            own = [index for index, step in enumerate(self.steps) if step.level == level and names]
            for index, site in ((at, one) for at in own for one in self._reads_of(at) if one.text in names):
                slot = self._flow.globals.find(site.text, self.start_of(index))
                born = self.start_of(own[0]) if site.text in frame.variables else slot.time if slot else math.inf
                yield Work("item", site.text, self._before_if_finished(index, [site]), since=born)

    def _reads_of(self, index: int) -> Iterator[Site]:
        """The variables that a step may have read, apart from the steps inside it."""
        site, level, is_open = self.steps[index]
        is_whole = not is_open or index in self.progress.lapped
        reached = syntax.end(site.node if is_whole else self._failure.frames[level].site.node)
        for node in syntax.own_nodes([site.node] if is_whole else _header_of(site.node)):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and syntax.start(node) < reached:
                yield site.at(node)

    def _commands(self) -> Iterator[Work]:
        """`!mv a b` and `%cd data`."""
        own = [step.site.node for step in self.steps if not step.level]
        firsts, last = [node.lineno for node in own], self._failure.frames[0].site.node.lineno
        for number, masked in enumerate(self._cell.masked.lines[:last], 1):
            line = self._cell.text[slice(*self._cell.line_span(number))]
            if _COMMAND.match(line) and masked.rstrip("\r\n") != line and number not in self._cell.masked.timed:
                yield Work("unknown", line.strip(), max(bisect_right(firsts, number) - 1, 0))

    def _unread(self) -> Iterator[Work]:
        """DoneWork the analysis's budget, nothing is proven."""
        if self._flow.cut_short and self.plain:
            yield Work("unknown", _statement_text(self.steps[self.plain - 1].site), self.plain - 1)
        if self._flow.cut_short and self._flow.arrival is None:
            yield Work("unknown", _statement_text(self.steps[self.plain].site), self.plain)


def _is_a_block(node: ast.AST) -> bool:
    return isinstance(node, ast.If | ast.With | ast.Try)


def _header_of(statement: ast.AST) -> list[ast.AST]:
    return [part for part in ast.iter_child_nodes(statement) if not isinstance(part, ast.stmt | ast.ExceptHandler)]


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


def _statement_text(site: Site) -> str:
    return site.document.text_of(site.statement).partition("\n")[0].rstrip(":")
