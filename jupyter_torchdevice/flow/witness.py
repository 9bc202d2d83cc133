"""Hold a trace against a live kernel: follow the failure's traceback, and see what is really in each variable."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ..model.evidence import Attribute, Evidence, Observed, Path
from ..model.program import Program
from ..source import syntax
from ..source.document import Document
from ..source.site import Site
from .graph import Sighting
from .stand_ins import StandIns
from .tracer import Tracer
from .values import (
    ANY,
    OPTIMIZER_STATE,
    UNKNOWN,
    Argument,
    Bound,
    Class,
    Container,
    Frame,
    Function,
    Object,
    Slot,
    Table,
    Tensor,
    Value,
    is_module,
    options_of,
    placed,
    tensors_in,
)

T = TypeVar("T")
_MOST_ARRIVALS, _DEEPEST = 4, 8


@dataclass(frozen=True)
class Clues:
    """The evidence, and what an earlier trace has made of it."""

    evidence: Evidence = field(default_factory=Evidence)
    path: tuple[Site, ...] = ()  # the traceback, in the version of the program that is being traced
    preceding: Site | None = None  # the statement above the failed one, in its cell
    hints: dict[Site, Observed] = field(default_factory=dict)  # what these expressions and targets really give
    doubted: frozenset[Observed] = frozenset()  # the live objects that are not where the source seems to put them

    def in_version(self, program: Program) -> "Clues":
        hints = {program.counterpart(site): seen for site, seen in self.hints.items()}
        preceding = self.preceding and program.counterpart(self.preceding)
        return replace(self, path=tuple(map(program.counterpart, self.path)), preceding=preceding, hints=hints)


class Witness:
    def __init__(self, tracer: Tracer, clues: Clues, classes: dict[str, Class], functions: list[Function]) -> None:
        self._tracer, self._clues, self._functions = tracer, clues, functions
        self._stand_ins = StandIns(tracer, classes)
        self._frames = clues.evidence.failure.frames if clues.evidence.failure else ()
        self._hints: dict[ast.AST, Observed] = {site.node: seen for site, seen in clues.hints.items()}
        self._operands = {node for site in clues.path for node in syntax.operands(site.node)}
        self._definitions = [site.document.function_of(site.node) for site in clues.path]
        self._arrivals = [0] * len(clues.path)
        self._looked_at: set[Observed] = set()
        self._settled: set[Observed] = set()  # corrected before the failed statement; from there on the trace is right
        self._is_active = False
        self._is_sighted = False
        self.watched: set[ast.AST] = {*(site.node for site in clues.path), *self._hints, *self._operands}

    # ---- The traceback

    def is_in(self, cell: Document) -> bool:
        return any(site.document is cell for site in self._clues.path[:1]) and not self._definitions[0]

    def begin(self, statement: Site) -> bool:
        """Whether this top-level statement is the one that failed."""
        path = self._clues.path
        if not path or self._definitions[0] or not statement.covers(path[0]):
            return False
        self._is_active, self._tracer.frame.level = True, 0
        return True

    def after(self, cell: Document, statement: ast.stmt | None) -> None:
        """Look at the globals before any line that an edit may have put in front of the failed statement."""
        clues = self._clues
        if self.is_in(cell) and statement is (clues.preceding and clues.preceding.node):
            bound = syntax.stored_names(syntax.own_nodes([cell.top_statement_of(clues.path[0].node)]))
            self._sight_globals(lambda name: name not in bound, is_recorded=False)
            self._settled = set(self._looked_at)

    def end(self) -> None:
        if not self._is_sighted:
            self._sight_globals(lambda name: True)
        self._is_active, self._tracer.frame.level = False, None

    def enter(self, frame: Frame) -> None:
        """A call is on the traceback if its caller is, and both are where the traceback has them."""
        caller = frame.caller
        if not self._is_active or not caller or caller.level is None or caller.level + 1 >= len(self._definitions):
            return
        is_there = frame.yields is not None or (frame.call and self._is_at(caller.level, frame.call))
        if is_there and frame.function is self._definitions[caller.level + 1]:
            frame.level = caller.level + 1

    def is_failing(self, site: Site) -> bool:
        level = self._tracer.frame.level
        return level is not None and self._is_at(level, site)

    def _is_at(self, level: int, site: Site) -> bool:
        failing = self._clues.path[level]
        if isinstance(failing.node, ast.For):
            return site.node is failing.node.iter
        is_vague = isinstance(failing.node, ast.stmt) and not isinstance(failing.node, ast.AugAssign)
        return site.node is failing.node or (is_vague and failing.covers(site))

    def passes_through(self, block: Sequence[ast.stmt]) -> bool:
        level, document = self._tracer.frame.level, self._tracer.frame.document
        return level is not None and any(Site(document, one).covers(self._clues.path[level]) for one in block)

    def around(self, node: Any, read: Callable[[Any], T]) -> T:
        """Read a node that is on the traceback, that is an operand there, or that there is a hint for."""
        tracer, level = self._tracer, self._tracer.frame.level
        is_failing = level is not None and node is self._clues.path[level].node
        if is_failing and level is not None:
            self._arrive(level)
        result: Any = read(node)
        if isinstance(node, ast.expr):
            result = self.stand_in(node, result)
            if level is not None and node in self._operands:
                tracer.flow.failing_operands.setdefault(node, Argument(result, Site(tracer.frame.document, node)))
        if is_failing and level is not None and level + 1 < len(self._arrivals) and not self._arrivals[level + 1]:
            self._force(level + 1, Site(tracer.frame.document, node))
        return result  # type: ignore[no-any-return]

    def _arrive(self, level: int) -> None:
        self._arrivals[level] += 1
        if self._arrivals[level] > _MOST_ARRIVALS:
            return
        frame, flow = self._tracer.frame, self._tracer.flow
        if self._arrivals[level] == 1:
            flow.failing_frames.append(frame)
        for name, seen in self._frames[level].variables.items():
            table = next((one.variables for one in frame.scopes() if name in one.variables), None)
            if table is not None and table is not flow.globals.variables:
                self._sight(table, name, seen, (name,), frame, set(), True, False)
        if level == len(self._arrivals) - 1:
            flow.arrival = flow.arrival or self._tracer.memory.time
            self._sight_globals(lambda name: True)

    def _force(self, level: int, call: Site) -> None:
        """A library has called the user's code, in a way that the tables do not know."""
        definition, variables = self._definitions[level], self._frames[level].variables
        if not definition:
            return
        self._sight_globals(lambda name: True, is_recorded=False)
        document, top = self._clues.path[level].document, self._tracer.flow.globals
        known = (one for one in reversed(self._functions) if one.node is definition)
        function = next(known, None) or Function(definition, document, top, {})
        names = [*syntax.parameters(definition), *(one.arg for one in definition.args.kwonlyargs)]
        given = {name: Argument(self._stand_ins.of(variables[name])) for name in names if name in variables}
        first = [given.pop(names[0])] if names and names[0] in given else []
        self._tracer.invoke(function, call, first, given)

    def enter_orphan(self) -> None:
        """For a failure that no cell was running, as in a widget's callback."""
        if self._clues.path and self._definitions[0]:
            tracer = self._tracer
            dormant, tracer.is_dormant = tracer.is_dormant, False
            self._is_active, tracer.frame.level = True, -1
            self._force(0, self._clues.path[-1])
            self.end()
            tracer.is_dormant = dormant

    # ---- The variables

    def stand_in(self, node: ast.AST, value: Value) -> Value:
        """What is really there, if the trace knows less."""
        seen = self._hints.get(node)
        if not seen or not is_vague(value):
            return value
        made = self._stand_ins.of(seen, is_remade=True)
        return self._stand_ins.beside(made, value) if type(value) is Tensor and value.device else made

    def global_named(self, name: str) -> Value | None:
        """For a variable that no cell in sight has bound."""
        if not (seen := self._clues.evidence.variables.get(name)) or (value := self._stand_ins.of(seen)) is UNKNOWN:
            return None
        self._tracer.flow.globals.variables[name] = Slot(value, 0)
        return value

    def sight_the_rest(self) -> None:
        """The variables of the cells that have run below the failed one; or all, if there is no failure."""
        sighted = {one.path[0] for one in self._tracer.flow.sightings if one.frame is self._tracer.flow.globals}
        self._sight_globals(lambda name: name not in sighted)

    def _sight_globals(self, is_wanted: Callable[[str], bool], is_recorded: bool = True) -> None:
        top, visited = self._tracer.flow.globals, set[tuple[int, int]]()
        self._is_sighted |= is_recorded
        for name, seen in self._clues.evidence.variables.items():
            if name in top.variables and is_wanted(name):
                self._sight(top.variables, name, seen, (name,), top, visited, is_recorded, False)

    def _sight(
        self,
        table: Table,
        key: object,
        seen: Observed,
        path: Path,
        frame: Frame,
        visited: set[tuple[int, int]],
        is_recorded: bool,
        is_whole: bool,
    ) -> None:
        """Within a tuple or a long list, `path` stays that of the container, which can only move as a whole."""
        slot, tracer = table[key], self._tracer
        is_doubted = seen in self._clues.doubted and seen not in self._settled
        self._looked_at.add(seen)
        if is_doubted and (devices_of(slot.value) != devices_seen(seen) or is_vague(slot.value)):
            tracer.memory.store(table, key, self._stand_ins.corrected(slot.value, seen), slot.site)
            slot = table[key]
        value = slot.value
        if is_recorded and (seen.sort not in ("constant", "library", "other") or value is UNKNOWN):
            tracer.flow.sightings.append(Sighting(path, frame, slot, seen, devices_of(value)))
        if (id(value), id(seen)) in visited or len(path) > _DEEPEST:
            return
        visited.add((id(value), id(seen)))
        for option in options_of(value):
            self._stand_ins.refine(option, seen, is_sure=option is value)
            if is_recorded and option is value:
                self._stand_ins.complete(option, seen)
            for inner, inner_key, part, step in _pairs(option, seen):
                stops = (
                    is_whole
                    or seen.sort == "tuple"
                    or (inner_key is ANY and seen.sort != "module")
                    or (seen.sort != "module" and seen.size > len(seen.items))
                )
                self._sight(
                    inner, inner_key, part, path if stops else (*path, step), frame, visited, is_recorded, stops
                )


