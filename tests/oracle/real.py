"""Run a program for real, and write down what each of its expressions gives.

python -m tests.oracle.real PROGRAM RESULT.json
"""

import ast
import json
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from tests.support.machine import setup_code

NOTED = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.BinOp)


def position(node):
    return f"{node.lineno}:{node.col_offset}-{node.end_lineno}:{node.end_col_offset}"


def device_name(device):
    return device.type if device.type in ("cpu", "meta") else f"{device.type}:{device.index or 0}"


def describe(value, depth=3):
    """Return the facts about a live object that the trace may have beliefs about."""
    if isinstance(value, torch.Tensor):
        dtype = str(value.dtype).removeprefix("torch.")
        return {"is": "tensor", "device": device_name(value.device), "dtype": dtype, "rank": value.dim()}
    if isinstance(value, torch.device):
        return {"is": "device", "device": device_name(value)}
    if isinstance(value, np.ndarray | np.generic):
        return {"is": "array", "dtype": str(value.dtype), "rank": value.ndim}
    if isinstance(value, torch.nn.Module) or isinstance(getattr(type(value), "components", None), property):
        parts = [value] if isinstance(value, torch.nn.Module) else value.components.values()
        weights = (w for part in parts if isinstance(part, torch.nn.Module) for w in part.parameters())
        return {"is": "module", "devices": sorted({device_name(weight.device) for weight in weights})}
    is_graph = hasattr(type(value), "to_dict") and hasattr(type(value), "num_nodes")
    items = value.to_dict() if is_graph else dict(enumerate(value[:8])) if isinstance(value, list | tuple) else value
    if isinstance(items, Mapping) and depth:
        described = {str(key): describe(item, depth - 1) for key, item in list(items.items())[:24]}
        return {"is": "container", "items": described, "has_to": hasattr(value, "to")}
    return {"is": "other"}


class Noting(ast.NodeTransformer):
    """Pass each expression through `__note__`, but for the callee of a call, which may be no value of its own."""

    def visit(self, node):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            node.func.is_callee = True
        self.generic_visit(node)
        if not isinstance(node, NOTED) or hasattr(node, "is_callee") or isinstance(getattr(node, "ctx", 0), ast.Store):
            return node
        note = ast.Call(ast.Name("__note__", ast.Load()), [ast.Constant(position(node)), node], [])
        return ast.copy_location(note, node)


def run(program):
    """Return the distinct descriptions of what each expression has given, by its position."""
    seen = defaultdict(list)

    def note(where, value):
        if (facts := describe(value)) not in seen[where]:
            seen[where].append(facts)
        return value

    tree = ast.fix_missing_locations(Noting().visit(ast.parse(program.read_text("utf-8"))))
    sys.modules["__main__"].__dict__["__note__"] = note
    exec(compile(tree, str(program), "exec"), sys.modules["__main__"].__dict__)
    return seen


if __name__ == "__main__":
    from tests.oracle import real  # the program takes this module's globals for its own

    exec(setup_code(), {})
    Path(sys.argv[2]).write_text(json.dumps(real.run(Path(sys.argv[1]))))
