"""Gather the changes of one round of porting, with the import and the device variable that they need."""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ..flow.survey import Survey
from ..flow.values import Frame
from ..libraries import backends
from ..placement import names
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from ..source.document import Document
from ..source.site import Site
from .device_variable import DeviceVariable, GlobalDevices, local_variable


@dataclass
class PortWriter:
    """Collects the changes to one version of a program, and writes the expressions that they share."""

    survey: Survey
    machines: tuple[str, ...]  # those on which a device that the program names has to be the best
    version: tuple[int, ...] = ()  # PyTorch's, if it is known
    may_drop_number: bool = False  # of the only GPU that the program names, since asking for it has just failed
    changes: list[Change] = field(default_factory=list)
    _variables: dict[Document, DeviceVariable] = field(default_factory=dict)
    _deferred: dict[Site, Callable[[DeviceVariable], list[Change]]] = field(default_factory=dict)

    def blank(self) -> "PortWriter":
        """Return a writer for the same program, with no changes yet."""
        return replace(self, changes=[], _variables={}, _deferred={})

    def supports(self, release: tuple[int, ...]) -> bool:
        """Whether the edits may use what came with this release of PyTorch."""
        return not self.version or self.version >= release

    @property
    def is_recent(self) -> bool:
        """Whether PyTorch has the functions that serve any device, such as `torch.get_device_module`."""
        return self.supports(backends.DEVICE_NEUTRAL_SINCE)

    def torch(self, site: Site) -> str:
        """Return the name of torch at a site, adding an import if it has none."""
        has_import = self.scope_of(site) in self._variables  # a new variable has brought one
        return (self._name_of(site, "torch") or "torch") if has_import else self.library(site, "torch")

    def library(self, site: Site, library: str) -> str:
        """Return the name of a library at a site, adding an import if it has none."""
        if name := self._name_of(site, library):
            return name
        top = site.document.top_statement_of(site.node)
        self.changes += changes.insert_before(site.document, top, f"import {library}")
        return library

    def _name_of(self, site: Site, library: str) -> str | None:
        readings = self.survey.readings(site.node)
        return names.library_name(readings[0].frame, readings[0].time, library) if readings else None

    def test(self, site: Site, kind: str) -> str:
        """Return the test that one kind of accelerator is available."""
        return backends.IS_AVAILABLE[kind].format(torch=self.torch(site))

    def _tests(self, torch: str) -> dict[str, str]:
        kinds = [kind for kind in backends.IS_AVAILABLE if kind != "xpu" or self.is_recent]
        return {kind: backends.IS_AVAILABLE[kind].format(torch=torch) for kind in kinds}

    def any_accelerator(self, torch: str) -> str:
        """Return the test that any accelerator is available."""
        if self.supports(backends.ACCELERATOR_SINCE):
            return f"{torch}.accelerator.is_available()"
        return " or ".join(self._tests(torch).values())

    def best(self, torch: str, as_text: bool, has_accelerator: bool = False) -> str:
        """Return an expression for the best device. `has_accelerator` says that the code runs only with one."""
        if not self.supports(backends.ACCELERATOR_SINCE):
            text = "".join(f'"{kind}" if {test} else ' for kind, test in self._tests(torch).items()) + '"cpu"'
            return text if as_text else f"{torch}.device({text})"
        if has_accelerator:
            return f"{torch}.accelerator.current_accelerator(){'.type' * as_text}"
        device = f'{torch}.accelerator.current_accelerator(check_available=True) or {torch}.device("cpu")'
        return f"({device}).type" if as_text else device

    def scope_of(self, site: Site) -> Document:
        """Return the document that stands for a site's globals. The cells share theirs, and each file has its own."""
        return self.survey.neighbours_of(site.document)[0]

    def in_order(self, sites: list[Site]) -> list[Site]:
        order = {document: position for position, document in enumerate(self.survey.documents)}
        return sorted(sites, key=lambda site: (order[site.document], syntax.start(site.node)))

    def own_variable(self, sites: list[Site]) -> DeviceVariable | None:
        """Find a global of the program's that has the best device at all of these sites."""
        return GlobalDevices(self.survey, sites[0], self.machines).own(sites)

    def variable(self, site: Site, everywhere: list[Site]) -> DeviceVariable:
        """Return the device variable for a site and for all of `everywhere` in its scope, adding one if need be."""
        if (scope := self.scope_of(site)) not in self._variables:
            sites = self.in_order([use for use in everywhere if self.scope_of(use) is scope])
            self._variables[scope] = self.own_variable(sites) or self._new_variable(sites)
        return self._variables[scope]

    def defer(self, site: Site, edit: Callable[[DeviceVariable], list[Change]]) -> None:
        """Put off an edit that needs the device variable, which is chosen once all its uses are known."""
        self._deferred[site] = edit

    def write_deferred(self) -> None:
        """Choose the variables for the deferred edits, and make those edits."""
        local = {site: not self.own_variable([site]) and local_variable(self.survey, site) for site in self._deferred}
        for site, edit in self._deferred.items():
            with suppress(CannotEdit):
                self.changes += edit(local[site] or self.variable(site, [use for use in local if not local[use]]))

    def _new_variable(self, sites: list[Site]) -> DeviceVariable:
        known, (document, use) = GlobalDevices(self.survey, sites[0], self.machines), sites[0]
        variable, home = known.new(sites), known.home(sites[0])
        if not home:
            line = f"{variable.name} = {self.best('torch', bool(variable.is_text))}"
            self.changes += changes.insert_before(document, document.top_statement_of(use), "import torch", line)
            return replace(variable, torch="torch")
        torch = self._torch_after(home)
        lines = [] if torch else ["import torch"]
        lines += [""] if len(home.document.statements_at(home.node.lineno)) == 1 else []
        lines += [f"{variable.name} = {self.best(torch or 'torch', bool(variable.is_text))}"]
        self.changes += changes.insert_after(home.document, home.statement, *lines)
        return replace(variable, torch=torch or "torch")

    def _torch_after(self, statement: Site) -> str | None:
        """Return the name that torch has after a top-level statement, if it has one."""
        flow = self.survey.flows["cuda"]
        time = next((interval.end for interval in flow.intervals if interval.site == statement), self.survey.END)
        frame = Frame(statement.document, variables=self.survey.globals_of(statement.document, "cuda"))
        return names.library_name(frame, time, "torch")


def both(condition: Site | None, test: str) -> str:
    """Join the user's own condition, if there is one, to a test with `and`."""
    if not condition:
        return test
    if isinstance(condition.node, ast.Constant):
        return test if condition.node.value else condition.text
    return (
        f"({condition.text}) and {test}"
        if isinstance(condition.node, ast.BoolOp | ast.IfExp)
        else f"{condition.text} and {test}"
    )


def replaced(site: Site, text: str) -> list[Change]:
    """Replace an expression with another, in brackets if it needs those there."""
    is_compound = isinstance(ast.parse(text, mode="eval").body, ast.IfExp | ast.BoolOp | ast.Compare)
    return changes.replace(*site, f"({text})" if is_compound and not needs_no_brackets(site) else text)


def needs_no_brackets(site: Site) -> bool:
    """Whether any expression could replace the site without brackets."""
    around = ast.stmt | ast.keyword | ast.Dict | ast.List | ast.arguments | ast.FormattedValue
    parent = site.parent
    return isinstance(parent, around) or (isinstance(parent, ast.Call) and site.node is not parent.func)
