"""Make batches smaller, in the source and in the live objects."""

import ast
import math
from collections.abc import Iterator
from typing import NamedTuple

from ...flow.graph import Call
from ...flow.values import UNKNOWN, Argument, Constant, Container, Frame, Object, Table, Value
from ...libraries import batches
from ...model.actions import Action, Renumber
from ...model.diagnosis import Fix
from ...model.evidence import Attribute, Path
from ...placement import names
from ...source import changes, syntax
from ...source.changes import Change
from ...source.site import Site
from ..shared.failure import paths_to
from .dependents import Dependents
from .shortage import Shortage

_MOST_HALVINGS, _DEEPEST = 4, 3
_STRIDING = ast.Add | ast.FloorDiv | ast.Div
_LAYERS = ("layer", "recurrent-layer", "model")


class _Size(NamedTuple):
    """One batch size, and where it is written."""

    size: int
    number: Constant | None  # what it is worked out from, unless it is the library's default
    call: Call | None = None
    given: Site | None = None  # the argument
    keyword: str = ""  # the one that the call has left out


class BatchSizes:
    """The sizes that the failed statement works with, cut to the largest that is likely to fit."""

    def __init__(self, shortage: Shortage) -> None:
        self._shortage, self._flow = shortage, shortage.flow
        self._time = shortage.interval.end if shortage.interval else shortage.flow.arrival or 0
        self._shift, self.is_evaluating = _halvings(shortage), shortage.is_beneath(batches.EVALUATION)
        every = [
            size for call in self._flow.calls if not call.is_dormant for size in self._sizes_of(call) if size.size > 1
        ]
        in_use = [size for size in every if size.call and self._is_in_use(size.call)] or list(self._named_so())
        self._numbers = {size.number for size in in_use if size.number and self._is_free(size.number)}
        self.sizes = in_use + [size for size in every if size not in in_use and size.number in self._numbers]
        self.largest = max((size.size for size in in_use), default=0)
        are_sliced = all(map(self._follow_slices, in_use))
        self._dependents = Dependents(shortage, self._paths(), self._owners())
        if shortage.is_in_a_step or not are_sliced or not self._dependents.are_known:
            self.sizes = []

    def smaller(self, size: int) -> int:
        return max(size >> self._shift, 1)

    def halve(self) -> Fix | None:
        """Offer the smaller batches."""
        if not self.sizes:
            return None
        verb = "Halve" if self._shift == 1 else "Cut"
        return Fix(
            "halve-batch-size",
            f"{verb} the batch size, from {self.largest} to {self.smaller(self.largest)}",
            self._shortage.analysis.program.revised(self.edit()),
            self.actions(),
            "Use smaller batches",
            "A smaller batch changes training: more steps in an epoch, and noisier gradients.",
        )

    # ---- Finding them

    def _sizes_of(self, call: Call) -> Iterator[_Size]:
        position = batches.POSITIONS.get(call.name)
        if call.name in batches.SLICERS and self._is_failing_loop_over(call):
            position = batches.SLICERS[call.name]
        keywords, default = batches.KEYWORDS, call.facts.batch_size
        if self.is_evaluating:
            keywords, default = batches.EVALUATION_KEYWORDS, call.facts.evaluation_batch_size
        given = [call.argument(position), *map(call.keywords.get, keywords)]
        for argument in filter(None, given):
            if found := _worked_out(argument, call.frame, call.time):
                yield _Size(*found, call, argument.site)
        if default and default[0] not in call.keywords and not call.is_open:
            yield _Size(default[1], None, call, keyword=default[0])

    def _follow_slices(self, step: _Size) -> bool:
        """Take in the 64 of `X[i : i + 64]`, for `range(0, n, 64)`. False if the loop's use of its step is unclear."""
        if not step.call or step.call.name != "builtins.range" or not step.given:
            return True
        site, frame = step.call.site, step.call.frame
        clause = next(
            node for node in site.document.lineage(site.node) if isinstance(node, ast.For | ast.comprehension)
        )
        loop = clause if isinstance(clause, ast.For) else site.document.parent(clause) or clause
        counters, nodes = syntax.names_in(clause.target), list(ast.walk(loop))
        pairs = (
            (node.left, node.right) for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, _STRIDING)
        )
        beside = [other for pair in pairs for side, other in (pair, pair[::-1]) if getattr(side, "id", "") in counters]
        sizes = (_size_at(site.at(node), frame, self._time) for node in beside)
        numbers = {found[1] for found in sizes if found and found[0] == step.size}
        if not all(map(self._is_free, numbers)):
            return False
        self.sizes += [_Size(step.size, number) for number in numbers - self._numbers]
        self._numbers |= numbers
        cut = {number.site.node for number in self._numbers if number.site}
        others = (
            node for node in nodes if isinstance(node, ast.Constant) and node.value == step.size and node not in cut
        )
        is_named = step.number in self._numbers and not isinstance(step.given.node, ast.Constant)
        return (is_named or bool(numbers)) and not any(others)

    def _is_failing_loop_over(self, call: Call) -> bool:
        around = (
            part for site in self._shortage.analysis.observations.path for part in site.document.lineage(site.node)
        )
        clauses = (clause for part in around for clause in getattr(part, "generators", [part]))
        return any(call.site.at(clause.iter).covers(call.site) for clause in clauses if hasattr(clause, "iter"))

    def _is_in_use(self, call: Call) -> bool:
        if call.time > self._time or self._shortage.is_during(call):
            return call.time <= self._time
        variables, paths = self._shortage.analysis.evidence.variables, paths_to(self._flow, call.result)
        bound = [name for name in self._shortage.bound_by(call) if self._is_current(name, call)]
        seen = [getattr(call.result, "observed", None)] if paths else [variables[name] for name in bound]
        return any(observed in self._shortage.in_use for observed in seen)

    def _is_current(self, name: str, call: Call) -> bool:
        """Whether the variable still has what the call's statement gave it."""
        slot = self._flow.globals.find(name, self._time)
        interval = next(
            (interval for interval in self._flow.intervals if interval.start < call.time < interval.end), None
        )
        return bool(slot and slot.site and interval and interval.site.covers(slot.site))

    def _named_so(self) -> Iterator[_Size]:
        """Yield the variables and attributes that are named like a batch size, for when no library is given one."""
        interval, variables = self._shortage.interval, self._shortage.analysis.evidence.variables
        for path, number in self._constants():
            slot = self._flow.globals.find(str(path[0]), self._time)
            is_used = variables.get(str(path[0])) in self._shortage.in_use
            is_used = is_used or bool(slot and interval and slot.read_at >= interval.start)
            is_named = str(getattr(path[-1], "name", path[-1])).lower() in batches.KEYWORDS
            if is_used and is_named and type(number.value) is int and number.value > 1 and self._is_free(number):
                yield _Size(number.value, number)

    def _is_free(self, number: Constant) -> bool:
        """Whether a number can be changed where it is written. It cannot if it is the width of a layer too."""
        layers = (call for call in self._flow.calls if call.behaviour in _LAYERS)
        is_written = number.site and isinstance(number.site.node, ast.Constant)
        return bool(is_written) and not any(given.value is number for layer in layers for given in layer.all)

    def _constants(self) -> Iterator[tuple[Path, Constant]]:
        """Yield each constant that a global variable leads to, with its path."""

        def under(path: Path, value: Value) -> Iterator[tuple[Path, Constant]]:
            if type(value) is Constant:
                yield path, value
            table: Table = value.items if type(value) is Container else getattr(value, "attributes", {})
            for key, latest in table.items() if len(path) <= _DEEPEST else ():
                if isinstance(key, str | int) and (slot := latest.at(self._time)):
                    yield from under((*path, key if type(value) is Container else Attribute(str(key))), slot.value)

        for name, slot, _ in names.visible(self._flow.globals, self._time):
            yield from under((name,), slot.value)

    # ---- Cutting them

    def edit(self) -> list[Change]:
        edit: list[Change] = []
        for size, number, call, given, keyword in self.sizes:
            if number and number.site and number in self._numbers and type(number.value) is int:
                edit += changes.replace(*number.site, str(self.smaller(number.value)))
            elif given:
                edit += changes.surround(*given, "", f" // {2**self._shift}")
            elif call and call.site.call and keyword:
                edit += changes.set_keyword(call.site.document, call.site.call, keyword, str(self.smaller(size)))
        return edit

    def actions(self) -> list[Action]:
        olds = {size.size for size in self.sizes}
        olds |= {number.value for number in self._numbers if type(number.value) is int}
        fields = batches.EVALUATION_KEYWORDS if self.is_evaluating else batches.FIELDS
        numbers = Renumber({old: self.smaller(old) for old in olds}, self._paths(), self._owners(), fields)
        return [numbers, *self._dependents.remade]

    def _paths(self) -> tuple[Path, ...]:
        return tuple(path for path, number in self._constants() if number in self._numbers)

    def _owners(self) -> tuple[Path, ...]:
        calls = [*(size.call for size in self.sizes if size.call), *filter(self._takes, self._flow.calls)]
        return tuple(dict.fromkeys(path for call in calls for path in self.owners(call)))

    def _takes(self, call: Call) -> bool:
        """Whether a call copies a size from an object that it is given, as a trainer does from its arguments."""
        return any(given.value is size.call.result for size in self.sizes if size.call for given in call.all) and (
            call.behaviour == "trainer"
        )

    def owners(self, call: Call) -> list[Path]:
        """Return the paths to the live objects that a call has made."""
        bound = (name for name in self._shortage.bound_by(call) if self._is_current(name, call))
        known = paths_to(self._flow, call.result) if type(call.result) is Object else []
        return known or [(name,) for name in bound]


