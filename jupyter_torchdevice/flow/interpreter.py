"""Read a whole program: its cells in order, the user's modules that they import, and what is never called."""

import ast
import builtins
from collections.abc import Callable
from functools import partial

from ..libraries.names import behaviour_of, canonical
from ..libraries.stub_files import Stub, imported_by, stub_for
from ..model.machine import Machine
from ..model.program import Program
from ..source.document import Document
from ..source.site import Site
from .budget import OutOfBudget
from .graph import Flow, Interval
from .kernel_view import KernelView, Observations
from .statements import Statements
from .stubs import Stubs
from .values import Constant, Frame, Function, Object, Symbol, Value, constant

_STARS = "*"  # among a frame's variables: the libraries whose names it has imported with `*`


class Interpreter(Statements):
    """The whole abstract interpreter. Make a new one for each trace."""

    def __init__(self, program: Program, machine: Machine, observations: Observations) -> None:
        super().__init__(program, machine, Frame(Document("")))
        self.functions, self.classes = [], {}
        self.stubs = Stubs(self, self.execute)
        self.kernel_view = KernelView(self, observations, self.classes, self.functions, self.stubs)
        self._modules: dict[Document, Object] = {}
        self.memory.store(self.frame.variables, "__name__", Constant("__main__"))

    def is_failing(self, site: Site) -> bool:
        return self.user_frame.level is not None and self.kernel_view.is_failing(site)

    def trace(self) -> Flow:
        """Read the cells in order, and then the functions that nothing has called. Return the flow."""
        cells = [cell for cell in self.program.cells if not cell.writes]
        latest_turn, last_run = -1, max((n for n, cell in enumerate(cells) if cell.turn is not None), default=None)
        is_edited = False
        for position, cell in enumerate(cells):
            # A cell that ran before an edit, or out of order, has proved nothing about the notebook as it now is.
            is_edited |= cell.is_edited
            is_in_order = cell.turn is not None and cell.turn > latest_turn and not is_edited
            self.has_run = is_in_order and (
                not self.kernel_view.assigned_below if self.kernel_view.has_failed_in(cell) else cell.passed
            )
            latest_turn = max(latest_turn, -1 if cell.turn is None else cell.turn)
            self._read_cell(cell)
            if position == last_run:
                self.kernel_view.match_remaining_globals()
        self.has_run, self.is_dormant = False, True
        self.kernel_view.trace_failure_outside_cells()
        for function in [defined for defined in self.functions if not defined.is_called and not defined.defined_in]:
            if not function.is_called and not function.parent.function and not function.document.path:
                self.read_uncalled(function)
        return self.flow

    def read_uncalled(self, function: Function) -> None:
        """Read a function that nothing is seen to call, and keep nothing that it assigns."""
        site = Site(function.document, function.node)
        with self.memory.tentatively():
            self._guarded(site, partial(self.invoke, function, site, []))

    def _read_cell(self, cell: Document) -> None:
        top = self.flow.globals
        self.frame = Frame(cell, variables=top.variables)
        self.flow.documents.append(cell)
        self.kernel_view.after_statement(cell, None)
        for statement in cell.statements:
            site, started = Site(cell, statement), self.memory.tick()
            if is_failed := self.kernel_view.begin_statement(site):
                self.has_run = False
            self._guarded(site, partial(self.execute, statement), is_failed)
            if is_failed:
                self.kernel_view.end_statement()
            self.kernel_view.after_statement(cell, statement)
            self.flow.intervals.append(Interval(site, started, self.memory.tick()))
            self.flow.failed = self.flow.intervals[-1] if is_failed else self.flow.failed

    def _guarded(self, site: Site, action: Callable[[], object], is_failed: bool = False) -> None:
        """Read a top-level statement or an uncalled function. If it meets a limit, note that and go on."""
        self.budget.begin_statement(is_failed)
        self.globals_read = self.flow.globals_read.setdefault(site.document.top_statement_of(site.node), set())
        state = self.frame, self.loops, self.uncertainty, self.undecided_since, self.is_repeating
        try:
            action()
        except (OutOfBudget, RecursionError):
            self.flow.cut_short = self.flow.cut_short or site
            self.frame, self.loops, self.uncertainty, self.undecided_since, self.is_repeating = state

    # ---- Imports

    def bind_import(self, node: ast.Import | ast.ImportFrom) -> None:
        bind = partial(self.memory.store, self.frame.variables, site=self.site(node), by=self.frame)
        if self.frame.is_stub:
            for local, meaning in imported_by(node).items():
                is_helper = meaning.startswith("tracing.")  # it has to be a function, to serve as a method
                bind(local, (is_helper and self.stubs.find(meaning, self.site(node))) or Symbol(canonical(meaning)))
            return
        for alias in node.names:
            if isinstance(node, ast.Import):
                root, *rest = alias.name.split(".")
                if alias.asname or not rest or not self.program.module(alias.name):
                    bind(alias.asname or root, self._module(alias.name if alias.asname else root))
                else:
                    package = self._module(alias.name)
                    for part in reversed(rest):
                        package = self.instance("other", None, **{part: package})
                    bind(root, package)
                continue
            name = self._absolute(node)
            module = self._module(name)
            if alias.name != "*":
                is_file = self.program.module(f"{name}.{alias.name}".lstrip("."))
                found = (
                    self._module(f"{name}.{alias.name}".lstrip("."))
                    if is_file
                    else self.attribute(module, alias.name, self.site(node))
                )
                bind(alias.asname or alias.name, found)
            elif type(module) is Object:
                for key, slot in module.attributes.items():
                    bind(key, slot.value) if key == _STARS or not str(key).startswith("_") else None
            else:
                for key, meaning in (stub.exports if (stub := stub_for(name)) else {}).items():
                    bind(key, Symbol(canonical(meaning)))
                bind(_STARS, Constant((*self._stars(), name)))

    def _absolute(self, node: ast.ImportFrom) -> str:
        """Return the absolute name of the module that a `from` import reads."""
        package = str(constant(self._Name(ast.Name("__name__")))).split(".")
        is_package = self.frame.document.path and self.frame.document.path.name == "__init__.py"
        above = package[: len(package) - node.level + bool(is_package)] if node.level else []
        return ".".join(filter(None, [*above, node.module]))

    def _module(self, name: str) -> Value:
        """Return a module: the user's own, which is read at its first import, or else a library's name."""
        if not (document := self.program.module(name)):
            return Symbol(canonical(name))
        if document not in self._modules:
            made = self._modules[document] = self.instance("other", None, name, __name__=Constant(name))
            self.flow.documents.append(document)
            outer, self.frame = self.frame, Frame(document, variables=made.attributes)
            try:
                self.block(document.statements)
            finally:
                self.frame = outer
        return self._modules[document]

    def _stars(self) -> tuple[str, ...]:
        """Return the libraries that the current frame has imported with `*`."""
        slot = self.frame.find(_STARS, self.memory.time)
        return tuple(constant(slot.value)) if slot else ()  # type: ignore[arg-type]

    def resolve_unbound(self, name: str) -> Value | None:
        """Look a name up among a stub's globals, the kernel's variables, or the libraries imported with `*`."""
        if type(stub := self.frame.document) is Stub and self.frame.call:
            return self.stubs.global_named(stub, name, self.frame.call)
        if not self.frame.document.path and (seen := self.kernel_view.global_named(name)):
            return seen
        guesses = (f"{canonical(module)}.{name}" for module in reversed(self._stars()))
        is_new = not hasattr(builtins, name)
        return next((Symbol(guess) for guess in guesses if is_new and self._is_described(guess)), None)

    def _is_described(self, name: str) -> bool:
        """Return whether a table or a stub knows a qualified name."""
        anywhere = Site(self.frame.document, ast.Pass())
        return behaviour_of(name) != "unknown" or self.stubs.find(name, anywhere) is not None
