"""Compare a trace with a live kernel: follow the failure's traceback, and look at the variables on the way."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ..model.evidence import Evidence, Observed
from ..model.program import Program
from ..source import syntax
from ..source.document import Document
from ..source.site import Site
from .live_values import LiveMatcher, says_less_than
from .observed_values import ObservedValues
from .stubs import Stubs
from .tracer import Tracer
from .values import (
    UNKNOWN,
    Argument,
    Class,
    Frame,
    Function,
    Slot,
    Tensor,
    Value,
)

T = TypeVar("T")
_MOST_ARRIVALS = 4


@dataclass(frozen=True)
class Observations:
    """The kernel's evidence, and what earlier traces have concluded from it."""

    evidence: Evidence = field(default_factory=Evidence)
    path: tuple[Site, ...] = ()  # the traceback, in the version of the program that is being traced
    preceding: Site | None = None  # the statement above the failed one, in its cell
    hints: dict[Site, Observed] = field(default_factory=dict)  # what these expressions and targets actual give
    misplaced: frozenset[Observed] = frozenset()  # the live objects that are not where the source seems to put them

    def in_version(self, program: Program) -> "Observations":
        """Return the same observations, with their sites in an edited version of the program."""
        hints = {program.counterpart(site): seen for site, seen in self.hints.items()}
        preceding = self.preceding and program.counterpart(self.preceding)
        return replace(self, path=tuple(map(program.counterpart, self.path)), preceding=preceding, hints=hints)


