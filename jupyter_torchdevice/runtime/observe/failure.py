"""From a traceback to the places in the user's own code that it passes through, and what their variables hold."""

import ast
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from types import CodeType, FrameType, TracebackType
from typing import Any

import torch

from ...model.evidence import Failure, LibraryFrame, UserFrame
from ...source import syntax
from ...source.document import Document
from ...source.site import Site
from .. import private, suspended
from ..half_step import HalfStep
from ..notebook import MAGIC_FILENAMES, is_compiled_from
from ..suspended import HANDLE, Scope
from . import read
from .evidence import Observer
from .loops import laps_around, look_up
from .recognise import Recognised, chain, traceback_of

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_ENDS = 40  # of a deep recursion, the two ends tell all there is


@dataclass
class _Stop:
    site: Site
    variables: dict[str, Any]
    frame: FrameType
    entries: list[TracebackType]  # those under it

    @property
    def beneath(self) -> list[FrameType]:
        return [one.tb_frame for one in self.entries]

    @property
    def own(self) -> dict[str, Any]:
        return {name: value for name, value in self.variables.items() if name != HANDLE}

    @property
    def visible(self) -> dict[str, Any]:
        return self.frame.f_globals | self.variables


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
    if not stops:
        return Failure(found.kind, found.message, seconds=seconds)
    wrappers = [None, *map(_wrappers_between, stops, stops[1:])]
    frames = tuple(_user_frame(stop, observer, way is not None) for stop, way in zip(stops, wrappers, strict=True))
    beneath = tuple(_library_frame(one, observer) for one in stops[-1].beneath)
    half_step = HalfStep.of(stops[-1].entries)
    suspended.hold(_scope_of(stop, way, half_step) for stop, way in zip(stops, wrappers, strict=True))
    step = "" if not half_step else "finishable" if half_step.can_finish else "half-made"
    was_resumed = any(HANDLE in (*one.frame.f_code.co_names, *one.variables) for one in stops)
    return Failure(found.kind, found.message, frames, beneath, seconds, was_resumed, step)  # type: ignore[arg-type]


def _user_frame(stop: _Stop, observer: Observer, is_direct: bool) -> UserFrame:
    variables, arguments = observer.each(stop.own), observer.each(_received(stop))
    return UserFrame(stop.site, variables, arguments, laps_around(stop.site, stop.visible), is_direct)


def _scope_of(stop: _Stop, wrappers: tuple[Any, ...] | None, half_step: HalfStep | None) -> Scope:
    scope = Scope(stop.own)
    scope.globals, scope.arguments, scope.wrappers = stop.frame.f_globals, _received(stop), wrappers or ()
    scope.finish_step = half_step.finish if half_step else None
    return scope


def _wrappers_between(caller: _Stop, callee: _Stop) -> tuple[Any, ...] | None:
    """What makes each context that the callee ran in. None if more than that stands between the two, as `map` does."""
    beneath = caller.beneath
    if not caller.site.call or callee.frame not in beneath:
        return None
    between = [one.f_locals for one in beneath[: beneath.index(callee.frame)] if not _only_passes_on(one)]
    called = look_up(caller.site.call.func, caller.visible)
    function = getattr(called, "__func__", called) if inspect.isroutine(called) else type(called).__call__
    is_first = getattr(getattr(function, "__code__", None), "co_name", "") == beneath[0].f_code.co_name
    if (is_first or HANDLE in callee.variables) and all(private.CONTEXT_FACTORY in one for one in between):
        return tuple(one[private.CONTEXT_FACTORY] for one in between)
    return None


def _only_passes_on(frame: FrameType) -> bool:
    """As the frames around a module's `forward` and an optimizer's `step` do, if no hook is due afterwards."""
    name, variables = frame.f_code.co_name, frame.f_locals
    if name == "wrapper" and str(frame.f_globals.get("__name__")).startswith("torch.optim."):
        return not getattr(variables.get("self"), private.STEP_HOOKS, None)
    return name in private.CALL_FRAMES and private.CALL_HOOKS not in variables


def _library_frame(frame: FrameType, observer: Observer) -> LibraryFrame:
    code = frame.f_code
    parameters = tuple(
        name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name not in ("self", "cls")
    )
    variables = {} if frame.f_locals is frame.f_globals else observer.later(dict(frame.f_locals))
    return LibraryFrame(str(frame.f_globals.get("__name__")), code.co_name, parameters, variables, code.co_names)


def _received(stop: _Stop) -> dict[int | str, Any]:
    """The failing call's temporaries are gone from the caller's frame, and still alive in the callee's."""
    if not stop.site.call or not stop.beneath:
        return {}
    frame = stop.beneath[0]
    variables, called = frame.f_locals, syntax.called_name(stop.site.node)
    packed = next((variables[name] for name in private.CALL_ARGS if type(variables.get(name)) is tuple), None)
    named, owner = variables.get(private.CALL_KWARGS), variables.get("self")
    if packed is not None and type(named) is dict and read.is_a(owner, torch.nn.Module):
        return {"": owner, **dict(enumerate(packed)), **named}
    if callee := next((one for one in stop.beneath if one.f_code.co_name == called), None):  # under any decorators
        variables, code = callee.f_locals, callee.f_code
        names = [name for name in code.co_varnames[: code.co_argcount] if name != "self"]
        return {key: variables[name] for index, name in enumerate(names) if name in variables for key in (index, name)}
    return {}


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
        stops.append(_Stop(Site(document, node), variables, frame, entries[index + 1 :]))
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
