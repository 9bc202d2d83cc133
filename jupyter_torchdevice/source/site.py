"""A place in the user's code."""

import ast
from typing import NamedTuple

from . import syntax
from .document import Document


class Site(NamedTuple):
    """An expression or a statement, with the document that it is in."""

    document: Document
    node: syntax.Node

    @property
    def text(self) -> str:
        return self.document.brief(self.node)

    @property
    def where(self) -> str:
        return self.document.where(self.node)

    @property
    def statement(self) -> ast.stmt:
        return self.document.statement_of(self.node)

    @property
    def call(self) -> ast.Call | None:
        return self.node if isinstance(self.node, ast.Call) else None

    @property
    def parent(self) -> ast.AST | None:
        return self.document.parent(self.node)

    def at(self, node: syntax.Node) -> "Site":
        return Site(self.document, node)

    def covers(self, other: "Site") -> bool:
        is_within = syntax.start(self.node) <= syntax.start(other.node) <= syntax.end(other.node)
        return self.document is other.document and is_within and syntax.end(other.node) <= syntax.end(self.node)
