"""Run one operation on the CPU and bring its result back. Both copies are differentiable."""

import ast
from types import BuiltinFunctionType

import torch

from ..locate.values import Operation, is_module, is_tensor
from ..runtime.live import devices, read
from ..source import changes, syntax
from ..source.changes import Change
from . import checks, destination, spelling
from .conversions import converted
from .plan import Inquiry

# With `dim`, these give values and indices; without, one tensor.
_PAIR_WITH_DIM = ("max", "min", "median", "nanmedian")
_LEAVING_THE_DEVICE = ("item", "tolist", "cpu", "numpy")
_TUPLES = ("split", "chunk", "unbind", "meshgrid", "histogram", "histogramdd", "std_mean", "var_mean")


def through_cpu(inquiry: Inquiry, operation: Operation) -> list[Change]:
    """Nothing, if the operation has weights, or no operand that is known to be on the accelerator."""
    site, node = operation.site, operation.site.node
    operands = checks.written_out(*operation.operands)
    away = [one for one in operands if checks.on_accelerator(inquiry, one.value)]
    if not away or any(is_module(one.value) for one in away) or not isinstance(node, ast.expr):
        return []
    if isinstance(node, ast.Subscript) and operation.written:
        return []
    edit = [change for one in away for change in converted(inquiry, one.site, one.value, ".cpu()")]
    written = operation.written or (away[0] if syntax.called_name(node).endswith("_") else None)
    is_temporary = written and written.site.call and not isinstance(site.parent, ast.Expr)
    if written and not is_temporary:
        if not syntax.is_path(written.node):
            return []
        target = written.site.text + (".data" if read.is_a(written.value, torch.nn.Parameter) else "")
        return edit + changes.surround(site.document, node, f"{target}.copy_(", ")")
    if isinstance(site.parent, ast.Attribute) and site.parent.attr in _LEAVING_THE_DEVICE:
        return edit
    home = next(filter(devices.is_accelerator, inquiry.placement.devices(away[0].value)))
    back = f".to({destination.device_or_literal(inquiry, site, home, tuple(away))})"
    if not isinstance(node, ast.Call) or not (several := _gives_several(operation, node)):
        return edit + changes.append(site.document, node, back)
    parent = site.parent
    if isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is node:
        return edit + changes.append(site.document, parent, back)
    unpacked = isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple | ast.List)
    if not unpacked and hasattr(torch.return_types, several):
        kind, needed = spelling.qualified(site, f"torch.return_types.{several}")
        return edit + needed + changes.surround(site.document, node, f"{kind}([t{back} for t in ", "])")
    return edit + changes.surround(site.document, node, f"{'' if unpacked else 'tuple'}(t{back} for t in ", ")")


def _gives_several(operation: Operation, call: ast.Call) -> str | None:
    """The operator's name, if it returns a tuple."""
    name = syntax.called_name(call)
    if type(operation.callee) is BuiltinFunctionType:
        name = operation.callee.__name__  # `linalg_qr` for `torch.linalg.qr`
    if name in _PAIR_WITH_DIM:
        others = operation.operands[1:2]
        several = bool(syntax.keyword(call, "dim") or (others and not is_tensor(others[0].value)))
    else:
        flags = (str(one.arg) for one in call.keywords if ast.unparse(one.value) == "True")
        asks_for_more = any(flag.startswith("return_") for flag in flags)
        several = asks_for_more or name in _TUPLES or hasattr(torch.return_types, name)
    return name if several else None
