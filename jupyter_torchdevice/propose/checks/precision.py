"""An operation that would put a type on a device that lacks it."""

import ast
from dataclasses import replace

import torch

from ...live import read, tensors
from ...locate.values import Operand, Operation, is_module, is_tensor
from ...source import changes, syntax
from .. import spelling
from ..plan import Inquiry, Remedy
from ..survey import Verdict

NARROWER = {"float64": "float32", "complex128": "complex64"}


_CAST_METHODS = {"float32": ".float()", "float16": ".half()", "int32": ".int()", "complex64": ".cfloat()"}


_PRECISION = {
    "float64": "float32 keeps about 7 significant digits, where float64 keeps 16.",
    "complex128": "complex64 keeps about 7 significant digits, where complex128 keeps 16.",
}


def too_precise(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    if operation.sort != "move" or not (operation.device or "").startswith("mps") or not operation.operands:
        return None
    named = [one.value for one in operation.operands if type(one.value) is torch.dtype]
    source = operation.operands[0].value
    held = {inquiry.placement.ghost(leaf).dtype for leaf in inquiry.placement.leaves(source)} | {
        tensors.array_dtype(source)
    }
    wide = next((name for name in NARROWER if (getattr(torch, name) in named if named else name in held)), None)
    return narrowed(inquiry, operation, wide, NARROWER[wide]) if wide else None


def narrowed(inquiry: Inquiry, operation: Operation, wide: str, narrow: str) -> Verdict | None:
    """Make an operation that would put `wide` numbers on the device put `narrow` ones there."""
    site, call = operation.site, operation.site.node
    if not isinstance(call, ast.Call) or not operation.operands:
        return None
    document, subject, cast = site.document, operation.operands[0], _CAST_METHODS[narrow]
    named = [one for one in operation.operands if one.value is getattr(torch, wide, None)]
    method = syntax.called_name(call)
    if named:
        dtype, edit = spelling.qualified(site, f"torch.{narrow}")
        edit += changes.replace(document, named[0].node, dtype)
    elif method in ("double", "bfloat16"):
        edit = changes.replace_method(document, call, cast[1:])
    elif inquiry.forecast.is_torch(site) and operation.sort == "move":
        dtype, edit = spelling.qualified(site, f"torch.{narrow}")
        edit += changes.set_keyword(document, call, "dtype", dtype)
    elif syntax.called_name(subject.node) in ("double", "bfloat16") and isinstance(subject.node, ast.Call):
        edit = changes.replace_method(document, subject.node, cast[1:])
    elif isinstance(subject.node, ast.Name) and _takes_many_values(inquiry, subject):
        dtype, edit = spelling.qualified(site, f"torch.{wide}")
        edit += changes.surround(
            document, subject.node, "(", f"{cast} if {subject.site.text}.dtype == {dtype} else {subject.site.text})"
        )
    elif is_tensor(subject.value) or is_module(subject.value) or subject.value is read.UNKNOWN:
        edit = changes.append(document, subject.node, cast)
    else:
        return None
    is_data = inquiry.placement.leaves(subject.value) or tensors.array_dtype(subject.value)
    culprit = replace(inquiry.row(subject) if is_data else inquiry.culprit(site.text, read.UNKNOWN), detail=wide)
    in_place = f"the precision of {subject.site.text}" if is_module(subject.value) else ""
    note = _PRECISION.get(wide, f"{narrow} cannot hold every value that {wide} can.")
    return Verdict(
        Remedy(
            "cast-before-move", f"Use {narrow} for {{}}", edit, culprits=[culprit], note=note, irreversible=in_place
        ),
        [culprit],
    )


def _takes_many_values(inquiry: Inquiry, subject: Operand) -> bool:
    """As in `{k: v.to(device) for k, v in batch.items()}`, where a cast must spare the integers."""
    found = inquiry.trail.bindings(subject.site.text, subject.site)
    return any(isinstance(one.binder, ast.comprehension) or one.is_parameter for one in found)
