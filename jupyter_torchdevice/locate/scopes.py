"""Points in the user's code, with the variables that are visible there."""

import ast
import builtins
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from ..runtime.live.read import UNKNOWN
from ..source import syntax
from ..source.document import Document


@dataclass(eq=False)
class Scope:
    """A frame of the traceback, or one that a call would make. Its dictionaries are copies."""

    document: Document
    function: syntax.Function | None
    namespace: dict[str, Any]  # the real globals, which are only read
    variables: dict[str, Any] = field(default_factory=dict)
    caller: "Site | None" = None
    passed: dict[str, ast.expr] = field(default_factory=dict)  # the caller's expression for each parameter
    statement: ast.stmt | None = None  # the one that is running
    held: frozenset[str] = frozenset()  # variables of a comprehension that was running

    def __post_init__(self) -> None:
        if self.function and not isinstance(self.function, ast.Lambda):
            nodes = list(syntax.own_nodes(self.function.body))
            stored = syntax.stored_names(nodes)
            shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
            self.variables = dict.fromkeys(stored - shared, UNKNOWN) | self.variables

    def real(self, name: str) -> Any:
        """A name's value, as the failure left it."""
        for table in (self.variables, self.namespace, vars(builtins)):
            if name in table:
                return table[name]
        return UNKNOWN

    @property
    def name(self) -> str:
        """The function's name; empty for a cell or a lambda."""
        return getattr(self.function, "name", "")

    @property
    def body(self) -> Sequence[syntax.Node]:
        """The function's, or else the cell's."""
        return syntax.body_of(self.function) if self.function else self.document.statements

    @property
    def self_name(self) -> str | None:
        """The first parameter, if this is a method, or is patched into a class as one."""
        if not self.function or not (names := syntax.parameters(self.function)):
            return None
        return names[0] if names[0] == "self" or isinstance(self.document.parent(self.function), ast.ClassDef) else None


@dataclass(frozen=True)
class Site:
    scope: Scope
    node: syntax.Node

    @property
    def document(self) -> Document:
        return self.scope.document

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
        return Site(self.scope, node)

    def stack(self) -> Iterator["Site"]:
        """This site, the call that led to it, and so on outwards."""
        site: Site | None = self
        while site:
            yield site
            site = site.scope.caller

    def statements_around(self) -> list[ast.stmt]:
        """Those of its own function or cell, innermost first."""
        statements = (part for part in self.document.lineage(self.node) if isinstance(part, ast.stmt))
        return list(takewhile(lambda one: one is not self.scope.function, statements))

    def outermost_statement(self) -> ast.stmt:
        """The statement around this site that is directly in its function or cell, and so in no loop."""
        return self.statements_around()[-1]
