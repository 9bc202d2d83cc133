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
    given: ast.expr  # the option's value


def calls_with(inquiry: Inquiry, *options: str) -> Iterator[Option]:
    places: list[tuple[Document, ast.AST]] = [(one.document, one.node) for one in inquiry.dependencies.upstream]
    in_files = (site.scope for site in inquiry.failure.sites if site.document.path)
    places += [(scope.document, scope.function) for scope in in_files if scope.function]
    for document, root in places:
        for call in (node for node in ast.walk(root) if isinstance(node, ast.Call)):
            by_position = syntax.called_name(call) == "DataLoader" and "batch_size" in options
            if given := syntax.argument(call, 1, *options) if by_position else syntax.keyword(call, *options):
                yield Option(inquiry.trail.site(document, call), call, given)