def _halvings(shortage: Shortage) -> int:
    """Return how often to halve the batch. What the failed statement holds shrinks with it too."""
    need, room = shortage.working + shortage.wanted, shortage.working + shortage.memory.free
    return min(math.ceil(math.log2(need / room)), _MOST_HALVINGS) if 0 < room < need else 1


def _worked_out(given: Argument, frame: Frame, time: int) -> tuple[int, Constant] | None:
    """Return a size and the number that it comes from, as `bs * 2` does from `bs`."""
    if type(given.value) is Constant and type(given.value.value) is int:
        return given.value.value, given.value
    match given.site and given.site.node:
        case ast.BinOp(part, ast.Mult(), ast.Constant(int(by))) | ast.BinOp(ast.Constant(int(by)), ast.Mult(), part):
            found = _worked_out(Argument(_value_of(part, frame, time)), frame, time)
            return found and (found[0] * by, found[1])
        case ast.BinOp(part, ast.FloorDiv(), ast.Constant(int(by))) if by:
            found = _worked_out(Argument(_value_of(part, frame, time)), frame, time)
            return found and (found[0] // by, found[1])
    return None


def _size_at(site: Site, frame: Frame, time: int) -> tuple[int, Constant] | None:
    node = site.node
    value = Constant(node.value, site) if isinstance(node, ast.Constant) else _value_of(node, frame, time)
    return _worked_out(Argument(value, site), frame, time)


def _value_of(path: ast.AST, frame: Frame, time: int) -> Value:
    match path:
        case ast.Name(name) if slot := frame.find(name, time):
            return slot.value
        case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str(key))):
            return names.member(_value_of(owner, frame, time), key, time) or UNKNOWN
    return UNKNOWN
