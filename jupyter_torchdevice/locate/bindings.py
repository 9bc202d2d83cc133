"""Follow a name back to the statements that gave it its value."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from types import FunctionType

from ..runtime.live import read
from ..source import syntax
from ..source.document import Document
from .forecast import Forecast
from .scopes import Scope, Site

_MANY = 50  # of more statements than this, a search reads only those that mention the name


@dataclass(frozen=True)
class Binding:
    scope: Scope
    target: ast.expr | ast.arg
    binder: ast.AST  # an assignment, a loop, a comprehension's clause, a function, or any other statement
    value: ast.expr | None = None  # what the target is given, where that has an expression of its own

    @property
    def site(self) -> Site:
        return Site(self.scope, self.target)  # type: ignore[arg-type]

    @property
    def iterable(self) -> Site | None:
        """What the loop goes over, if this is a loop's variable."""
        return self.site.at(self.binder.iter) if isinstance(self.binder, ast.For | ast.comprehension) else None

    @property
    def is_parameter(self) -> bool:
        return isinstance(self.target, ast.arg)


def bindings_in(scope: Scope, nodes: Iterable[ast.AST], wanted: str) -> Iterator[Binding]:
    """The bindings, among `nodes`, of a name or of any attribute called `.name`."""
    for node in nodes:
        match node:
            case ast.Name(ctx=ast.Store()) if node.id == wanted:
                yield binding_of(scope, node)
            case ast.Attribute(ctx=ast.Store()) if f".{node.attr}" == wanted:
                yield binding_of(scope, node)


def binding_of(scope: Scope, target: ast.expr) -> Binding:
    lineage = list(scope.document.lineage(target))
    binder = next(part for part in lineage[1:] if not isinstance(part, ast.Tuple | ast.List | ast.Starred))
    if not isinstance(binder, ast.Assign | ast.AnnAssign | ast.NamedExpr):
        return Binding(scope, target, binder)
    value, patterns = binder.value, lineage[: lineage.index(binder)][::-1]
    for outer, inner in pairwise(patterns):
        names, values = syntax.items_of(outer), syntax.items_of(value)
        if not names or len(names) != len(values):
            return Binding(scope, target, binder)
        value = next(given for name, given in zip(names, values, strict=True) if name is inner)
    return Binding(scope, target, binder, value)


def _is_certain(binding: Binding, name: str, statement: ast.stmt) -> bool:
    """Whether `statement` binds the name whichever way each `if` around this binding goes."""
    for part in binding.scope.document.lineage(binding.target):
        ways = (part.body, part.orelse) if isinstance(part, ast.If) else ()
        if not all(any(bindings_in(binding.scope, syntax.own_nodes(way), name)) for way in ways):
            return False
        if part is statement:
            break
    return True


