"""Reads from a traceback the places in the user's own code that it passes through, and what their variables hold."""

import ast
import dis
import inspect
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FrameType, FunctionType, MethodType, TracebackType
from typing import Any

import torch

from ...model.evidence import Failure, LibraryFrame, UserFrame
from ...source import syntax
from ...source.document import Document
from ...source.site import Site
from .. import private, suspended
from ..half_step import HalfStep
from ..notebook import MAGIC_FILENAMES, is_compiled_from
from ..running_stats import is_between_norm_layers
from ..suspended import HANDLE, SuspendedCall
from . import read
from .evidence import Observer
from .expressions import look_up
from .loops import loops_around
from .recognise import Recognised
from .tracebacks import chain, locals_of, module_of, position_of, traceback_of

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_OWNERS = ("self", "cls")
_ENDS = 40  # of a deep recursion, the two ends tell all there is


@dataclass
class _LiveFrame:
    """A frame of the traceback that was running the user's code, with its live variables."""

    site: Site
    variables: dict[str, Any]
    frame: FrameType
    entries: list[TracebackType]  # those under it

    @cached_property
    def beneath(self) -> list[FrameType]:
        return [entry.tb_frame for entry in self.entries]

    @property
    def own(self) -> dict[str, Any]:
        return {name: value for name, value in self.variables.items() if name != HANDLE}

    @property
    def visible(self) -> dict[str, Any]:
        return self.frame.f_globals | self.variables

    @cached_property
    def called(self) -> Any:
        """The function or module that the frame was calling, or UNKNOWN if that cannot be looked up."""
        return look_up(self.site.call.func, self.visible) if self.site.call else read.UNKNOWN

    @cached_property
    def arguments(self) -> dict[int | str, Any]:
        """The arguments of the frame's call, read from the callee's frame, where temporaries are still alive.

        The keys are positions and names, and the empty name for a module that was called.
        """
        if not self.site.call or not self.beneath:
            return {}
        variables, name = self.beneath[0].f_locals, syntax.called_name(self.site.node)
        packed = next((variables[key] for key in private.CALL_ARGS if type(variables.get(key)) is tuple), None)
        named, owner = variables.get(private.CALL_KWARGS), variables.get("self")
        if packed is not None and type(named) is dict and read.is_a(owner, torch.nn.Module):
            return {"": owner, **dict(enumerate(packed)), **named}
        callee = next((frame for frame in self.beneath if frame.f_code.co_name == name), None)  # under any decorators
        return _parameters_of(callee) if callee else {}

    @property
    def intact_arguments(self) -> dict[int | str, Any]:
        """The arguments that the callee cannot have rebound, and so are the objects that were passed."""
        if "" in self.arguments or not self.arguments:
            return {key: value for key, value in self.arguments.items() if key != ""}
        code = (callee := self.beneath[0]).f_code
        is_bound = type(self.called) is MethodType
        function = self.called.__func__ if is_bound else self.called
        is_direct = type(function) is FunctionType and function.__code__ is code
        is_aligned = is_bound == any(name in _OWNERS for name in code.co_varnames[: code.co_argcount])
        return _parameters_of(callee, but=_assigned_in(code)) if is_direct and is_aligned else {}

    @property
    def modules(self) -> list[Any]:
        """The modules whose forward passes were under way beneath the frame, outermost first."""
        owners = (frame.f_locals.get("self") for frame in self.beneath if frame.f_code.co_name in private.CALL_FRAMES)
        return [owner for owner in owners if read.is_a(owner, torch.nn.Module)]


def frames_of(error: BaseException, found: Recognised) -> list[FrameType]:
    """The frames from the cell down to the device error."""
    return [entry.tb_frame for entry in _entries(error, found.error)]


def failure_of(
    error: BaseException,
    found: Recognised,
    cell: Document | None,
    document_of: Callable[[CodeType], Document | None],
    observer: Observer,
    seconds: float,
) -> Failure:
    """Write down an error as plain facts, and suspend the calls on its traceback so that they can go on."""
    frames = _live_frames(_entries(error, found.error), cell, document_of)
    while len(frames) > 1 and isinstance(frames[-1].site.node, ast.Raise | ast.Assert):
        frames.pop()  # it only reports what its caller did
    if not frames:
        return Failure(found.kind, found.message, seconds=seconds)
    innermost, half_step = frames[-1], HalfStep.of(frames[-1].entries)
    wrapped = list(zip(frames, [None, *map(_wrappers_between, frames, frames[1:])], strict=True))
    suspended.hold(_suspended(frame, wrappers, half_step) for frame, wrappers in wrapped)
    is_compiling = any("_dynamo" in frame.f_code.co_filename for frame in innermost.beneath)  # which runs no layer
    return Failure(
        found.kind,
        found.message,
        tuple(_user_frame(frame, observer, is_direct=wrappers is not None) for frame, wrappers in wrapped),
        tuple(_library_frame(frame, observer) for frame in innermost.beneath),
        seconds,
        was_resumed=any(HANDLE in (*live.frame.f_code.co_names, *live.variables) for live in frames),
        optimizer_step="" if not half_step else "finishable" if half_step.can_finish else "half-made",
        is_between_norm_layers=not is_compiling and is_between_norm_layers(innermost.modules),
    )


