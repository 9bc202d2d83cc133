"""Gather the changes of one round of porting, with the import and the device variable that they need."""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ...flow.survey import Survey
from ...flow.values import Frame
from ...knowledge import backends
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.document import Document
from ...source.site import Site
from .. import names
from .device_variable import Globals, Variable


@dataclass
class Speller:
    survey: Survey
    machines: tuple[str, ...]  # those on which a device that the program names has to be the best
    is_recent: bool = True  # PyTorch has the device-neutral functions
    changes: list[Change] = field(default_factory=list)
    _variables: dict[Document, Variable] = field(default_factory=dict)
    _deferred: dict[Site, Callable[[Variable], list[Change]]] = field(default_factory=dict)

    def torch(self, site: Site) -> str:
        """The name of torch there. It is imported if it has none."""
        for _, frame, time in self.survey.readings(site.node)[:1]:
            if name := names.library_name(frame, time, "torch"):
                return name
        if self.scope_of(site) not in self._variables:  # which has brought its own import
            self.changes += changes.insert_before(
                site.document, site.document.top_statement_of(site.node), "import torch"
            )
        return "torch"

    def test(self, site: Site, kind: str) -> str:
        return backends.IS_AVAILABLE[kind].format(torch=self.torch(site))

    def tests(self, torch: str) -> dict[str, str]:
        kinds = [kind for kind in backends.IS_AVAILABLE if kind != "xpu" or self.is_recent]
        return {kind: backends.IS_AVAILABLE[kind].format(torch=torch) for kind in kinds}

    def choice(self, torch: str, as_text: bool, cuda: str = '"cuda"', unless: str = "") -> str:
        """The one line. `cuda` is as the user spells it, and `unless` is their own switch for staying on the CPU."""
        quote = "'" if cuda.endswith("'") else '"'
        spelled = {kind: quote + kind + quote for kind in ("cpu", *backends.IS_AVAILABLE)} | {"cuda": cuda}
        tests = ({"cpu": unless} if unless else {}) | self.tests(torch)
        text = " else ".join([*(f"{spelled[kind]} if {test}" for kind, test in tests.items()), spelled["cpu"]])
        return text if as_text else f"{torch}.device({text})"

    def scope_of(self, site: Site) -> Document:
        """The cells share their globals, and each file has its own."""
        return self.survey.neighbours_of(site.document)[0]

    def in_order(self, sites: list[Site]) -> list[Site]:
        order = {document: position for position, document in enumerate(self.survey.documents)}
        return sorted(sites, key=lambda one: (order[one.document], syntax.start(one.node)))

    def own_variable(self, sites: list[Site]) -> Variable | None:
        return Globals(self.survey, sites[0], self.machines).own(sites)

    def variable(self, site: Site, everywhere: list[Site]) -> Variable:
        """The one for this site, and for all the others in its scope. It is made if there is none."""
        if (scope := self.scope_of(site)) not in self._variables:
            sites = self.in_order([one for one in everywhere if self.scope_of(one) is scope])
            self._variables[scope] = self.own_variable(sites) or self._new_variable(sites)
        return self._variables[scope]

    def defer(self, site: Site, edit: Callable[[Variable], list[Change]]) -> None:
        """For an edit that needs the variable, which is chosen once all its places are known."""
        self._deferred[site] = edit

    def write_deferred(self) -> None:
        for site, edit in self._deferred.items():
            with suppress(CannotEdit):
                self.changes += edit(self.variable(site, list(self._deferred)))

    def _new_variable(self, sites: list[Site]) -> Variable:
        known, (document, use) = Globals(self.survey, sites[0], self.machines), sites[0]
        variable, home = known.new(sites), known.home(sites[0])
        if not home:
            line = f"{variable.name} = {self.choice('torch', bool(variable.is_text))}"
            self.changes += changes.insert_before(document, document.top_statement_of(use), "import torch", line)
            return replace(variable, torch="torch")
        torch = self._torch_after(home)
        lines = [] if torch else ["import torch"]
        lines += [""] if len(home.document.statements_at(home.node.lineno)) == 1 else []
        lines += [f"{variable.name} = {self.choice(torch or 'torch', bool(variable.is_text))}"]
        self.changes += changes.insert_after(home.document, home.statement, *lines)
        return replace(variable, torch=torch or "torch")

    def _torch_after(self, statement: Site) -> str | None:
        flow = self.survey.flows["cuda"]
        time = next((one.end for one in flow.stretches if one.site == statement), self.survey.END)
        frame = Frame(statement.document, variables=self.survey.globals_of(statement.document, "cuda"))
        return names.library_name(frame, time, "torch")


def is_loose(site: Site) -> bool:
    """Whether any expression can stand there without brackets."""
    around = ast.stmt | ast.keyword | ast.Dict | ast.List | ast.arguments | ast.FormattedValue
    parent = site.parent
    return isinstance(parent, around) or (isinstance(parent, ast.Call) and site.node is not parent.func)