class Trail:
    """Looks backwards from wherever the forecast has got to."""

    def __init__(self, forecast: Forecast) -> None:
        self.forecast, self.failure = forecast, forecast.failure
        self._scopes: dict[Document, Scope] = {}
        if self.failure.top and not self.failure.top.scope.function:
            self._scopes[self.failure.cell] = self.failure.top.scope
        failed = self.failure.cell
        self.cells = [failed if cell.turn == failed.turn else cell for cell in self.failure.notebook.cells()]

    def top_scope(self, document: Document, namespace: dict[str, object] | None = None) -> Scope:
        if document not in self._scopes:
            self._scopes[document] = Scope(document, None, namespace or self.failure.namespace)
        return self._scopes[document]

    def site(self, document: Document, node: syntax.Node) -> Site:
        """Any node as a site. In a function that is not running, only the globals are known."""
        function = document.function_of(node)
        running = (one.scope for one in self.failure.sites if function and one.scope.function is function)
        if scope := next(running, None):
            return Site(scope, node)
        if not function:
            return Site(self.top_scope(document), node)
        unknown = {one.arg: read.UNKNOWN for one in ast.walk(function.args) if isinstance(one, ast.arg)}
        return Site(Scope(document, function, self.top_scope(document).namespace, unknown), node)

    @property
    def now(self) -> Site | None:
        """The top-level statement that is running."""
        top = self.failure.top
        return top.at(top.scope.statement) if top and top.scope.statement else None

    def documents(self, scope: Scope) -> list[Document]:
        """Where the globals of a scope are bound and read."""
        if scope.document.path:
            self.top_scope(scope.document, scope.namespace)
            return [scope.document]
        return self.cells

    def up_to(self, cell: Document) -> list[Document]:
        """The cells from the top down to this one."""
        return self.cells[: self.cells.index(cell) + 1] if cell in self.cells else []

    def position(self, site: Site) -> tuple[int, tuple[int, int]]:
        """For putting sites in the order of the notebook. A file comes before every cell."""
        return self.cells.index(site.document) if site.document in self.cells else -1, syntax.start(site.node)

    def has_run(self, site: Site) -> bool:
        """Whether top-level code at `site` comes before `now`."""
        if site.document is self.failure.cell and self.now:
            return syntax.start(site.node) < syntax.start(self.now.node)
        return site.document.path is not None or (site.document.turn is not None and site.document.passed)

    # ---- Names

    def bindings(self, name: str, site: Site) -> list[Binding]:
        """The bindings whose value a read of `name` at `site` may get, the latest first."""
        scope, document = site.scope, site.document
        found: list[Binding] = []
        for part in document.lineage(site.node):
            parent = document.parent(part)
            if isinstance(parent, syntax.Comprehension):
                targets: Iterable[ast.AST] = (node for clause in parent.generators for node in ast.walk(clause.target))
                if own := list(bindings_in(scope, targets, name)):
                    return own
            if isinstance(part, ast.stmt):
                if self._search(scope, document.statements_before(part), name, found):
                    return found
                targets = ast.walk(parent.target) if isinstance(parent, ast.For | ast.AsyncFor) else ()
                if own := list(bindings_in(scope, targets, name)):
                    return found + own
            if parent is scope.function and parent:
                given = (one for one in ast.walk(parent.args) if isinstance(one, ast.arg) and one.arg == name)
                found += [Binding(scope, parameter, parent) for parameter in given]
                return found if name in scope.variables else found + self._global_bindings(name, scope)
        return found if document.path else found + self._earlier_bindings(name, document)

    def _global_bindings(self, name: str, scope: Scope) -> list[Binding]:
        if scope.document.path:
            found: list[Binding] = []
            self._search(self.top_scope(scope.document, scope.namespace), scope.document.statements, name, found)
            return found
        return self.bindings(name, self.now) if self.now and not self.now.scope.function else []

    def _earlier_bindings(self, name: str, document: Document) -> list[Binding]:
        found: list[Binding] = []
        latest = self.failure.cell.turn if document.turn is None else document.turn
        earlier = [cell for cell in self.cells if cell.turn is not None and cell.turn < (latest or 0)]
        for cell in sorted(earlier, key=lambda cell: -(cell.turn or 0)):
            if self._search(self.top_scope(cell), cell.mentioning(name), name, found):
                break
        return found

    def _search(self, scope: Scope, statements: list[ast.stmt], name: str, found: list[Binding]) -> bool:
        """Add the bindings among `statements`, from the last, and say whether one of them surely ran."""
        document = scope.document
        if len(statements) > _MANY and document.parent(statements[0]) is document.parsed:
            mentions = set(document.mentioning(name))
            statements = [one for one in statements if one in mentions]
        for statement in reversed(statements):
            every = bindings_in(scope, syntax.own_nodes([statement]), name)
            own = [one for one in every if not isinstance(one.binder, ast.comprehension | ast.AugAssign)]
            found += reversed(own)
            if any(_is_certain(one, name, statement) for one in own):
                return True
        return False

    def is_current(self, name: str, site: Site) -> bool:
        """Whether `name` still has the value that it had at `site`."""
        here = site.at(site.scope.statement) if site.scope.function and site.scope.statement else self.now
        if site.scope.function and not site.scope.statement:
            return name == site.scope.self_name or name not in site.scope.variables
        if not here or (site.document.path and not site.scope.function) or site.statement is here.node:
            return True
        return [one.target for one in self.bindings(name, site)] == [one.target for one in self.bindings(name, here)]

    # ---- Attributes

    def attribute_bindings(self, owner: object, name: str) -> list[Binding]:
        """The statements that set an attribute of `owner`: in its class's methods, or from outside."""
        found = []
        for scope in self._methods(owner):
            own = bindings_in(scope, syntax.own_nodes(scope.body), f".{name}")
            found += [one for one in own if ast.unparse(one.target) == f"{scope.self_name}.{name}"]
        running = [site.scope for site in self.failure.sites if site.scope.function and not site.scope.self_name]
        blocks = [(scope, scope.body) for scope in running]
        blocks += [(self.top_scope(cell), cell.mentioning(f".{name}")) for cell in self.cells if cell.turn is not None]
        for scope, statements in blocks:
            for one in bindings_in(scope, syntax.own_nodes(statements), f".{name}"):
                if isinstance(one.target, ast.Attribute) and self.forecast.peek(one.site.at(one.target.value)) is owner:
                    found.append(one)
        return found

    def _methods(self, owner: object) -> Iterator[Scope]:
        """The methods of `owner` that the user wrote."""
        bases = (base for base in type.mro(type(owner)) if base is not object and read.package_of(base) != "torch")
        for value in [value for base in bases for value in vars(base).values()]:
            if type(value) is FunctionType and (scope := self.forecast.scope_for(value.__get__(owner), None)):
                yield scope
