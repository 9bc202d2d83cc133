"""From a traceback to the places in the user's own code that it passes through."""

import ast
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FrameType, TracebackType
from typing import Any

from ..model.kinds import Kind
from ..runtime.notebook import MAGIC_FILENAMES, Notebook, is_compiled_from
from ..runtime.recognise import Recognised, chain
from ..source import syntax
from ..source.document import Document
from ..source.files import is_installed
from .scopes import Scope, Site

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
# Of a deep recursion, the two ends tell all there is.
_ENDS = 40


@dataclass(eq=False)
class Failure:
    """All the evidence. It holds frames, so it must not outlive the diagnosis."""

    kind: Kind
    message: str
    cell: Document  # an empty one, for an error that no cell raised
    notebook: Notebook
    namespace: dict[str, Any]
    seconds: float = 0.0  # how long the cell had run
    held_before: dict[str, int] = field(default_factory=dict)  # by the error before this one, on each device
    frames: list[FrameType] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)  # outermost first
    beneath: dict[Site, list[FrameType]] = field(default_factory=dict)  # the frames under each site
    _documents: dict[CodeType, Document | None] = field(default_factory=dict)

    @property
    def top(self) -> Site | None:
        """The place in the failed cell."""
        return self.sites[0] if self.sites and self.sites[0].document is self.cell else None

    def suspects(self) -> list[Site]:
        """The sites that may hold the failing operation, innermost first. A `raise` only reports one."""
        working = [site for site in self.sites if not isinstance(site.statement, ast.Raise | ast.Assert)]
        return working[::-1] or self.sites[-1:]

    def document_of(self, code: CodeType) -> Document | None:
        if code not in self._documents:
            self._documents[code] = None if is_installed(code.co_filename) else self.notebook.document_of(code)
        return self._documents[code]


def is_in_package(frame: FrameType, *packages: str) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(tuple(f"{package}." for package in packages))


def parameters_of(code: CodeType) -> list[str]:
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return [name for name in names if name not in ("self", "cls")]


def locals_of(frames: Iterable[FrameType]) -> Iterator[Any]:
    return (value for frame in frames for value in frame.f_locals.values())


def examine(failure: Failure, error: BaseException, found: Recognised) -> None:
    """Fill in the failure's frames and sites."""
    entries = _entries(error, found.error)
    failure.frames = [entry.tb_frame for entry in entries]
    timed_line = None
    for index, entry in enumerate(entries):
        code = entry.tb_frame.f_code
        in_magic = code.co_filename in MAGIC_FILENAMES and (timed_line or code.co_name in ("<module>", "inner"))
        in_cell = in_magic or (not failure.sites and is_compiled_from(code, failure.cell))
        document = failure.cell if in_cell else failure.document_of(code)
        if not document or not (node := _node_at(entry, document, timed_line if in_magic else None)):
            continue
        if not in_magic and node.lineno in document.masked.timed and "run_line_magic" in code.co_names:
            timed_line = node.lineno
        _add_site(failure, entry.tb_frame, document, node)
        failure.beneath[failure.sites[-1]] = failure.frames[index + 1 :]


def _entries(error: BaseException, cause: BaseException) -> list[TracebackType]:
    """One stack, from the cell down to where the cause was raised, across any handlers that wrapped it."""
    entries: list[TracebackType] = []
    for link in chain(error):
        entry = link.__traceback__
        if entry and (caught := [i for i, outer in enumerate(entries) if outer.tb_frame is entry.tb_frame]):
            del entries[caught[0] :]
        while entry:
            entries.append(entry)
            entry = entry.tb_next
        if link is cause:
            break
    return entries if len(entries) <= 2 * _ENDS else entries[:_ENDS] + entries[-_ENDS:]


def _add_site(failure: Failure, frame: FrameType, document: Document, node: syntax.Node) -> None:
    function = document.function_of(node)
    variables = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
    caller = failure.sites[-1] if failure.sites else None
    nested = frame.f_code.co_name in _COMPREHENSIONS or frame.f_code.co_filename in MAGIC_FILENAMES
    if nested and caller and caller.document is document and caller.scope.function is function:
        scope = failure.sites.pop().scope
        scope.variables.update(variables)
        scope.held |= set(variables)
    else:
        scope = Scope(document, function, frame.f_globals, variables, caller)
    scope.statement = document.statement_of(node)
    failure.sites.append(Site(scope, node))


def _position(entry: TracebackType) -> tuple[int | None, ...]:
    """The first line, last line, first column and last column of what was running."""
    if sys.version_info >= (3, 11):
        return next(islice(entry.tb_frame.f_code.co_positions(), entry.tb_lasti // 2, None))
    import executing

    if node := executing.Source.executing(entry).node:
        return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
    return entry.tb_lineno, None, None, None


def _node_at(entry: TracebackType, document: Document, timed_line: int | None) -> syntax.Node | None:
    first, last, left, right = _position(entry)
    line = timed_line or document.line_of(first or entry.tb_lineno)
    nodes = [node for top in document.statements_at(line) for node in ast.walk(top) if isinstance(node, syntax.Node)]
    if last and left is not None and right is not None and (timed_line or line not in document.masked.timed):
        shift = document.masked.timed[timed_line] if timed_line else 0
        ending = [node for node in nodes if syntax.end(node) == (timed_line or document.line_of(last), right + shift)]
        exact = [node for node in ending if syntax.start(node) == (line, left + shift)]
        # In a chain of methods over several lines, a call is said to start at its method's name.
        if matches := exact or [node for node in ending if isinstance(node, ast.Call)]:
            return matches[-1]
    covering = [node for node in nodes if isinstance(node, ast.stmt) and node.lineno <= line <= syntax.end(node)[0]]
    return covering[-1] if covering else None
