"""The one line that picks a device, and the variable that it is kept in."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, takewhile

from ...flow.survey import Survey
from ...flow.values import Constant, Device, Frame, Slot, Value, device_of, options_of
from ...knowledge import backends
from ...model.machine import is_accelerator
from ...source import changes, syntax
from ...source.changes import Change
from ...source.document import Document
from ...source.site import Site
from .. import names

_NAMES = ("device", "DEVICE", "best_device")


@dataclass(frozen=True)
class Variable:
    name: str
    is_text: bool | None  # it is a string, and no `torch.device`; None if it is each in turn
    has_index: bool = False
    torch: str = "torch"

    @property
    def as_text(self) -> str:
        return self.name if self.is_text else f"str({self.name})"

    @property
    def as_device(self) -> str:
        return self.name if self.is_text is False else f"{self.torch}.device({self.name})"

    @property
    def kind(self) -> str:
        """An expression for `cuda`, and not `cuda:0`."""
        return self.name if self.is_text and not self.has_index else f"{self.as_device}.type"

    def is_accelerator(self, is_it: bool = True) -> str:
        return f'{self.name if self.is_text else self.kind} {"!=" if is_it else "=="} "cpu"'


@dataclass
class Speller:
    """It gathers the changes of one round, with the imports and the variable that they need."""

    survey: Survey
    is_recent: bool = True  # PyTorch has the device-neutral functions
    changes: list[Change] = field(default_factory=list)
    settled: set[ast.AST] = field(default_factory=set)  # the values that this round makes portable
    _variables: dict[Document | None, Variable] = field(default_factory=dict)
    _importing: set[Document | None] = field(default_factory=set)

    def torch(self, site: Site) -> str:
        """The name of torch there. It is imported if it has none."""
        for _, frame, time in self.survey.readings(site.node)[:1]:
            if name := names.library_name(frame, time, "torch"):
                return name
        return self._imported(site.document, site.document.top_statement_of(site.node))

    def _imported(self, document: Document, before: ast.stmt) -> str:
        self.changes += changes.insert_before(document, before, "import torch")
        return "torch"

    def tests(self, torch: str) -> dict[str, str]:
        kinds = [kind for kind in backends.IS_AVAILABLE if kind != "xpu" or self.is_recent]
        return {kind: backends.IS_AVAILABLE[kind].format(torch=torch) for kind in kinds}

    def choice(self, torch: str, as_text: bool, cuda: str = '"cuda"', unless: str = "") -> str:
        """`unless` is the user's own switch for staying on the CPU."""
        quote = cuda[-1] if cuda[-1] in "'\"" else '"'
        ways = [f"{quote}cpu{quote} if {unless}"] if unless else []
        ways += [
            f"{cuda if kind == 'cuda' else quote + kind + quote} if {test}" for kind, test in self.tests(torch).items()
        ]
        text = " else ".join([*ways, f"{quote}cpu{quote}"])
        return text if as_text else f"{torch}.device({text})"

    # ---- The variable

    def own_variable(self, sites: list[Site]) -> Variable | None:
        """A variable of the program's that has the best device at all of these."""
        for name, slots in self._globals(sites[0]):
            is_portable = all(map(self._is_best, slots))
            if is_portable and all(self._is_seen_from(site, name, slots) for site in sites):
                return self._described(name, slots, sites[0])
        return None

    def variable(self, sites: list[Site]) -> Variable:
        """For places in the cells, or in one file, the first of them first. It is made if there is none."""
        scope = self.scope_of(sites[0])
        if scope not in self._variables:
            self._variables[scope] = self.own_variable(sites) or self._new_variable(sites)
        return self._variables[scope]

    def scope_of(self, site: Site) -> Document | None:
        """The cells share their globals, and each file has its own."""
        return None if site.document in self.survey.program.cells and not site.document.writes else site.document

    def _top_frame(self, site: Site) -> Frame:
        readings = self.survey.readings(site.node, "cuda") or self.survey.readings(site.node)
        return [*readings[0].frame.scopes()][-1] if readings else self.survey.flows["cuda"].globals

    def _globals(self, site: Site) -> Iterator[tuple[str, list[Slot]]]:
        for name, latest in self._top_frame(site).variables.items():
            if isinstance(name, str) and name.isidentifier():
                yield name, list(assignments(latest))

    def _is_best(self, slot: Slot) -> bool:
        """With CUDA it is the GPU, and it was picked by a test, or will be after this round."""
        statement = slot.site and slot.site.statement
        if getattr(statement, "value", None) in self.settled:
            return True
        return _is_a_gpu(slot.value) and not any(getattr(one, "follows", None) for one in options_of(slot.value))

    def _is_seen_from(self, site: Site, name: str, slots: list[Slot]) -> bool:
        for _, frame, time in self.survey.readings(site.node, "cuda"):
            found = frame.find(name, time)
            if not found or not (found in slots or _is_a_gpu(found.value)):
                return False
        function = site.document.function_of(site.node)
        is_local = function and name in syntax.local_names(function)
        return not is_local or all(
            name in frame.variables and frame.variables[name].at(time)
            for _, frame, time in self.survey.readings(site.node, "cuda")
        )

    def _described(self, name: str, slots: list[Slot], site: Site) -> Variable:
        values = [one for slot in slots for one in options_of(slot.value)]
        texts = [slot.site.statement for slot in slots if slot.site]
        forms = {type(one) is not Device for one in values}
        has_index = any("cuda:" in ast.unparse(one) for one in texts) or any(
            type(one) is Constant and ":" in str(one.value) for one in values
        )
        torch = names.library_name(self._top_frame(site), 2**62, "torch") or "torch"
        return Variable(name, forms.pop() if len(forms) == 1 else None, has_index, torch)

    def _new_variable(self, sites: list[Site]) -> Variable:
        top, known = self._top_frame(sites[0]), dict(self._globals(sites[0]))
        functions = filter(None, (site.document.function_of(site.node) for site in sites))
        hidden = {name for one in functions for name in (*syntax.local_names(one), *_parameters(one))}
        candidates = (name for some in (_NAMES, (f"device_{n}" for n in count(2))) for name in some)
        name = next(one for one in candidates if one not in hidden and all(map(self._is_best, known.get(one, ()))))
        later = self._described(name, known[name], sites[0]) if name in known else Variable(name, False)
        (document, statement), is_after = self._home(sites[0], top)
        time = next((one.end for one in self.survey.flows["cuda"].stretches if one.site.node is statement), 2**62)
        torch = names.library_name(top, time, "torch")
        lines = [*(() if torch else ["import torch"]), f"{name} = {self.choice(torch or 'torch', bool(later.is_text))}"]
        assert isinstance(statement, ast.stmt)
        if is_after:
            self.changes += (
                changes.insert_after(document, statement, *lines[:-1], "", lines[-1])
                if _ends_its_line(document, statement)
                else changes.insert_after(document, statement, *lines)
            )
        else:
            self.changes += changes.insert_before(document, statement, *lines)
        return Variable(name, later.is_text, later.has_index, torch or "torch")

    def _home(self, first: Site, top: Frame) -> tuple[Site, bool]:
        """A statement, and whether the line goes after it: the imports that bring torch, or else the first use."""
        use = first.at(first.document.top_statement_of(first.node))
        documents = [first.document] if self.scope_of(first) else self.survey.program.cells
        everything = (
            Site(one, line) for one in documents if one is first.document or not one.writes for line in one.statements
        )
        earlier = list(takewhile(lambda one: one != use, everything))
        bringing = (
            slot.site
            for latest in top.variables.values()
            for slot in assignments(latest)
            if getattr(slot.value, "name", "").partition(".")[0] == "torch" and slot.site in earlier
        )
        if (start := min(map(earlier.index, bringing), default=None)) is None:
            return use, False
        # It is read once, when the first test for CUDA is made.
        start = max([start, *(at for at, one in enumerate(earlier) if "_VISIBLE_DEVICES" in one.text)])
        rest = takewhile(lambda one: one.document is earlier[start].document, earlier[start:])
        before_definitions = takewhile(lambda one: not hasattr(one.node, "body"), rest)
        return [earlier[start], *(one for one in before_definitions if syntax.is_import(one.node))][-1], True


def assignments(latest: Slot | None) -> Iterator[Slot]:
    while latest:
        yield latest
        latest = latest.previous


def _is_a_gpu(value: Value) -> bool:
    devices = [one for one in options_of(value) if type(one) is Device or isinstance(getattr(one, "value", 0), str)]
    return len(devices) == len(options_of(value)) and any(is_accelerator(device_of(one)) for one in devices)


def _parameters(function: syntax.Function) -> list[str]:
    return [one.arg for one in ast.walk(function.args) if isinstance(one, ast.arg)]


def _ends_its_line(document: Document, statement: ast.stmt) -> bool:
    return len(document.statements_at(statement.lineno)) == 1
