"""Edits as text ranges, so that comments, layout and magics survive."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from . import syntax
from .document import Document

_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List, ast.Dict, ast.ListComp, ast.DictComp)
_AFTER_ARGUMENTS = re.compile(r"#[^\r\n]*|[),]")

_REST_OF_LINE = re.compile(r"[ \t;]*(?:\r\n|\r|\n)?")
# Insertions at one offset nest: what closes comes first, the inner before the outer; then what opens.
_CLOSING, _KEYWORD, _STATEMENT, _OPENING, _REPLACING = range(5)


class CannotEdit(Exception):
    """The text has no place for this change."""


@dataclass(frozen=True)
class Change:
    """A range of a document's text, and what replaces it. `rank` orders the insertions at one offset."""

    document: Document
    start: int
    end: int
    text: str
    rank: tuple[int, int] = (_REPLACING, 0)

    def clashes_with(self, other: "Change") -> bool:
        overlap = self.start < other.end and other.start < self.end
        return self != other and self.document is other.document and overlap


def _in_order(changes: Iterable[Change]) -> list[Change]:
    return sorted(dict.fromkeys(changes), key=lambda change: (change.start, change.rank))


def edited(document: Document, changes: Iterable[Change]) -> Document:
    """Apply changes to a document. Raise `CannotEdit` if they overlap, or leave no valid Python."""
    pieces, position = [], 0
    for change in _in_order(changes):
        if change.start < position:
            raise CannotEdit("two changes overlap")
        pieces += [document.text[position : change.start], change.text]
        position = change.end
    result = document.with_text("".join(pieces) + document.text[position:])
    if result.parsed is None:
        raise CannotEdit("the result is not valid Python")
    return result


def shifted(offset: int, changes: Iterable[Change]) -> int:
    """Return where `offset` is after the changes. What is inserted right there comes after it."""
    earlier = (change for change in _in_order(changes) if change.start < offset)
    return offset + sum(len(change.text) - (change.end - change.start) for change in earlier)


def _span(document: Document, node: syntax.Node) -> tuple[int, int]:
    # Before Python 3.12, positions inside an f-string can be wrong.
    in_string = any(isinstance(part, ast.FormattedValue) for part in document.lineage(node))
    if in_string and re.sub(r"[\s'\"()]", "", document.text_of(node)) != re.sub(r"[\s'\"()]", "", ast.unparse(node)):
        raise CannotEdit("the expression is in an f-string")
    return document.span(node)


def replace(document: Document, node: syntax.Node, text: str) -> list[Change]:
    return [Change(document, *_span(document, node), text)]


def ensure(document: Document, node: syntax.Node, text: str) -> list[Change]:
    """Replace an expression with `text`, unless it says that already."""
    return [] if ast.unparse(node) == ast.unparse(ast.parse(text)) else replace(document, node, text)


def surround(document: Document, node: syntax.Node, before: str, after: str) -> list[Change]:
    start, end = _span(document, node)
    opening, closing = (_OPENING, -end), (_CLOSING, -start)
    both = [Change(document, start, start, before, opening), Change(document, end, end, after, closing)]
    return [change for change in both if change.text]


def append(document: Document, node: syntax.Node, suffix: str) -> list[Change]:
    """Call a method on an expression: `x` becomes `x.cpu()`, and `a + b` becomes `(a + b).cpu()`."""
    if isinstance(node, _ATOMS):
        return surround(document, node, "", suffix)
    start, end = _span(document, node)
    owns_brackets = document.text[start - 1 : start] + document.text[end : end + 1] == "()"
    parent = document.parent(node)
    if owns_brackets and not (isinstance(parent, ast.Call | ast.Tuple) and document.span(parent)[1] == end + 1):
        return [Change(document, end + 1, end + 1, suffix, (_CLOSING, -start))]
    return surround(document, node, "(", f"){suffix}")


def replace_method(document: Document, call: ast.Call, text: str) -> list[Change]:
    """Swap the last method call of a chain, name and arguments, for `text`."""
    assert isinstance(call.func, ast.Attribute)
    start = _span(document, call.func)[1] - len(call.func.attr)
    return [Change(document, start, document.span(call)[1], text)]


def replace_target(document: Document, statement: ast.Assign, text: str) -> list[Change]:
    """Swap the `x = ` of an assignment for `text`. The value keeps any brackets that it is in."""
    start, end = document.span(statement.targets[0])
    rest = document.text[document.text.index("=", end) + 1 :]
    return [Change(document, start, len(document.text) - len(rest.lstrip(" ")), text)]


