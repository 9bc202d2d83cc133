"""The failing call's temporaries are gone from the caller's frame, and still alive in the callee's."""

import ast
from dataclasses import replace
from types import FrameType, MethodType
from typing import Any

import torch

from ..runtime import private
from ..runtime.live import read
from ..runtime.live.read import UNKNOWN
from ..source import syntax
from .values import Ghost, Operand


def as_received(
    call: ast.Call, callee: Any, operands: tuple[Operand, ...], frame: FrameType
) -> tuple[Any, tuple[Operand, ...]]:
    """The callee and the operands, with real values in place of what had to be inferred."""
    variables = frame.f_locals
    packed = next((variables[name] for name in private.CALL_ARGS if type(variables.get(name)) is tuple), None)
    named = variables.get(private.CALL_KWARGS)
    if packed is None or type(named) is not dict:
        names = frame.f_code.co_varnames[: frame.f_code.co_argcount]
        given = tuple(variables.get(name, UNKNOWN) for name in names if name != "self")
        # A function may have changed its parameters by now, so they only fill the gaps.
        return callee, _filled(call, operands, given, variables, overrule=False)
    if read.is_a(variables.get("self"), torch.nn.Module) and (callee is UNKNOWN or type(callee) is Ghost):
        callee = variables["self"]
    if type(callee) is MethodType and packed and packed[0] is callee.__self__:
        packed = packed[1:]
    return callee, _filled(call, operands, packed, named, overrule=read.is_a(callee, torch.nn.Module))


def _filled(
    call: ast.Call, operands: tuple[Operand, ...], positional: tuple[Any, ...], named: dict[str, Any], overrule: bool
) -> tuple[Operand, ...]:
    received = {syntax.argument(call, index): value for index, value in enumerate(positional)}
    received |= {given.value: named[given.arg] for given in call.keywords if given.arg and given.arg in named}
    return tuple(
        replace(one, value=received[one.node]) if one.node in received and (overrule or one.value is UNKNOWN) else one
        for one in operands
    )
