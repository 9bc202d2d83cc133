"""Tell from the stack of a running thread what it is spending its time on.

Copies and reads are done in C, so the innermost Python frame shows the expression that asked for one, and its variables
show where the tensors are.
"""

import ast
import dis
import linecache
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from types import FrameType, TracebackType
from typing import Any

import torch

from ...libraries.missing_operators import MISSING_OPERATORS
from ...libraries.operators import WRAPPERS
from ...model.machine import is_accelerator
from ...model.timing import Activity
from ...source import syntax
from .. import private
from ..adapters import adapters
from ..observe import devices, read, tensors
from ..observe.expressions import stored_value
from ..observe.tracebacks import module_of, position_of

_LOADERS = ("torch.utils.data.", *(module for adapter in adapters() for module in adapter.loader_modules))
# A tensor subclass or a mode puts these frames between an expression and its operator.
_GO_BETWEENS = ("__torch_function__", "handle_torch_function")
# These wait for the accelerator, because Python needs a value, or because the size of the result depends on one.
_READS = frozenset("item cpu tolist numpy float int bool equal allclose nonzero masked_select unique".split())
_COPIES = frozenset("to cuda copy_ tensor as_tensor".split())
# Where one of these runs on mps with no error, PyTorch has done it on the CPU.
_FALLBACKS = frozenset(
    name.removeprefix("linalg_").removeprefix("special_")
    for name in (*MISSING_OPERATORS["mps"], *WRAPPERS)
    if WRAPPERS.get(name, name) in MISSING_OPERATORS["mps"]
)
_WATCHED = _READS | _COPIES | _FALLBACKS
_CALLED, _PATH = re.compile(r"\w+(?=\()"), re.compile(r"[^\W\d][\w.]*")
_TRUTH_TESTS = frozenset(code for name, code in dis.opmap.items() if re.search("_IF_(TRUE|FALSE)|_NOT$|TO_BOOL", name))
_MOST_PARTS = 8  # of a batch or a model, to tell where it is


def is_loading(frame: FrameType) -> bool:
    """Tell whether a frame is a data loader's."""
    return module_of(frame).startswith(_LOADERS)


def activity_of(stack: Sequence[FrameType]) -> Activity:
    """Return what the innermost frame, which is the last, is waiting for."""
    frame = next(frame for frame in reversed(stack) if frame.f_code.co_name not in _GO_BETWEENS)
    activity = _device_activity(frame)
    return "data" if activity != "copy" and any(map(is_loading, stack)) else activity


def _device_activity(frame: FrameType) -> Activity:
    code, entry = frame.f_code, TracebackType(None, frame, frame.f_lasti, frame.f_lineno or 0)
    if code.co_name == "synchronize" and module_of(frame).startswith("torch."):
        return "read"
    is_truth_test = code.co_code[entry.tb_lasti] in _TRUTH_TESTS
    if not is_truth_test and _WATCHED.isdisjoint(code.co_names):
        return "rest"  # without reading its file
    line = linecache.getline(code.co_filename, entry.tb_lineno)
    if is_truth_test:
        return "read" if any(map(is_accelerator, _devices_in(_paths_in(line), _variables_of(frame)))) else "rest"
    if _WATCHED.isdisjoint(_CALLED.findall(line)) or not (call := _call_at(code.co_filename, *position_of(entry))):
        return "rest"
    return _activity_of_call(call, _variables_of(frame))


def _call_at(
    filename: str, first: int | None, last: int | None, left: int | None, right: int | None
) -> ast.Call | None:
    """Parse just this range of a file. To parse the whole would slow the cell down."""
    if not (first and last):
        return None
    lines = [linecache.getline(filename, number).encode() for number in range(first, last + 1)]
    lines[-1] = lines[-1][:right]
    try:
        node = ast.parse(b"(" + b"".join(lines)[left:] + b")", mode="eval").body
    except SyntaxError:
        return None
    return node if isinstance(node, ast.Call) else None


def _paths_in(line: str) -> Iterator[ast.expr]:
    """Yield each name of a line with its attributes, such as `self.best`. The line need not parse by itself."""
    for path in _PATH.findall(line):
        node: ast.expr = ast.Name(path.partition(".")[0])
        for attribute in path.split(".")[1:]:
            node = ast.Attribute(node, attribute)
        yield node


def _activity_of_call(call: ast.Call, variables: dict[str, Any]) -> Activity:
    name, receiver = syntax.called_name(call), syntax.receiver(call)
    owner, given = _devices_in([receiver], variables), _devices_in(syntax.arguments(call), variables)
    if name in _FALLBACKS:
        return "fallback" if "mps:0" in owner | given else "rest"
    if name in ("float", "int", "bool") and receiver:  # a cast
        return "rest"
    if name in _READS:
        is_sure = name in ("item", "cpu") and not owner and bool(devices.in_use())
        return "read" if is_sure or any(map(is_accelerator, owner | given)) else "rest"
    source, target = {
        "to": (owner, given),
        "cuda": (owner, {"cuda"}),
        "copy_": (given, owner),
    }.get(name, (set(), _devices_in([syntax.keyword(call, "device")], variables) if name in _COPIES else set()))
    if any(map(is_accelerator, target)) and source != target:
        return "copy"
    return "read" if target == {"cpu"} and any(map(is_accelerator, source)) else "rest"


def _devices_in(nodes: Iterable[ast.AST | None], variables: dict[str, Any]) -> set[str]:
    """Return the devices that expressions name, and those of the tensors and models in them. No code is run."""
    found: set[str] = set()
    for node in filter(None, nodes):
        parts = (part for _, part in islice(tensors.contents(stored_value(node, variables)), _MOST_PARTS))
        named = set(filter(None, map(_device_of, parts)))
        is_a_type = isinstance(node, ast.Attribute) and node.attr == "dtype"
        found |= named or (set() if is_a_type else _devices_in(ast.iter_child_nodes(node), variables))
    return found


def _device_of(value: object) -> str | None:
    return tensors.device_of(value) if read.is_a(value, torch.Tensor) else devices.device_named(value)


def _variables_of(frame: FrameType) -> dict[str, Any]:
    """Return a running frame's variables.

    Before Python 3.13 a read leaves a copy on the frame, which would keep its tensors alive, so that is emptied. A
    debugger and `locals()` use the same copy, and a frame with either is not read.
    """
    if frame.f_trace or not {"locals", "vars", "exec", "eval"}.isdisjoint(frame.f_code.co_names):
        return dict(frame.f_globals)
    variables = frame.f_globals | dict(frame.f_locals)
    private.drop_copy_of_locals(frame)
    return variables
