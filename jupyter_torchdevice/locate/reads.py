"""Where a name is read or called, and whether that code has run."""

import ast
from collections.abc import Iterator

from ..source import syntax
from ..source.document import Document
from .bindings import Binding, Trail
from .callees import passed_to
from .scopes import Site


def reads_of(trail: Trail, binding: Binding, name: str) -> Iterator[Site]:
    """The reads that may get the value of this binding."""
    scope = binding.scope
    if scope.function and name in scope.variables:
        nodes = [(scope.document, node) for part in syntax.body_of(scope.function) for node in ast.walk(part)]
    else:
        nodes = [(cell, node) for cell in trail.documents(scope) for node in cell.nodes_mentioning(name)]
    for document, node in nodes:
        if isinstance(node, ast.Name) and node.id == name and _is_read(document, node):
            own = document is scope.document and document.function_of(node) is scope.function
            site = Site(scope, node) if own else trail.site(document, node)
            in_closure = scope.function and not own and name not in site.scope.variables
            if in_closure or any(one.target is binding.target for one in trail.bindings(name, site)):
                yield site


def _is_read(document: Document, node: ast.Name) -> bool:
    return isinstance(node.ctx, ast.Load) or isinstance(document.parent(node), ast.AugAssign)


def attribute_reads(trail: Trail, name: str, near: Site) -> Iterator[Site]:
    """Every read of an attribute of that name, whatever its owner."""
    for document in dict.fromkeys([near.document, *trail.cells]):
        for node in document.nodes_mentioning(f".{name}"):
            if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load):
                yield trail.site(document, node)


def calls_of(trail: Trail, name: str, near: Site) -> Iterator[Site]:
    """Every call of a function or method of that name."""
    for document in dict.fromkeys([near.document, *trail.cells]):
        for node in document.nodes_mentioning(name):
            if isinstance(node, ast.Call) and syntax.called_name(node) == name:
                yield trail.site(document, node)


def arguments_for(trail: Trail, parameter: Binding, called: str) -> Iterator[Site | None]:
    """What each call by the name `called` gives to a parameter; None where it gives nothing."""
    assert isinstance(parameter.binder, ast.FunctionDef) and isinstance(parameter.target, ast.arg)
    for site in calls_of(trail, called, parameter.site):
        assert site.call
        passed = passed_to(parameter.binder, site.call, takes_self=bool(parameter.scope.self_name))
        yield site.at(given) if (given := passed.get(parameter.target.arg)) else None


def mentions(trail: Trail, name: str) -> Iterator[Site]:
    """Where top-level code reads a name."""
    for cell in trail.cells if name else ():
        for node in syntax.own_nodes(cell.mentioning(name)):
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
                yield Site(trail.top_scope(cell), node)


def has_been_called(trail: Trail, site: Site) -> bool:
    """Whether `site` is in a function that has worked for code further up, perhaps with everything on the CPU."""
    if not site.scope.function:
        return False
    owner = site.document.top_statement_of(site.node)
    if not isinstance(owner, ast.ClassDef):
        return is_reached(trail, owner)
    calls = calls_of(trail, site.scope.name, site)
    return any(trail.has_run(call) for call in calls if not call.scope.function and syntax.receiver(call.node))


def is_reached(trail: Trail, definition: ast.stmt) -> bool:
    """Whether code that has run names a function or a class, itself or through other functions."""
    found = [definition]
    for name in filter(None, (getattr(one, "name", "") for one in found)):
        if any(map(trail.has_run, mentions(trail, name))):
            return True
        nearby = (one for cell in trail.cells for one in cell.mentioning(name) if isinstance(one, ast.FunctionDef))
        found += [one for one in nearby if one not in found and name in syntax.names_in(one)]
    return False