def _pairs(value: Value, seen: Observed) -> list[tuple[Table, object, Observed, Any]]:
    """The parts of a value, each beside the live object that is in its place."""
    items = value if type(value) is Container else getattr(value, "items", None)
    found: list[tuple[Table, object, Observed, Any]] = []
    if type(items) is Container:
        listed = (
            {int(name) if name.isdigit() else name: one for name, one in seen.members.items()}
            if seen.sort == "module"
            else {}
        )
        for key, part in (seen.items | listed).items():
            if key in items.items or ANY in items.items:
                step = Attribute(str(key)) if key in listed else key
                found.append((items.items, key if key in items.items else ANY, part, step))
    if type(value) is Bound and (keywords := seen.members.get("keywords")):
        given: Table = {name: Slot(one.value, 0) for name, one in value.keywords.items()}
        found.append(({"": Slot(Container("dict", 0, given), 0)}, "", keywords, Attribute("keywords")))
    if type(value) is Object or type(value) is Class:
        found += [
            (value.attributes, name, part, Attribute(name))
            for name, part in seen.members.items()
            if name in value.attributes
        ]
    return found


def is_vague(value: Value) -> bool:
    return value is UNKNOWN or (type(value) is Tensor and not (value.storage.is_tensor and value.device))


def devices_of(value: Value) -> frozenset[str | None]:
    """Of a tensor, a module, a distribution or an optimizer's state."""
    if type(value) is Object and value.role in ("optimizer", "distribution"):
        names = (OPTIMIZER_STATE, "state") if value.role == "optimizer" else ("parameters",)
        slots = filter(None, map(value.attributes.get, names))
        return frozenset(one.device for slot in slots for one in tensors_in(slot.value))
    own = (one for one in options_of(value) if type(one) is Tensor or is_module(one))
    return frozenset(tensor.device for one in own for tensor in placed(one))


def devices_seen(seen: Observed) -> frozenset[str | None]:
    return frozenset(
        seen.devices()
        if seen.sort == "module"
        else [seen.device]
        if seen.sort in ("tensor", "object") and seen.device
        else ()
    )
