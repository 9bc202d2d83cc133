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
from .device_variable import Globals, Variable, local_variable


@dataclass
class Speller:
    survey: Survey
    machines: tuple[str, ...]  # those on which a device that the program names has to be the best
    version: tuple[int, ...] = ()  # PyTorch's, if it is known
    may_drop_number: bool = False  # of the only GPU that the program names, since asking for it has just failed
    changes: list[Change] = field(default_factory=list)
    _variables: dict[Document, Variable] = field(default_factory=dict)
    _deferred: dict[Site, Callable[[Variable], list[Change]]] = field(default_factory=dict)

    def blank(self) -> "Speller":
        """One for the same text, with no changes yet."""
        return replace(self, changes=[], _variables={}, _deferred={})

    def has(self, release: tuple[int, ...]) -> bool:
        """Whether the edits may use what came with this release of PyTorch."""
        return not self.version or self.version >= release

    @property
    def is_recent(self) -> bool:
        return self.has(backends.DEVICE_NEUTRAL_SINCE)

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

    def _tests(self, torch: str) -> dict[str, str]:
        kinds = [kind for kind in backends.IS_AVAILABLE if kind != "xpu" or self.is_recent]
        return {kind: backends.IS_AVAILABLE[kind].format(torch=torch) for kind in kinds}

    def any_accelerator(self, torch: str) -> str:
        """The test for one."""
        if self.has(backends.ACCELERATOR_SINCE):
            return f"{torch}.accelerator.is_available()"
        return " or ".join(self._tests(torch).values())

    def best(self, torch: str, as_text: bool, has_one: bool = False) -> str:
        """The best device of any machine. `has_one` is for code that runs only where there is an accelerator."""
        if not self.has(backends.ACCELERATOR_SINCE):
            text = "".join(f'"{kind}" if {test} else ' for kind, test in self._tests(torch).items()) + '"cpu"'
            return text if as_text else f"{torch}.device({text})"
        if has_one:
            return f"{torch}.accelerator.current_accelerator(){'.type' * as_text}"
        device = f'{torch}.accelerator.current_accelerator(check_available=True) or {torch}.device("cpu")'
        return f"({device}).type" if as_text else device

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
        local = {site: not self.own_variable([site]) and local_variable(self.survey, site) for site in self._deferred}
        for site, edit in self._deferred.items():
            with suppress(CannotEdit):
                self.changes += edit(local[site] or self.variable(site, [one for one in local if not local[one]]))

    def _new_variable(self, sites: list[Site]) -> Variable:
        known, (document, use) = Globals(self.survey, sites[0], self.machines), sites[0]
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
        flow = self.survey.flows["cuda"]
        time = next((one.end for one in flow.stretches if one.site == statement), self.survey.END)
        frame = Frame(statement.document, variables=self.survey.globals_of(statement.document, "cuda"))
        return names.library_name(frame, time, "torch")


def both(wish: Site | None, test: str) -> str:
    """A test that holds only if the user's own does too."""
    if not wish:
        return test
    if isinstance(wish.node, ast.Constant):
        return test if wish.node.value else wish.text
    return f"({wish.text}) and {test}" if isinstance(wish.node, ast.BoolOp | ast.IfExp) else f"{wish.text} and {test}"


def replaced(site: Site, text: str) -> list[Change]:
    """Replace an expression with another, in brackets if it needs those there."""
    is_compound = isinstance(ast.parse(text, mode="eval").body, ast.IfExp | ast.BoolOp | ast.Compare)
    return changes.replace(*site, f"({text})" if is_compound and not is_loose(site) else text)


def is_loose(site: Site) -> bool:
    """Whether any expression can stand there without brackets."""
    around = ast.stmt | ast.keyword | ast.Dict | ast.List | ast.arguments | ast.FormattedValue
    parent = site.parent
    return isinstance(parent, around) or (isinstance(parent, ast.Call) and site.node is not parent.func)