def _user_frame(live: _LiveFrame, observer: Observer, is_direct: bool) -> UserFrame:
    variables, arguments = observer.each(live.own), observer.each(live.arguments)
    intact = tuple(key for key in live.intact_arguments if key in arguments)
    return UserFrame(live.site, variables, arguments, intact, loops_around(live.site, live.visible), is_direct)


def _library_frame(frame: FrameType, observer: Observer) -> LibraryFrame:
    code = frame.f_code
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    parameters = tuple(name for name in names if name not in _OWNERS)
    variables = observer.later(locals_of(frame))
    return LibraryFrame(module_of(frame), code.co_name, parameters, variables, code.co_names)


def _suspended(live: _LiveFrame, wrappers: tuple[Any, ...] | None, half_step: HalfStep | None) -> SuspendedCall:
    call = SuspendedCall(live.own)
    call.globals, call.arguments, call.modules = live.frame.f_globals, live.intact_arguments, live.modules
    call.wrappers, call.finish_step = wrappers or (), half_step.finish if half_step else None
    return call


def _wrappers_between(caller: _LiveFrame, callee: _LiveFrame) -> tuple[Any, ...] | None:
    """The makers of decorators such as `no_grad()` around a call. None if more is in between, as `map` is."""
    beneath, called = caller.beneath, caller.called
    if not caller.site.call or callee.frame not in beneath:
        return None
    between = [frame.f_locals for frame in beneath[: beneath.index(callee.frame)] if not _only_passes_on(frame)]
    function = getattr(called, "__func__", called) if inspect.isroutine(called) else type(called).__call__
    is_first = getattr(getattr(function, "__code__", None), "co_name", "") == beneath[0].f_code.co_name
    if (is_first or HANDLE in callee.variables) and all(private.CONTEXT_FACTORY in variables for variables in between):
        return tuple(variables[private.CONTEXT_FACTORY] for variables in between)
    return None


def _only_passes_on(frame: FrameType) -> bool:
    """Whether a frame is one of torch's around a module's `forward` or an optimizer's `step`, with no hook to run."""
    name, variables = frame.f_code.co_name, frame.f_locals
    if name == "wrapper" and module_of(frame).startswith("torch.optim."):
        return not getattr(variables.get("self"), private.STEP_HOOKS, None)
    return name in private.CALL_FRAMES and private.CALL_HOOKS not in variables


def _parameters_of(frame: FrameType, but: Container[str] = ()) -> dict[int | str, Any]:
    """The values of a frame's positional parameters, by position and by name."""
    variables, code = frame.f_locals, frame.f_code
    names = enumerate(name for name in code.co_varnames[: code.co_argcount] if name not in _OWNERS)
    wanted = ((position, name) for position, name in names if name in variables and name not in but)
    return {key: variables[name] for position, name in wanted for key in (position, name)}


def _assigned_in(code: CodeType) -> set[str]:
    """The variables that a function may assign. One instruction can name two of them."""
    stored = (step.argval for step in dis.get_instructions(code) if step.opname.startswith("STORE_FAST"))
    return {*code.co_cellvars, *(name for names in stored for name in ([names] if type(names) is str else names))}


def _live_frames(
    entries: list[TracebackType], cell: Document | None, document_of: Callable[[CodeType], Document | None]
) -> list[_LiveFrame]:
    """The frames that ran the user's code. That of a comprehension or a `%time` line joins the one around it."""
    frames: list[_LiveFrame] = []
    timed_line = None
    for index, entry in enumerate(entries):
        frame = entry.tb_frame
        code = frame.f_code
        in_magic = code.co_filename in MAGIC_FILENAMES and (timed_line or code.co_name in ("<module>", "inner"))
        in_cell = cell and (in_magic or (not frames and is_compiled_from(code, cell)))
        document = cell if in_cell else document_of(code)
        if not document or not (node := _node_at(entry, document, timed_line if in_magic else None)):
            continue
        if not in_magic and node.lineno in document.masked.timed and "run_line_magic" in code.co_names:
            timed_line = node.lineno
        variables = locals_of(frame)
        if frames and entries[index - 1].tb_frame is frame:  # `raise error` in a handler, and then where it came from
            frames.pop()
        elif frames and (code.co_name in _COMPREHENSIONS or code.co_filename in MAGIC_FILENAMES):
            outer = frames[-1].site
            if outer.document is document and document.function_of(outer.node) is document.function_of(node):
                variables = frames.pop().variables | variables
        frames.append(_LiveFrame(Site(document, node), variables, frame, entries[index + 1 :]))
    return frames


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


def _node_at(entry: TracebackType, document: Document, timed_line: int | None) -> syntax.Node | None:
    """The expression that a traceback's entry was evaluating, or else its statement."""
    first, last, left, right = position_of(entry)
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
