"""A cell or a file: its text, its syntax tree, and the way from one to the other."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from types import CodeType

from . import syntax
from .masking import Masked, mask, split_lines, unmasked, written_file

_CAPTION_COLUMNS = 60


@dataclass(eq=False)
class Document:
    """One version of a cell or of a Python file. An edit makes a new document."""

    text: str
    cell_id: str | None = None
    count: int | None = None  # the number in the cell's prompt
    turn: int | None = None  # rises with every run; None for a cell that has not run
    passed: bool = True
    path: Path | None = None
    number: int | None = None  # its position, from 1, among all the cells of the saved notebook
    position: int | None = None  # from 1, among the code cells on screen, for a cell that has not run
    is_edited: bool = False  # since it ran, and in more than its numbers, so the live objects say little about it

    @property
    def name(self) -> str:
        if self.path:
            return self.path.name
        if self.count:
            return f"cell [{self.count}]"
        if self.position:
            return f"code cell {self.position}"
        return f"cell {self.number}" if self.number else "a cell that has not run"

    @property
    def caption(self) -> str:
        """A cell's first line, which tells it from the others even if its number has changed."""
        first = "" if self.path else self.text.strip().partition("\n")[0].rstrip()
        return first if len(first) <= _CAPTION_COLUMNS else f"{first[:_CAPTION_COLUMNS]}…"

    @cached_property
    def writes(self) -> str | None:
        """The Python file that this `%%writefile` cell makes. The statements are then that file's."""
        return None if self.path else written_file(self.text)

    def with_text(self, text: str) -> "Document":
        return replace(self, text=text)

    @cached_property
    def masked(self) -> Masked:
        return unmasked(self.text) if self.path else mask(self.text)

    @cached_property
    def parsed(self) -> ast.Module | None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the user saw them when the cell ran
                return ast.parse("".join(self.masked.lines))
        except (SyntaxError, ValueError, RecursionError):
            return None

    @property
    def statements(self) -> list[ast.stmt]:
        return self.parsed.body if self.parsed else []

    # ---- The tree

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        """Each node's parent. It is filled one top-level statement at a time, since most of a cell is never read."""
        return {}

    def _index(self, statement: ast.stmt) -> None:
        if self.parsed and statement not in self._parents:
            self._parents[statement] = self.parsed
            self._parents.update((child, node) for node in ast.walk(statement) for child in ast.iter_child_nodes(node))

    def parent(self, node: ast.AST) -> ast.AST | None:
        if node not in self._parents and hasattr(node, "lineno"):
            for statement in self.statements_at(node.lineno):
                self._index(statement)
        return self._parents.get(node)

    def lineage(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield `node`, its parent, and so on up to the top-level statement."""
        while (parent := self.parent(node)) is not None:
            yield node
            node = parent

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(part for part in self.lineage(node) if isinstance(part, ast.stmt))

    def top_statement_of(self, node: ast.AST) -> ast.stmt:
        return [part for part in self.lineage(node) if isinstance(part, ast.stmt)][-1]

    def function_of(self, node: ast.AST) -> syntax.Function | None:
        """Return the function whose call runs `node`. A default value or a decorator runs outside its function."""
        for part in self.lineage(node):
            if isinstance(parent := self.parent(part), syntax.Function) and part in syntax.body_of(parent):
                return parent
        return None

    def lineage_in_scope(self, node: ast.AST) -> list[ast.AST]:
        """Return `node` and its parents, as far as the body of its function or the top level."""
        lineage, function = list(self.lineage(node)), self.function_of(node)
        return lineage[: lineage.index(function)] if function else lineage

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        blocks = (getattr(self.parent(statement), name, ()) for name in ("body", "orelse", "finalbody"))
        return next(block for block in blocks if isinstance(block, list) and statement in block)

    def statements_before(self, statement: ast.stmt) -> list[ast.stmt]:
        """Return the statements that come before `statement` in its own block."""
        block = self.block_of(statement)
        return block[: block.index(statement)]

    @cached_property
    def _by_line(self) -> dict[int, list[ast.stmt]]:
        table = defaultdict(list)
        for statement in self.statements:
            for line in range(syntax.first_line(statement), syntax.end(statement)[0] + 1):
                table[line].append(statement)
        return table

    def statements_at(self, line: int) -> list[ast.stmt]:
        """Return the top-level statements that cover a line."""
        return self._by_line.get(line, [])

    def mentioning(self, *words: str) -> list[ast.stmt]:
        """Return the top-level statements whose text contains any of `words`. A cell with none is not parsed."""
        if not any(word in self.text for word in words):
            return []
        lines = (number for number, line in enumerate(self._lines, 1) if any(word in line for word in words))
        return list(dict.fromkeys(statement for line in lines for statement in self.statements_at(line)))

    def nodes_mentioning(self, *words: str) -> Iterator[ast.AST]:
        return (node for statement in self.mentioning(*words) for node in ast.walk(statement))

    # ---- From compiled code

    def line_of(self, compiled_line: int) -> int:
        """Return the line of `text` for a line number of its compiled code, or 0 if there is none."""
        origins = self.masked.origins
        return origins[compiled_line - 1] if 0 < compiled_line <= len(origins) else 0

    def definition_of(self, code: CodeType) -> syntax.Function | None:
        """Return the `def` or `lambda` that `code` was compiled from."""
        line = self.line_of(code.co_firstlineno)
        for node in (node for statement in self.statements_at(line) for node in ast.walk(statement)):
            is_namesake = getattr(node, "name", "<lambda>") == code.co_name
            if isinstance(node, syntax.Function) and is_namesake and syntax.first_line(node) == line:
                return node
        return None

    # ---- To text

    @cached_property
    def _lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._lines))]

    def offset(self, line: int, column: int) -> int:
        """Return the index in `text` of a position in the tree, whose columns are UTF-8 bytes."""
        before = self.masked.lines[line - 1].encode()[:column].decode(errors="ignore")
        return self._starts[line - 1] + self.masked.dropped[line - 1] + len(before)

    def span(self, node: syntax.Node | ast.keyword) -> tuple[int, int]:
        return self.offset(*syntax.start(node)), self.offset(*syntax.end(node))

    def line_span(self, line: int) -> tuple[int, int]:
        """Return a line's range in `text`, without its line end."""
        return self._starts[line - 1], self._starts[line - 1] + len(self._lines[line - 1].rstrip("\r\n"))

    def text_of(self, node: syntax.Node) -> str:
        return self.text[slice(*self.span(node))]

    def brief(self, node: syntax.Node) -> str:
        """Return an expression as the user wrote it, on one line."""
        text = self.text_of(node)
        return ast.unparse(node) if "\n" in text else text

    def where(self, node: syntax.Node) -> str:
        """Name the place of a node, as in `Net.forward, cell [2], line 8`."""
        owners = [part.name for part in self.lineage(node) if isinstance(part, ast.FunctionDef | ast.ClassDef)]
        return ", ".join(filter(None, [".".join(owners[::-1]), self.name, f"line {node.lineno}"]))
