"""From a traceback to the places in the user's own code that it passes through, and what their variables hold."""

import ast
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FrameType, TracebackType
from typing import Any

import torch

from ..model.evidence import Failure, LibraryFrame, Observed, UserFrame
from ..source import syntax
from ..source.document import Document
from ..source.site import Site
from . import private
from .evidence import Observer
from .live import read
from .notebook import MAGIC_FILENAMES, is_compiled_from
from .recognise import Recognised, chain, traceback_of

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_ENDS = 40  # of a deep recursion, the two ends tell all there is


@dataclass
class _Stop:
    site: Site
    variables: dict[str, Any]
    beneath: list[FrameType] = field(default_factory=list)


def frames_of(error: BaseException, found: Recognised) -> list[FrameType]:
    return [entry.tb_frame for entry in _entries(error, found.error)]


def failure_of(
    error: BaseException,
    found: Recognised,
    cell: Document | None,
    document_of: Callable[[CodeType], Document | None],
    observer: Observer,
    seconds: float,
) -> Failure:
    stops = _stops(_entries(error, found.error), cell, document_of)
    while (
        len(stops) > 1
        and isinstance(stops[-1].site.statement, ast.Raise | ast.Assert)
        and stops[-1].site.node is stops[-1].site.statement
    ):
        stops.pop()  # it only reports what its caller did
    frames = tuple(UserFrame(one.site, observer.each(one.variables), _received(one, observer)) for one in stops)
    beneath = stops[-1].beneath if stops else []
    return Failure(found.kind, found.message, frames, tuple(_library_frame(one, observer) for one in beneath), seconds)


def _library_frame(frame: FrameType, observer: Observer) -> LibraryFrame:
    code = frame.f_code
    parameters = tuple(
        name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name not in ("self", "cls")
    )
    variables = {} if frame.f_locals is frame.f_globals else observer.later(dict(frame.f_locals))
    return LibraryFrame(str(frame.f_globals.get("__name__")), code.co_name, parameters, variables, code.co_names)


def _received(stop: _Stop, observer: Observer) -> dict[int | str, Observed]:
    """The failing call's temporaries are gone from the caller's frame, and still alive in the callee's."""
    if not stop.site.call or not stop.beneath:
        return {}
    frame = stop.beneath[0]
    variables, called = frame.f_locals, syntax.called_name(stop.site.node)
    packed = next((variables[name] for name in private.CALL_ARGS if type(variables.get(name)) is tuple), None)
    named, owner = variables.get(private.CALL_KWARGS), variables.get("self")
    given: dict[int | str, Any]
    if packed is not None and type(named) is dict and read.is_a(owner, torch.nn.Module):
        given = {"": owner, **dict(enumerate(packed)), **named}
    elif callee := next((one for one in stop.beneath if one.f_code.co_name == called), None):  # under any decorators
        variables, code = callee.f_locals, callee.f_code
        names = [name for name in code.co_varnames[: code.co_argcount] if name != "self"]
        given = {key: variables[name] for index, name in enumerate(names) if name in variables for key in (index, name)}
    else:
        return {}
    return observer.each(given)


def _stops(
    entries: list[TracebackType], cell: Document | None, document_of: Callable[[CodeType], Document | None]
) -> list[_Stop]:
    stops: list[_Stop] = []
    timed_line = None
    for index, entry in enumerate(entries):
        frame = entry.tb_frame
        code = frame.f_code
        in_magic = code.co_filename in MAGIC_FILENAMES and (timed_line or code.co_name in ("<module>", "inner"))
        in_cell = cell and (in_magic or (not stops and is_compiled_from(code, cell)))
        document = cell if in_cell else document_of(code)
        if not document or not (node := _node_at(entry, document, timed_line if in_magic else None)):
            continue
        if not in_magic and node.lineno in document.masked.timed and "run_line_magic" in code.co_names:
            timed_line = node.lineno
        variables = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
        if stops and entries[index - 1].tb_frame is frame:  # `raise error` in a handler, and then where it came from
            stops.pop()
        elif stops and (code.co_name in _COMPREHENSIONS or code.co_filename in MAGIC_FILENAMES):
            outer = stops[-1].site
            if outer.document is document and document.function_of(outer.node) is document.function_of(node):
                variables = stops.pop().variables | variables
        stops.append(_Stop(Site(document, node), variables, [one.tb_frame for one in entries[index + 1 :]]))
    return stops


def _entries(error: BaseException, cause: BaseException) -> list[TracebackType]:
    """One stack, from the cell down to where the cause was raised, across any handlers that wrapped it."""
    entries: list[TracebackType] = []
    for link in chain(error):
        own = traceback_of(link)
        if own and (caught := [i for i, outer in enumerate(entries) if outer.tb_frame is own[0].tb_frame]):
            del entries[caught[0] :]
        entries += own
        if link is cause:
            break
    return entries if len(entries) <= 2 * _ENDS else entries[:_ENDS] + entries[-_ENDS:]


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
            is_target = isinstance(matches[-1], ast.Tuple | ast.List) and isinstance(matches[-1].ctx, ast.Store)
            unpacked = getattr(document.statement_of(matches[-1]), "value", None) if is_target else None
            return unpacked or matches[-1]  # what is unpacked may do its work only then
    covering = [node for node in nodes if isinstance(node, ast.stmt) and node.lineno <= line <= syntax.end(node)[0]]
    return covering[-1] if covering else None
