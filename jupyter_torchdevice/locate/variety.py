"""Whether an expression that gives tensors now gives numbers or arrays at other times, so that `.cpu()` would fail."""

import ast
from collections.abc import Iterator

from ..runtime.live import read, tensors
from ..source import syntax
from .bindings import Binding, Trail
from .loops import container_of
from .reads import arguments_for
from .scopes import Site
from .values import is_array


def may_be_plain_data(trail: Trail, site: Site) -> bool:
    match site.node:
        case _ if isinstance(site.parent, ast.Attribute):  # the code itself takes it for a tensor
            return False
        case ast.Name(name):
            return takes_plain_data(trail, name, site)
        case ast.Subscript(table, ast.Name()) if syntax.is_path(table):  # `for key in history: plot(history[key])`
            return read.is_a(whole := trail.forecast.peek(site.at(table)), dict) and _holds_plain_data(whole)
    return False


def takes_plain_data(trail: Trail, name: str, site: Site) -> bool:
    sources = (source for binding in trail.bindings(name, site) for source in _sources(trail, binding))
    return any(_holds_plain_data(trail.forecast.peek(source)) for source in sources)


def _sources(trail: Trail, binding: Binding) -> Iterator[Site]:
    """What each call gives to a parameter, or what a loop takes its variable from."""
    if isinstance(function := binding.binder, ast.FunctionDef):
        yield from filter(None, arguments_for(trail, binding, function.name))
    elif container := container_of(binding):
        yield container


def _holds_plain_data(value: object) -> bool:
    return any(type(leaf) in (int, float) or is_array(leaf) for _, leaf in tensors.contents(value))
