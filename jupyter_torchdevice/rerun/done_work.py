"""Lists what a failed cell had done that a second run would do again."""

import ast
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call, Effect, Interval
from ..flow.values import Array, Object, Slot, constant, is_module
from ..libraries import effects
from ..source import syntax
from ..source.site import Site
from .entry_points import EntryPoints, is_first_call
from .forward_passes import ForwardPass, HasStatistics, forward_passes
from .library_calls import SLOW_SECONDS, had_begun
from .progress import Block, Progress, is_under, slots_of, trail_of

_DRAWS = ("random", "loading")
_COMMAND = re.compile(r"\s*([\w, ]+=\s*)?(!|%(?!%))")


class Work(NamedTuple):
    """Something that the cell had done, which a re-run does twice if it starts at or before its statement.

    That holds only for a start between the times `since` and `until`: an earlier one makes the changed object anew.
    """

    sort: Literal["step", "half-step", "gradient", "statistics", "item", "change", "unknown"]
    text: str
    statement: int  # the index of the one that did it
    time: int = 0
    since: float = 0
    until: float = math.inf


class DoneWork:
    """What the reached statements had done, and how far into them a re-run has to start so as not to repeat it."""

    def __init__(self, analysis: Analysis, interval: Interval, has_statistics: HasStatistics) -> None:
        assert analysis.evidence.failure
        self._analysis, self._failure, self._flow = analysis, analysis.evidence.failure, analysis.flow
        self._cell, self.progress = interval.site.document, Progress(analysis, interval)
        self.statements, self.entry_points = self.progress.statements, EntryPoints(analysis, self.progress)
        self.start_of, self._innermost = self.progress.start_of, len(self.statements) - 1

        during = range(self.start_of(0) + 1, interval.end)
        self.calls = [call for call in self._flow.calls if call.time in during]
        self.effects = [effect for effect in self._flow.effects if effect.time in during]
        self.call_at = {call.site: call for call in self.calls if not call.is_from_stub}.get

        # A run that starts inside an `if` goes the way that it went.
        *outer, deepest = self.entry_points.reachable
        choices = [*(index for index in outer if not isinstance(self.statements[index].site.node, Block)), deepest]
        self.outermost = choices[0]  # the last statement that is in no loop or call
        can_replace = deepest == self._innermost and is_first_call(self._failure.frames[-1].site)
        self.finishes_a_step = can_replace and self._failure.optimizer_step == "finishable"
        self.reused = self._parts_to_reuse()
        self.passes = list(forward_passes(analysis, [*filter(self.has_happened, self.calls)], has_statistics))
        self.work = [*self._effects(), *self._rebindings(), *self._tables(), *self._iterators(), *self._commands()]
        self.work += [*self._half_step(), *self._statistics(), *self._unread()]

        # The failed statement: the outermost one that is as harmless to start again as any inside it.
        self.failed = min(choices, key=self._cost_of_starting_at)
        earlier = (call for call in self.calls if call.time <= self.start_of(self.failed))
        self.above = list(filter(self.has_happened, earlier))
        self.figures = self._figures()
        self.work += [*self._switches(), *self._plots()]

    def index_of(self, event: Call | Effect) -> int:
        """The statement that had made a call or had an effect, or -1.

        The top level of an imported module does not count, since it runs only once.
        """
        trail = trail_of(event)
        if trail[-1].document is not self._cell:
            return -1
        if self._cleanup and any(site.statement in self._cleanup for site in trail):
            return self._innermost
        index = self.progress.index_at(event.time)
        return -1 if index is None else self._before_if_reused(index, trail)

    def has_happened(self, event: Call | Effect) -> bool:
        return self.index_of(event) >= 0

    def repeated_from(self, index: int) -> list[Work]:
        """The work that a run would do twice, if it started at this statement."""
        later = (work for work in self.work if work.statement >= index)
        return [work for work in later if work.since <= self.start_of(index, work.time) <= work.until]

    def passes_from(self, index: int) -> list[ForwardPass]:
        """The forward passes that a run would make again on the same module, if it started at this statement."""
        later = (forward for forward in self.passes if self._index_of_pass(forward) >= index)
        return [forward for forward in later if forward.module.created_at <= self.start_of(index, forward.call.time)]

    def _cost_of_starting_at(self, index: int) -> tuple[int, bool, bool, int]:
        """A key that sorts statements by how much a run from there would repeat, least first."""
        sorts = _DRAWS if index > self.outermost else ("random",)  # a loader may start again if nothing has been done
        draws = any(effect.sort in sorts and self.index_of(effect) >= index for effect in self.effects)
        is_slow = self._failure.seconds > SLOW_SECONDS and any(loop >= index for loop in self.progress.iterated)
        # Running statistics have seen the batch in hand, so it is better to go on with that one.
        return len(self.repeated_from(index)), draws, is_slow, -index if self.passes_from(self.outermost) else 0

    @cached_property
    def _cleanup(self) -> set[ast.AST]:
        """The nodes of the `finally` blocks that the error has run on its way out."""
        attempts = (site.node for site, _, is_open in self.statements if is_open and isinstance(site.node, ast.Try))
        return set(syntax.own_nodes(line for attempt in attempts for line in attempt.finalbody))

    def _parts_to_reuse(self) -> dict[Site, int | str | None]:
        """The finished parts of the failing call that had an effect. Their values stand in for them."""
        changes = [effect for effect in self.effects if effect.sort not in _DRAWS]
        parts = self.entry_points.finished_parts()
        return {site: key for site, key in parts.items() if any(is_under(effect, site) for effect in changes)}

    def _before_if_reused(self, index: int, trail: Iterable[Site]) -> int:
        """The statement that an event counts under: the one before the innermost, if it is in a reused part."""
        is_reused = index == self._innermost and any(part.covers(site) for site in trail for part in self.reused)
        return index - is_reused

    # ---- The effects that the trace has noted

    def _effects(self) -> Iterator[Work]:
        failing = {self._failure.frames[level].site: index for index, (_, level, _) in enumerate(self.statements)}
        for effect in self.effects:
            call, index = self.call_at(effect.site), self.index_of(effect)
            if effect.site in failing:  # the error came out of it
                loop = self.progress.iterated_around(failing[effect.site])
                index = failing[effect.site] if had_begun(self._failure, effect, call) else -1 if loop is None else loop
            if index >= 0 and effect.sort not in _DRAWS and not (call and call.seeds):
                yield from self._work_of(effect, call, index)

    def _work_of(self, effect: Effect, call: Call | None, index: int) -> Iterator[Work]:
        site, time = effect.site, effect.time
        match effect.sort:
            case "step":
                yield Work("step", site.text, index, time)
            case "backward":
                yield from self._gradients(effect, index)
            case "outside" if effect.created_at:  # a file is emptied. Only what is above could have read the old one.
                yield Work("change", site.text, index, time, until=self.start_of(min(index, self.outermost), time) - 1)
            case "change" if site.node is getattr(site.parent, "iter", None) or (call and call.name == "builtins.next"):
                source = call.arguments[0].site if call and call.last_name == "next" and call.arguments else site
                yield Work("item", (source or site).text, index, time, effect.created_at)
            case "change" if call and self._only_fills_a_set(call):
                pass
            case "change":
                text = site.text if call else _first_line_of(site)
                yield Work("change", text, index, time, effect.created_at, effect.until)
            case "unknown" if not self._may_start_again.isdisjoint(trail_of(effect)):
                pass
            case _:
                yield Work("unknown" if effect.sort == "unknown" else "change", site.text, index, time)

    @cached_property
    def _may_start_again(self) -> set[Site]:
        """The loaders and forward passes, which are harmless to repeat even if a collator or a layer is unread."""
        loaders = {effect.site for effect in self.effects if effect.sort == "loading"}
        return loaders | {call.site for call in self.calls if call.behaviour == "forward"}

    def _only_fills_a_set(self, call: Call) -> bool:
        """Whether a call adds to a set that the failed code never reads. To add the same again changes nothing."""
        owner = syntax.receiver(call.site.node)
        seen = self._analysis.evidence.variables.get(getattr(owner, "id", ""))
        if not seen or seen.types != ("builtins.set",) or call.last_name not in ("add", "update"):
            return False
        code = [call.frame.function or call.site.statement, *(site.node for site, _, _ in self.statements)]
        mentions = {node for part in code for node in ast.walk(part) if isinstance(node, ast.Name)}
        return all(node is owner or node.id != getattr(owner, "id", "") for node in mentions)

    def _gradients(self, backward: Effect, index: int) -> Iterator[Work]:
        """The gradients that a backward pass has left, unless they were cleared since.

        The pass may run again after its `zero_grad`, and after the forward pass whose graph it has used up.
        """
        begun = self.start_of(self.outermost)
        calls = [call for call in self.calls if call.time > begun]
        zeroings = [call for call in calls if call.last_name == "zero_grad"]
        if any(call.time > backward.time > begun and self.index_of(call) >= index for call in zeroings):
            return
        zeroed = max((call.time for call in zeroings if call.time < backward.time), default=0)
        loops = (loop for loop in self.progress.iterated if loop < index)
        iteration = max((self.start_of(loop + 1, backward.time) for loop in loops), default=begun)
        forwards = (call.time for call in calls if call.behaviour == "forward" and call.time > iteration)
        yield Work("gradient", backward.site.text, index, backward.time, min(zeroed, min(forwards, default=zeroed)))

    def _half_step(self) -> Iterator[Work]:
        """An optimizer's step that failed half-way. Only a run that starts right at it can finish it."""
        if self._failure.optimizer_step:
            yield Work("half-step", self._failure.frames[-1].site.text, self._innermost - self.finishes_a_step)

    def _rebindings(self) -> Iterator[Work]:
        """The variables that were read and then given another value, as in `X = X / 255`."""
        callees = {call.frame for call in self.calls if call.frame.level and call.frame.function}
        for frame in (self._flow.globals, *callees.union(self._flow.failing_frames[1:])):
            for name, slot in slots_of(frame):
                index = self.progress.index_at(slot.time)
                if index is None or not slot.site or not _is_assigned(slot):
                    continue
                old, read_at = _replaced_by(slot)
                if frame is self._flow.globals and (old is None or old.time == 0):
                    read_at = self._first_read(name, index)  # no cell in sight has bound it, so no read was noted
                is_same = old and old.value is slot.value and type(slot.value) is Object
                if read_at >= self.start_of(0) and not is_same and not syntax.is_import(slot.site.node):
                    yield Work("change", _first_line_of(slot.site), index, slot.time, old.time if old else 0, read_at)

    def _first_read(self, name: str, bound_in: int) -> int:
        """When the cell read a name before it bound it in statement `bound_in`, or -1 if it did not."""
        index, node = self._first_mentions.get(name, (bound_in, None))
        is_read = node and (isinstance(node.ctx, ast.Load) or isinstance(self._cell.parent(node), ast.AugAssign))
        return self.start_of(bound_in) if is_read and index <= bound_in else -1

    @cached_property
    def _first_mentions(self) -> dict[str, tuple[int, ast.Name]]:
        """The first use of each name in the cell, with the index of its statement."""
        first: dict[str, tuple[int, ast.Name]] = {}
        for index, statement in enumerate(self.statements[: self.outermost + 1]):
            for node in _in_running_order(statement.site.node):
                if isinstance(node, ast.Name):
                    first.setdefault(node.id, (index, node))
        return first

    # ---- What a call does besides

    def _statistics(self) -> Iterator[Work]:
        """The updates of running statistics that the runtime could not take back, since their number is not known."""
        failing = self._failure.frames[-1]
        for forward in self.passes:
            call, index, created_at = forward.call, self._index_of_pass(forward), forward.module.created_at
            if (loop := self.progress.iterated_around(index)) is not None:
                yield Work("statistics", call.site.text, loop, call.time, created_at)
            if not forward.path and not forward.has_failed:
                # A model that is called again has its statistics put back when the layer that failed is entered.
                is_covered = "" in failing.arguments and call.frame.level and is_module(call.frame.owner)
                since = max(created_at, call.frame.started) if is_covered else created_at
                yield Work("statistics", call.site.text, index, call.time, since)
        if self._failure.is_between_norm_layers:
            yield Work("statistics", failing.site.text, self._innermost)

    def _index_of_pass(self, forward: ForwardPass) -> int:
        is_redone = any(is_under(forward.call, line) for line in self.entry_points.redone_lines)
        return self.entry_points.reachable[-1] if is_redone else self.index_of(forward.call)

    def _tables(self) -> Iterator[Work]:
        """The arrays and data frames that were saved, or changed with `inplace=True`."""
        for call in filter(self.has_happened, self.calls):
            if call.is_failed or call.behaviour != "host":
                continue
            if call.last_name in effects.SAVES:
                yield self._change(call)
            elif constant(call.value(None, "inplace")) is True and type(table := call.value(0)) is Array:
                yield self._change(call, table.storage.created_at)

    def _change(self, call: Call, since: int = 0, until: float = math.inf) -> Work:
        return Work("change", call.site.text, self.index_of(call), call.time, since, until)

    def _switches(self) -> Iterator[Work]:
        """The calls such as `model.eval()`: they may run twice, but what was computed above them would then differ."""
        times = [operation.time for operation in self._flow.operations]
        for call in self.above:
            is_switch = call.last_name == "zero_grad" or call.behaviour in ("set-mode", "cast-module")
            is_per_iteration = call.last_name == "zero_grad" and self.index_of(call) > self.outermost
            if is_switch and not is_per_iteration and (before := bisect_left(times, call.time)):
                last = min(times[before - 1], self.start_of(self.index_of(call)) - 1)
                yield self._change(call, getattr(call.value(0), "created_at", 0), last)

    def _figures(self) -> list[list[Call]]:
        """The calls that drew each figure above the failed statement. The last was still open, and may have none."""
        figures: list[list[Call]] = [[]]
        for call in (call for call in self.above if call.behaviour == "plot"):
            figures[-1].append(call)
            figures += [[]] if call.last_name in ("show", "close") else []
        return figures

    def _plots(self) -> Iterator[Work]:
        """The later parts of each figure. A cell's end closes it, so it is drawn again from its start or not at all."""
        for first, *rest in filter(None, self.figures):
            yield from (self._change(call, first.time) for call in rest)

    # ---- What the trace cannot see

    def _iterators(self) -> Iterator[Work]:
        """The items taken from live iterators. Whatever mentions an iterator is taken to advance it."""
        for level, frame in enumerate(self._failure.frames):
            variables = self._analysis.evidence.variables | frame.variables
            names = {name for name, seen in variables.items() if seen.is_iterator}
            own = [index for index, statement in enumerate(self.statements) if statement.level == level and names]
            for index, site in ((at, read) for at in own for read in self._reads_of(at) if read.text in names):
                slot = self._flow.globals.find(site.text, self.start_of(index))
                created_at = self.start_of(own[0]) if site.text in frame.variables else slot.time if slot else math.inf
                yield Work("item", site.text, self._before_if_reused(index, [site]), since=created_at)

    def _reads_of(self, index: int) -> Iterator[Site]:
        """The variables that a statement may have read, apart from the reached statements inside it."""
        site, level, is_open = self.statements[index]
        is_whole = not is_open or index in self.progress.iterated
        reached = syntax.end(site.node if is_whole else self._failure.frames[level].site.node)
        for node in syntax.own_nodes([site.node] if is_whole else _header_of(site.node)):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and syntax.start(node) < reached:
                yield site.at(node)

    def _commands(self) -> Iterator[Work]:
        """The shell commands and line magics, such as `!mv a b` and `%cd data`."""
        firsts = [site.node.lineno for site, level, _ in self.statements if not level]
        for number, masked in enumerate(self._cell.masked.lines[: self._failure.frames[0].site.node.lineno], 1):
            line = self._cell.text[slice(*self._cell.line_span(number))]
            if _COMMAND.match(line) and masked.rstrip("\r\n") != line and number not in self._cell.masked.timed:
                yield Work("unknown", line.strip(), max(bisect_right(firsts, number) - 1, 0))

    def _unread(self) -> Iterator[Work]:
        """The statements past the analysis's budget, of which nothing is proven."""
        index = self.outermost
        if self._flow.cut_short and index:
            yield Work("unknown", _first_line_of(self.statements[index - 1].site), index - 1)
        if self._flow.cut_short and self._flow.arrival is None:
            yield Work("unknown", _first_line_of(self.statements[index].site), index)


def _header_of(statement: ast.AST) -> list[ast.AST]:
    return [part for part in ast.iter_child_nodes(statement) if not isinstance(part, ast.stmt | ast.ExceptHandler)]


def _is_assigned(slot: Slot) -> bool:
    """Whether the program made a slot. The trace also makes one for each place where a transfer could be written."""
    if not slot.site or (slot.previous and slot.previous.site == slot.site):
        return False
    return not isinstance(getattr(slot.site.node, "ctx", None), ast.Load)


def _replaced_by(slot: Slot) -> tuple[Slot | None, int]:
    """The assignment before this one, and when its value was last read."""
    old, read_at = slot.previous, -1
    while old:
        read_at = max(read_at, old.read_at)
        if _is_assigned(old) or not old.previous:
            break
        old = old.previous
    return old, read_at


def _in_running_order(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, syntax.Function | syntax.Comprehension | ast.ClassDef):
        parts = list(ast.iter_child_nodes(node))
        for part in reversed(parts) if isinstance(node, ast.Assign | ast.NamedExpr) else parts:
            yield from _in_running_order(part)


def _first_line_of(site: Site) -> str:
    """The first line of a site's statement, for a message."""
    return site.document.text_of(site.statement).partition("\n")[0].rstrip(":")
