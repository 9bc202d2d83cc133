"""Trace one program for several machines, to see where its course depends on the hardware."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..model.machine import ACCELERATORS, Machine
from ..model.program import Program
from ..source.document import Document
from ..source.site import Site
from .graph import Call, Flow
from .interpreter import Interpreter
from .kernel_view import Observations
from .values import Frame, Symbol, Table, Value, options_of, truth


class Reading(NamedTuple):
    """The value of an expression, at one time that it was read."""

    value: Value
    frame: Frame
    time: int


class _RecordingInterpreter(Interpreter):
    """An interpreter that keeps the value of every expression, for a machine with one device of a kind."""

    def __init__(self, program: Program, kind: str) -> None:
        super().__init__(program, Machine(() if kind == "cpu" else (f"{kind}:0",), kind == "cuda"), Observations())
        self.readings: defaultdict[ast.AST, list[Reading]] = defaultdict(list)
        self.trace()

    def evaluate(self, node: ast.expr) -> Value:
        value = super().evaluate(node)
        self.readings[node].append(Reading(value, self.frame, self.memory.time))
        return value

    def method(self, owner: Value, name: str, site: Site) -> Value:
        value = super().method(owner, name, site)
        self.readings[site.node].append(Reading(value, self.frame, self.memory.time))
        return value

    def globals_of(self, document: Document) -> Table:
        return self._modules[document].attributes if document in self._modules else self.flow.globals.variables

    def trace(self) -> Flow:
        """Trace the program, and also the methods that nothing is seen to call, since a framework may."""
        super().trace()
        read = {defined.node for defined in self.functions if defined.is_called}
        for function in self.functions:
            if function.node not in read and function.document in self.program.cells:
                read.add(function.node)
                self.read_uncalled(function)
        return self.flow


class Survey:
    """The traces of a program on several machines. Each machine is named by the kind of its best device."""

    END = 2**62  # a time after every other

    def __init__(self, program: Program, also: str = "cpu") -> None:
        self.program = program
        self.machines = tuple(dict.fromkeys(("cuda", "mps", "cpu", also)))
        first = _RecordingInterpreter(program, "cuda")
        may_differ = any(document.mentioning(*ACCELERATORS, "accelerator") for document in first.flow.documents)
        interpreters = {
            kind: _RecordingInterpreter(program, kind) if may_differ and kind != "cuda" else first
            for kind in self.machines
        }
        self.flows = {kind: interpreter.flow for kind, interpreter in interpreters.items()}
        self._interpreters = interpreters
        self._readings = {kind: interpreter.readings for kind, interpreter in interpreters.items()}

    @property
    def documents(self) -> list[Document]:
        """The cells and files that any trace has read."""
        return list(dict.fromkeys(document for flow in self.flows.values() for document in flow.documents))

    def neighbours_of(self, document: Document) -> list[Document]:
        """Return the documents that share their globals with this one, in order."""
        cells = [cell for cell in self.program.cells if not cell.writes]
        return cells if document in cells else [document]

    def globals_of(self, document: Document, machine: str) -> Table:
        return self._interpreters[machine].globals_of(document)

    def calls(self) -> Iterator[Call]:
        return (call for flow in self.flows.values() for call in flow.calls)

    def has_call(self, *names: str) -> bool:
        return any(call.name in names for call in self.calls())

    def readings(self, node: ast.AST, *machines: str) -> list[Reading]:
        """Return the readings of an expression on these machines, or else on all."""
        return [reading for kind in machines or self.machines for reading in self._readings[kind].get(node, ())]

    def values(self, node: ast.AST, *machines: str) -> list[Value]:
        """Return each value that an expression may have on these machines, or else on all."""
        return [option for reading in self.readings(node, *machines) for option in options_of(reading.value)]

    def names(self, node: ast.AST) -> set[str]:
        """Return the qualified names in a library that an expression may stand for."""
        return {value.name for value in self.values(node) if type(value) is Symbol}

    def reached_on(self, node: ast.AST) -> set[str]:
        """Return the machines on which an expression is read."""
        return {kind for kind in self.machines if node in self._readings[kind]}

    def verdict(self, test: ast.expr, machine: str) -> bool | None:
        """Return the outcome of a test on one machine, or None if it may go either way."""
        verdicts = set(map(truth, self.values(test, machine)))
        return verdicts.pop() if len(verdicts) == 1 else None

    def is_about_hardware(self, test: ast.expr) -> bool:
        """Return whether a test's outcome differs between the machines that come to it."""
        reached = self.reached_on(test)
        return len({self.verdict(test, kind) for kind in reached}) > 1
