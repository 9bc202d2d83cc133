"""Find the value of an expression among live variables: by running none of it, only what is harmless, or all."""

import ast
from collections.abc import Mapping, MappingView, Sequence
from contextlib import suppress
from typing import Any

import torch

from ...libraries.effects import REPEATABLE
from ...source import syntax
from . import read

_CONTAINERS: tuple[type, ...] = (Sequence, Mapping, MappingView, torch.Tensor, torch.nn.ModuleList)
_TRUSTED = ("builtins", "math", "numpy", "torch")  # whose `split` or `items` is the one that is meant
_READS = ast.Name | ast.Attribute | ast.Subscript | ast.Slice
_HARMLESS = _READS | ast.Constant | ast.List | ast.Tuple | ast.BinOp | ast.UnaryOp


def stored_value(node: ast.AST, variables: Mapping[str, Any]) -> Any:
    """Return the value of a constant, a name, or an attribute or item of those; or else UNKNOWN. No code runs."""
    match node:
        case ast.Constant(constant):
            return constant
        case ast.Name(name):
            return variables.get(name, read.UNKNOWN)
        case ast.Attribute(owner, name):
            return read.attribute(stored_value(owner, variables), name)
        case ast.Subscript(owner, key):
            return read.item(stored_value(owner, variables), stored_value(key, variables))
    return read.UNKNOWN


def look_up(node: ast.expr, variables: dict[str, Any]) -> Any:
    """Evaluate an expression that only reads, and so gives the same each time. Return UNKNOWN for any other."""

    def only_reads(part: ast.expr) -> bool:
        match part:
            case ast.Subscript(whole):
                return is_a_container(evaluate(whole, variables))
            case ast.Call(function) if (name := syntax.called_name(part)) in REPEATABLE:
                paths = () if name == "len" else filter(syntax.is_path, syntax.arguments(part))
                given = [evaluate(path, variables) for path in paths]
                module = str(getattr(evaluate(function, variables), "__module__", None) or "builtins")
                are_plain = all(type(value) in read.ATOMS or is_a_container(value) for value in given)
                return module.partition(".")[0] in _TRUSTED and are_plain
        return isinstance(part, _HARMLESS)

    with suppress(Exception):
        inner_first = reversed([part for part in ast.walk(node) if isinstance(part, ast.expr)])
        if all(map(only_reads, inner_first)):
            return evaluate(node, variables)
    return read.UNKNOWN


def evaluate(node: ast.expr, variables: dict[str, Any]) -> Any:
    return eval(compile(ast.Expression(node), "<expression>", "eval"), variables)


def is_a_container(value: object) -> bool:
    """Tell whether a value's items can be read again and again, unlike an iterator's or a loader's."""
    return isinstance(value, _CONTAINERS) or read.is_from(value, "numpy.ndarray")
