"""Which top-level statements a computation stands on, and which stand on it. It goes by names alone."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ..source import syntax
from ..source.document import Document
from .bindings import Trail

# Longer notebooks are cut to their latest statements, to keep a card prompt.
_MOST = 1500


@dataclass(eq=False)
class Statement:
    document: Document
    node: ast.stmt

    @cached_property
    def reads(self) -> set[str]:
        own = {one.arg for one in ast.walk(self.node) if isinstance(one, ast.arg)}
        if isinstance(self.node, syntax.Function | ast.ClassDef):
            own |= syntax.stored_names(ast.walk(self.node))
        loads = {one.id for one in ast.walk(self.node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Load)}
        return loads - own | {name for name in own & loads if "device" in name.lower()}

    @cached_property
    def writes(self) -> set[str]:
        """The names that it binds, and those whose objects it changes, as `model.to(device)` does."""
        names = set()
        for node in syntax.own_nodes([self.node]):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                names.add(node.name)
            elif syntax.is_stored(node):
                names.add(syntax.root_name(node))
            elif isinstance(node, ast.Expr) and syntax.called_name(node.value) in (*syntax.MOVES, "append", "update"):
                names.add(syntax.root_name(node.value))
        return names

    @property
    def calls(self) -> list[ast.Call]:
        """Those in the functions that it defines, too."""
        return [node for node in ast.walk(self.node) if isinstance(node, ast.Call)]


def written_by(statements: Iterable[Statement]) -> set[str]:
    return {name for one in statements for name in one.writes}


def read_by(statements: Iterable[Statement]) -> set[str]:
    return {name for one in statements for name in one.reads}


class Dependencies:
    def __init__(self, trail: Trail) -> None:
        ran = [cell for cell in trail.cells if cell.turn is not None]
        self.statements = [Statement(cell, node) for cell in ran for node in cell.statements[-_MOST:]][-_MOST:]
        self._failed_cell = trail.failure.cell

    @cached_property
    def upstream(self) -> list[Statement]:
        """The failed cell, and all that it needs."""
        return self._closure([one for one in self.statements if one.document is self._failed_cell], backwards=True)

    def writing(self, names: Iterable[str]) -> list[Statement]:
        wanted = set(names)
        return [one for one in self.statements if one.writes & wanted]

    def downstream(self, seeds: Iterable[Statement]) -> list[Statement]:
        return self._closure(list(seeds), backwards=False)

    def _closure(self, found: list[Statement], backwards: bool) -> list[Statement]:
        by_name: dict[str, list[Statement]] = {}
        for statement in self.statements:
            for name in statement.writes if backwards else statement.reads:
                by_name.setdefault(name, []).append(statement)
        known = set(found)
        for statement in found:
            for name in statement.reads if backwards else statement.writes:
                fresh = [other for other in by_name.pop(name, ()) if other not in known]
                known.update(fresh)
                found += fresh
        return [statement for statement in self.statements if statement in known]
