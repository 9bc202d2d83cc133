"""Find what the failing expression was given, for the errors whose text does not tell what went wrong.

A device of None stands for an operand that could not be read.
"""

import ast
import re
from collections import ChainMap
from collections.abc import Iterator
from types import BuiltinFunctionType, FrameType, FunctionType, MethodDescriptorType, TracebackType
from typing import Any

import torch
from executing import Source

from ...model.machine import is_accelerator
from . import read, tensors
from .expressions import stored_value
from .tracebacks import locals_of, module_of

Devices = set[str | None]

# Where PyTorch's operations on tensors are defined. Its other functions, such as `torch.save`, take any mixture.
_OPERATIONS = frozenset(
    "torch torch._C._fft torch._C._linalg torch._C._nn torch._C._sparse torch._C._special torch._tensor "
    "torch.functional torch.nn.functional".split()
)
# Operations that are meant to be given two devices: copies, templates, indices, lengths, and lists done one by one.
_ANY_DEVICES = re.compile(
    r"to|copy_|tensor|as_tensor|asarray|new(_\w+)?|\w+_(as_?|like)|__[gs]etitem__|_?index_put\w*|tensor_split"
    r"|repeat_interleave|narrow|ctc_loss|_?pa\w+_sequence|lstm|gru|rnn_\w+|_(foreach|fused)_\w+|save|backward"
)
# These give a tensor on the same device, and never turn one into a scalar.
_SAME_PLACE = frozenset(
    "T mT abs bool clone contiguous data detach double expand flatten float half int log long permute repeat "
    "reshape t transpose unsqueeze view".split()
)


def devices_met(entries: list[TracebackType]) -> Devices:
    """Return the devices of the tensors that had to meet in the PyTorch operation at the end of a traceback."""
    for entry in reversed(entries):
        met = _FrameReader(entry.tb_frame).operation(Source.executing(entry).node)
        # One of PyTorch's thin Python wrappers may have refused its arguments itself, so ask its caller too.
        if None not in met or len(met) > 2 or module_of(entry.tb_frame) not in _OPERATIONS:
            return met
    return {None}


def asked_for_gradient(entry: TracebackType) -> Iterator[torch.Tensor]:
    """Yield the tensors whose `.grad` the failing expression reads."""
    found, reader = Source.executing(entry), _FrameReader(entry.tb_frame)
    for node in (node for root in ([found.node] if found.node else found.statements) for node in ast.walk(root)):
        match node:
            case ast.Attribute(owner, "grad") if read.is_a(tensor := reader.value(owner), torch.Tensor):
                yield tensor


def tensors_in(frame: FrameType) -> list[torch.Tensor]:
    """Return the tensors among a function's locals."""
    return [value for value in locals_of(frame).values() if read.is_a(value, torch.Tensor)]


def is_moved_leaf(tensor: torch.Tensor) -> bool:
    """Tell whether a tensor is the result of moving a trainable tensor to another device."""
    node = tensors.fact(tensor, "grad_fn")
    while read.type_name(node) in ("ToCopyBackward0", "CopyBackwards"):
        node = node.next_functions[-1][0]
    return read.type_name(node) == "AccumulateGrad" and tensors.device_of(node.variable) != tensors.device_of(tensor)


class _FrameReader:
    """Reads expressions in a frame, and runs none of them."""

    def __init__(self, frame: FrameType) -> None:
        self._variables = ChainMap(frame.f_locals, frame.f_globals)

    def value(self, node: ast.AST) -> Any:
        return stored_value(node, self._variables)

    def operation(self, node: ast.AST | None) -> Devices:
        """Return the devices of an operation's operands, if it is one that needs them to agree."""
        match node:
            case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right) | ast.Compare(left, _, [right]):
                return self._devices_of_all(left, right)
            case ast.Call(function, positional, keywords):
                name, receiver = self._callee(function)
                if name and not _ANY_DEVICES.fullmatch(name):
                    return self._devices_of_all(*receiver, *positional, *(given.value for given in keywords))
        return {None}

    def _callee(self, function: ast.expr) -> tuple[str, list[ast.expr]]:
        """Return the name of a PyTorch operation, or "", and the tensor whose method it is."""
        callee = self.value(function)
        if type(callee) is MethodDescriptorType and callee.__objclass__ is torch.Tensor.__base__:
            return callee.__name__, []
        if type(callee) in (BuiltinFunctionType, FunctionType):
            return (callee.__name__ if callee.__module__ in _OPERATIONS else ""), []
        match function:
            case ast.Attribute(owner, name) if hasattr(torch.Tensor, name) and self._devices_of(owner) - {None}:
                return ("" if read.backing(self.value(owner)) is not None else name), [owner]
        return "", []

    def _devices_of_all(self, *nodes: ast.expr) -> Devices:
        return set().union(*map(self._devices_of, nodes))

    def _devices_of(self, node: ast.expr) -> Devices:
        """Return the devices of an expression's tensors. A CPU scalar has none, since it may meet anything."""
        if (value := self.value(node)) is not read.UNKNOWN:
            parts = () if read.is_a(value, torch.nn.Module) else (part for _, part in tensors.contents(value))
            return {tensors.device_of(part) for part in parts if read.is_a(part, torch.Tensor) and _must_agree(part)}
        match node:
            case ast.List(items) | ast.Tuple(items):
                return self._devices_of_all(*items)
            case ast.Starred(inner) | ast.UnaryOp(ast.USub() | ast.Invert(), inner):
                return self._devices_of(inner)
            case ast.Attribute(inner, name) | ast.Call(ast.Attribute(inner, name)) if name in _SAME_PLACE:
                return self._devices_of(inner)
            case ast.BinOp(left, ast.MatMult(), right):  # of two vectors, it is a scalar
                return _accelerators(self._devices_of_all(left, right)) or {None}
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                both = self._devices_of_all(left, right)  # it did not fail, so they agreed
                return _accelerators(both) or (both if None not in both else {None})
            case ast.Subscript(inner, ast.Slice() | ast.Tuple([ast.Slice(), *_])) if self._is_tensor(inner):
                return self._devices_of(inner)
            case ast.Subscript(inner) if self._is_tensor(inner):
                return _accelerators(self._devices_of(inner)) or {None}  # one element would be a scalar
        return {None}

    def _is_tensor(self, node: ast.expr) -> bool:
        return read.is_a(self.value(node), torch.Tensor)


def _must_agree(tensor: torch.Tensor) -> bool:
    """Tell whether an operand has to be on the same device as the others, which a CPU scalar need not."""
    device = tensors.device_of(tensor)
    return is_accelerator(device) or (device == "cpu" and tensors.fact(tensor, "ndim") > 0)


def _accelerators(found: Devices) -> Devices:
    return found - {None, "cpu"}