def set_keyword(document: Document, call: ast.Call, name: str, value: str) -> list[Change]:
    """Give a call `name=value`, in place of any value that it passes under that name."""
    if given := syntax.keyword(call, name):
        return replace(document, given, value)
    closing = _span(document, call)[1] - 1
    ends = [document.span(given)[1] for given in syntax.arguments(call)]
    if not ends:
        return [Change(document, closing, closing, f"{name}={value}", (_KEYWORD, 0))]
    position = max(ends)
    if position > closing:
        raise CannotEdit("the only argument is a generator")
    for token in _AFTER_ARGUMENTS.finditer(document.text, position, closing):
        position = token.end() if token[0] == ")" else position
    return [Change(document, position, position, f", {name}={value}", (_KEYWORD, 0))]


def drop_keyword(document: Document, call: ast.Call, name: str) -> list[Change]:
    given = next(given for given in call.keywords if given.arg == name)
    start, end = document.span(given)
    if following := re.compile(r"[ \t]*,[ \t]*").match(document.text, end):
        return [Change(document, start, following.end(), "")]
    before = document.text[:start].rstrip(" \t")
    return [Change(document, len(before) - 1 if before.endswith(",") else start, end, "")]


def _newline(document: Document) -> str:
    found = re.search(r"\r\n|\r|\n", document.text)
    return found[0] if found else "\n"


def _indent(document: Document, statement: ast.stmt) -> str | None:
    """Return the statement's indent, or None if it follows something else on its line."""
    if document.masked.lines[statement.lineno - 1].encode()[: statement.col_offset].strip():
        return None
    line = document.text[slice(*document.line_span(statement.lineno))]
    return line[: len(line) - len(line.lstrip())]


def _shares_last_line(document: Document, statement: ast.stmt) -> bool:
    return any(
        other.lineno == statement.end_lineno and other.col_offset > statement.col_offset
        for other in document.block_of(statement)
        if other is not statement
    )


def _inline(lines: Iterable[str]) -> str:
    joined = "; ".join(lines)
    if re.search(r"(^|; )(if|for|with) ", joined):
        raise CannotEdit("a compound statement needs a line of its own")
    return joined


def insert_before(document: Document, statement: ast.stmt, *lines: str) -> list[Change]:
    if (indent := _indent(document, statement)) is None:
        position, text = document.span(statement)[0], f"{_inline(lines)}; "
    else:
        position = document.line_span(syntax.first_line(statement))[0]
        text = "".join(f"{indent}{line}{_newline(document)}" for line in lines)
    return [Change(document, position, position, text, (_STATEMENT, 1))]


def insert_after(document: Document, statement: ast.stmt, *lines: str) -> list[Change]:
    if (indent := _indent(document, statement)) is None or _shares_last_line(document, statement):
        position, text = document.span(statement)[1], f"; {_inline(lines)}"
    else:
        position = document.line_span(syntax.end(statement)[0])[1]
        text = "".join(f"{_newline(document)}{indent}{line}" for line in lines)
    return [Change(document, position, position, text, (_STATEMENT, 0))]


def remove(document: Document, statement: ast.stmt) -> list[Change]:
    """Delete a top-level statement that has its line to itself. A comment after it stays."""
    if _indent(document, statement) is None or _shares_last_line(document, statement):
        return []
    start, end = document.span(statement)
    rest = _REST_OF_LINE.match(document.text, end)
    return [Change(document, start, rest.end() if rest else end, "")]


def put_under(document: Document, statement: ast.stmt, *head: str) -> list[Change]:
    """Indent a statement under `head`, whose last line is like `with torch.no_grad():`."""
    if _indent(document, statement) is None or _shares_last_line(document, statement):
        raise CannotEdit("the statement shares its line")
    strings = [node for node in ast.walk(statement) if isinstance(node, ast.Constant | ast.JoinedStr)]
    in_strings = {line for string in strings for line in range(string.lineno + 1, syntax.end(string)[0] + 1)}
    step = "\t" if re.search(r"^\t", document.text, re.MULTILINE) else "    "
    lines = [line for line in range(statement.lineno, syntax.end(statement)[0] + 1) if line not in in_strings]
    starts = [start for start, end in map(document.line_span, lines) if start < end]
    indents = [Change(document, start, start, step, (_STATEMENT, 2)) for start in starts]
    return insert_before(document, statement, *head) + indents