class KernelView:
    """Tells the interpreter when it is on the traceback, and corrects its values there.

    A *level* is a position in the traceback, with 0 for the cell. The interpreter calls the public methods as it goes.
    """

    def __init__(
        self,
        tracer: Tracer,
        observations: Observations,
        classes: dict[str, Class],
        functions: list[Function],
        stubs: Stubs,
    ) -> None:
        self._tracer, self._observations, self._functions = tracer, observations, functions
        self._observed_values = ObservedValues(tracer, classes, stubs)
        self._frames = observations.evidence.failure.frames if observations.evidence.failure else ()
        self._hints: dict[ast.AST, Observed] = {site.node: seen for site, seen in observations.hints.items()}
        self._operands = {node for site in observations.path for node in syntax.operands(site.node)}
        self._definitions = [site.document.function_of(site.node) for site in observations.path]
        self._arrivals = [0] * len(observations.path)
        self.assigned_below = _assigned_below(tracer.program, observations)
        self._matcher = LiveMatcher(tracer, self._observed_values, observations.misplaced, self.assigned_below)
        self._is_active = False
        self._are_globals_matched = False
        self.watched: set[ast.AST] = {*(site.node for site in observations.path), *self._hints, *self._operands}

    # ---- The traceback

    def has_failed_in(self, cell: Document) -> bool:
        """Return whether the traceback starts at the top level of this cell."""
        return any(site.document is cell for site in self._observations.path[:1]) and not self._definitions[0]

    def begin_statement(self, statement: Site) -> bool:
        """Return whether this top-level statement is the one that failed, and if so start to follow the traceback."""
        path = self._observations.path
        if not path or self._definitions[0] or not statement.covers(path[0]):
            return False
        self._is_active, self._tracer.frame.level = True, 0
        return True

    def after_statement(self, cell: Document, statement: ast.stmt | None) -> None:
        """Match the globals after the statement above the failed one, or with None at the top of a cell.

        That is ahead of any line that an edit may have put in front of the failed statement.
        """
        observations = self._observations
        if self.has_failed_in(cell) and statement is (observations.preceding and observations.preceding.node):
            bound = syntax.stored_names(syntax.own_nodes([cell.top_statement_of(observations.path[0].node)]))
            self._match_globals(lambda name: name not in bound, is_recorded=False)
            self._matcher.stop_correcting()

    def end_statement(self) -> None:
        """Stop following the traceback, and match the globals if the trace never came to the failure."""
        if not self._are_globals_matched:
            self._match_globals()
        self._is_active, self._tracer.frame.level = False, None

    def enter_call(self, frame: Frame) -> None:
        """Give a new frame its level, if its caller has one and the traceback goes through this call."""
        caller = frame.caller
        if not self._is_active or not caller or caller.level is None or caller.level + 1 >= len(self._definitions):
            return
        is_there = frame.yields is not None or (frame.call and self._is_at(caller.level, frame.call))
        if is_there and frame.function is self._definitions[caller.level + 1]:
            frame.level = caller.level + 1

    def is_failing(self, site: Site) -> bool:
        """Return whether the traceback points at this site, in the frame that is being read."""
        level = self._tracer.user_frame.level
        return level is not None and self._is_at(level, site)

    def _is_at(self, level: int, site: Site) -> bool:
        failing = self._observations.path[level]
        if isinstance(failing.node, ast.For):
            return site.node is failing.node.iter
        is_vague = isinstance(failing.node, ast.stmt) and not isinstance(failing.node, ast.AugAssign)
        return site.node is failing.node or (is_vague and failing.covers(site))

    def passes_through(self, block: Sequence[ast.stmt]) -> bool:
        """Return whether the traceback points into this block, in the frame that is being read."""
        level, document = self._tracer.frame.level, self._tracer.frame.document
        return level is not None and any(
            Site(document, statement).covers(self._observations.path[level]) for statement in block
        )

    def read_watched(self, node: Any, read: Callable[[Any], T]) -> T:
        """Read a node that is on the traceback, that is an operand there, or that there is a hint for."""
        tracer, level = self._tracer, self._tracer.frame.level
        is_failing = level is not None and node is self._observations.path[level].node
        if is_failing and level is not None:
            self._arrive(level)
        result: Any = read(node)
        if isinstance(node, ast.expr):
            result = self.with_hint(node, result)
            if level is not None and node in self._operands:
                tracer.flow.failing_operands.setdefault(node, Argument(result, Site(tracer.frame.document, node)))
        if is_failing and level is not None and level + 1 < len(self._arrivals) and not self._arrivals[level + 1]:
            self._enter_callback(level + 1, Site(tracer.frame.document, node))
        return result  # type: ignore[no-any-return]

    def _arrive(self, level: int) -> None:
        """Match a frame's variables, now that the trace is where the traceback has that frame."""
        self._arrivals[level] += 1
        if self._arrivals[level] > _MOST_ARRIVALS:
            return
        frame, flow = self._tracer.frame, self._tracer.flow
        if self._arrivals[level] == 1:
            flow.failing_frames.append(frame)
        self._matcher.match_variables(frame, self._frames[level].variables, lambda name: True, is_recorded=True)
        if level == len(self._arrivals) - 1:
            flow.arrival = flow.arrival or self._tracer.memory.time
            self._match_globals()

    def _enter_callback(self, level: int, call: Site) -> None:
        """Call the traceback's function at this level, which a library has called in a way that we do not know."""
        definition, variables = self._definitions[level], self._frames[level].variables
        if not definition:
            return
        document = self._observations.path[level].document
        self._match_globals(is_recorded=False)
        top = Frame(document) if document.path else self._tracer.flow.globals  # a file has globals of its own
        known = (defined for defined in reversed(self._functions) if defined.node is definition)
        function = next(known, None) or Function(definition, document, top, {})
        names = [*syntax.parameters(definition), *(parameter.arg for parameter in definition.args.kwonlyargs)]
        passed = self._passed_on(level - 1) if level else {}
        seen = {name: variables[name] for name in names if name in variables}
        given = {
            name: passed.get(observed) or Argument(self._observed_values.of(observed))
            for name, observed in seen.items()
        }
        first = [given.pop(names[0])] if names and names[0] in given else []
        self._tracer.invoke(function, call, first, given)

    def _passed_on(self, level: int) -> dict[Observed, Argument]:
        """Return the tensors that the call at this level was given. The library may have handed them on as they are."""
        call, traced = self._observations.path[level].call, self._tracer.flow.failing_operands
        found = {
            seen: traced.get(syntax.passed_as(call, key)) for key, seen in self._frames[level].arguments.items() if call
        }
        return {
            seen: given
            for seen, given in found.items()
            if given and type(given.value) is Tensor and seen.sort == "tensor"
        }

    def trace_failure_outside_cells(self) -> None:
        """Follow a traceback that starts in a function and not in a cell, as that of a widget's callback does."""
        if self._observations.path and self._definitions[0]:
            tracer = self._tracer
            dormant, tracer.is_dormant = tracer.is_dormant, False
            self._is_active, tracer.frame.level = True, -1
            self._enter_callback(0, self._observations.path[-1])
            self.end_statement()
            tracer.is_dormant = dormant

    # ---- The variables

    def with_hint(self, node: ast.AST, value: Value) -> Value:
        """Return the value of the hint for this node if that says more, or else the trace's own value."""
        seen = self._hints.get(node)
        if not seen or not says_less_than(value, seen):
            return value
        made = self._observed_values.of(seen, is_remade=True)
        is_placed = type(value) is Tensor and value.device and not value.is_guessed
        return self._observed_values.beside(made, value) if type(value) is Tensor and is_placed else made

    def global_named(self, name: str) -> Value | None:
        """Return the value of a kernel's variable that no traced cell has bound, and bind it."""
        if (
            not (seen := self._observations.evidence.variables.get(name))
            or (value := self._observed_values.of(seen)) is UNKNOWN
        ):
            return None
        self._tracer.flow.globals.variables[name] = Slot(value, 0)
        return value

    def match_remaining_globals(self) -> None:
        """Match the globals that the cells below the failed one have made; or all, if there is no failure."""
        matched = {
            live_value.path[0]
            for live_value in self._tracer.flow.live_values
            if live_value.frame is self._tracer.flow.globals
        }
        self._match_globals(lambda name: name not in matched)

    def _match_globals(self, is_wanted: Callable[[str], bool] = lambda name: True, is_recorded: bool = True) -> None:
        self._are_globals_matched |= is_recorded
        self._matcher.match_variables(
            self._tracer.flow.globals, self._observations.evidence.variables, is_wanted, is_recorded
        )


def _assigned_below(program: Program, observations: Observations) -> set[str]:
    """Return the misplaced variables that cells under the failed one have assigned."""
    failed = [
        site.document for site in observations.path[:1] if observations.misplaced and site.document in program.cells
    ]
    below = program.cells[program.cells.index(failed[0]) + 1 :] if failed else ()
    lines = (line for cell in below if cell.turn is not None for line in cell.statements)
    names = syntax.stored_names(syntax.own_nodes(lines))
    return {name for name in names if observations.evidence.variables.get(name) in observations.misplaced}
