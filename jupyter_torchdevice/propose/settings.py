"""Follow a number such as a batch size to where it is written, through variables, parameters and configurations."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..locate.bindings import Binding
from ..locate.dependencies import read_by
from ..locate.reads import arguments_for
from ..locate.scopes import Site
from ..runtime.apply.places import Place
from ..runtime.live import read
from ..runtime.live.read import Field
from ..source import syntax
from .options import upstream_nodes
from .plan import Inquiry


@dataclass
class Setting:
    inquiry: Inquiry
    numbers: dict[Site, int] = field(default_factory=dict)  # where it is written
    places: list[Place] = field(default_factory=list)  # what holds it now
    _factors: set[int] = field(default_factory=set)
    _seen: set[ast.AST] = field(default_factory=set)

    @property
    def values(self) -> set[int]:
        """Each number, and its multiples, as in `batch_size=bs * 2`."""
        return {*self.numbers.values(), *(number * by for number in self.numbers.values() for by in self._factors)}

    def follow(self, site: Site) -> None:
        if site.node in self._seen:
            return
        self._seen.add(site.node)
        match site.node:
            case ast.Constant(int() as number) if type(number) is int:
                self.numbers[site] = number
            case ast.Name(name):
                self.follow_variable(name, site)
            case ast.Attribute(attr=key) | ast.Subscript(slice=ast.Constant(str() as key)):
                self._follow_member(key, site)
            case ast.BinOp(part, ast.Mult(), ast.Constant(int() as factor)):
                self._factors.add(factor)
                self.follow(site.at(part))
            case ast.BinOp(part, ast.FloorDiv()) if site.scope.function:  # its loader is made afresh by each call
                self.follow(site.at(part))

    def follow_variable(self, name: str, site: Site) -> None:
        if name not in site.scope.variables:
            self.places.append(Place(site.scope.namespace, name))
        for binding in self.inquiry.trail.bindings(name, site):
            for source in self._sources(name, binding):
                self.follow(source)

    def _sources(self, name: str, binding: Binding) -> Iterator[Site]:
        if binding.value:
            yield binding.site.at(binding.value)
        elif isinstance(function := binding.binder, ast.FunctionDef):
            owner = binding.scope.document.parent(function)
            called = owner.name if isinstance(owner, ast.ClassDef) and function.name == "__init__" else function.name
            for given in arguments_for(self.inquiry.trail, binding, called):
                if given:
                    yield given
                elif default := syntax.defaults(function).get(name):
                    yield self.inquiry.trail.site(binding.scope.document, default)

    def _follow_member(self, key: str, site: Site) -> None:
        """A configuration is made in many ways, so go by the key, and by the value if that is known."""
        value = self.inquiry.forecast.peek(site)
        for document, node in upstream_nodes(self.inquiry):
            if given := _given_to(key, node):
                source = self.inquiry.trail.site(document, given)
                if not isinstance(given, ast.Constant) or value is read.UNKNOWN or given.value == value:
                    self.follow(source)
        self.places += places_of(self.inquiry, key)


def _given_to(key: str, node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
            return value if key in (getattr(target, "id", ""), getattr(target, "attr", "")) else None
        case ast.Call(ast.Attribute(attr="add_argument"), flags):
            names = (one.value for one in flags if isinstance(one, ast.Constant) and isinstance(one.value, str))
            is_it = any(name.lstrip("-").replace("-", "_") == key for name in names)
            return syntax.keyword(node, "default") if is_it else None
    return syntax.entry(node, key)


def places_of(inquiry: Inquiry, key: str) -> Iterator[Place]:
    """The entries and attributes of that name, in the variables that the failed cell stands on."""
    namespace = inquiry.failure.namespace
    for name in sorted(read_by(inquiry.dependencies.upstream) & namespace.keys()):
        if read.is_a(value := namespace[name], dict) and read.item(value, key) is not read.UNKNOWN:
            yield Place(Place(namespace, name), key)
        elif key in read.fields(value):
            yield Place(value, Field(key))
