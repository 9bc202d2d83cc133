"""The calls that pass an option, among those that the failed cell depends on."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ..locate.scopes import Site
from ..source import syntax
from ..source.document import Document
from .plan import Inquiry


class Option(NamedTuple):
    site: Site
    call: ast.Call
    given: Site  # the option's value


def upstream_nodes(inquiry: Inquiry) -> Iterator[tuple[Document, ast.AST]]:
    """The code that the failed cell stands on, with the functions from files that were running."""
    roots: list[tuple[Document, ast.AST]] = [(one.document, one.node) for one in inquiry.dependencies.upstream]
    in_files = (site.scope for site in inquiry.failure.sites if site.document.path)
    roots += [(scope.document, scope.function) for scope in in_files if scope.function]
    return ((document, node) for document, root in roots for node in ast.walk(root))


def calls_with(inquiry: Inquiry, *options: str) -> Iterator[Option]:
    for document, node in upstream_nodes(inquiry):
        if isinstance(node, ast.Call) and any(one.arg in (*options, None) for one in node.keywords):
            site = inquiry.trail.site(document, node)
            yield from (Option(site, node, given) for name in options for given in values_for(inquiry, site, name))


def values_for(inquiry: Inquiry, site: Site, option: str) -> Iterator[Site]:
    """What a call gives to an option: outright, or in a dict that it spreads with `**`."""
    for keyword in site.call.keywords if site.call else ():
        if keyword.arg == option:
            yield site.at(keyword.value)
        elif keyword.arg is None and isinstance(keyword.value, ast.Name):
            for binding in inquiry.trail.bindings(keyword.value.id, site):
                entries = (syntax.entry(node, option) for node in ast.walk(binding.value or ast.Pass()))
                yield from map(binding.site.at, filter(None, entries))
