"""Whether a notebook is on the CPU because its author said so."""

import ast
from collections.abc import Iterable, Mapping

import torch

from ...runtime.libraries import fastai
from ...runtime.live import read
from ...source import syntax
from ...source.document import Document


def has_chosen_cpu(cells: Iterable[Document], variables: Mapping[str, object]) -> bool:
    if fastai.uses_the_cpu():
        return True
    ran = (cell for cell in cells if cell.turn is not None)
    return any(_chooses_cpu(node, variables) for cell in ran for node in _unconditional(cell))


def _unconditional(cell: Document) -> Iterable[ast.AST]:
    """Leaves out a fallback, such as the `else` after a test for CUDA."""
    tests = [one for one in cell.nodes_mentioning("available") if isinstance(one, ast.If)]
    guarded = {node for one in tests if "available" in ast.unparse(one.test) for node in ast.walk(one)}
    return (node for node in cell.nodes_mentioning("cpu", "no_cuda") if node not in guarded)


def _chooses_cpu(node: ast.AST, variables: Mapping[str, object]) -> bool:
    match node:
        case ast.Assign(targets=[target, *_], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
            names_device = "dev" in ast.unparse(target).lower() and _is_cpu(value)
            return names_device or (_moves_to_cpu(value) and _is_model(target, variables))
        case ast.Call(func=ast.Attribute(value=receiver)) if _moves_to_cpu(node):
            return _is_model(receiver, variables)
        case ast.Call(args=[device]) if syntax.called_name(node) == "set_default_device":
            return _is_cpu(device)
        case ast.keyword(arg="accelerator" | "device" | "device_map", value=value):
            return _is_cpu(value)
        case ast.keyword(arg="cpu" | "use_cpu" | "no_cuda", value=ast.Constant(value=True)):
            return True
    return False


def _is_cpu(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and syntax.called_name(node) == "device":
        return any(map(_is_cpu, node.args))
    return isinstance(node, ast.Constant) and node.value == "cpu"


def _moves_to_cpu(node: ast.expr) -> bool:
    name = syntax.called_name(node)
    return isinstance(node, ast.Call) and (name == "cpu" or (name == "to" and any(map(_is_cpu, node.args))))


def _is_model(node: ast.expr, variables: Mapping[str, object]) -> bool:
    """`model` and `learn.dls` are; `model(x)` and `model.weight` are not."""
    value = _value(node, variables)
    return read.is_a(value, torch.nn.Module) or fastai.follows_default_device(value)


def _value(node: ast.expr, variables: Mapping[str, object]) -> object:
    if isinstance(node, ast.Attribute):
        return read.attribute(_value(node.value, variables), node.attr)
    return variables.get(node.id, read.UNKNOWN) if isinstance(node, ast.Name) else read.UNKNOWN
