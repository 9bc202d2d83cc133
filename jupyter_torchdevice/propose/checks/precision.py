"""An operation that would put a type on a device that lacks it."""

import ast
from dataclasses import replace

import torch

from ...locate.scopes import Site
from ...locate.values import Operand, Operation, dtype_of, is_module, is_tensor
from ...runtime.live import devices, read, tensors
from ...source import changes, syntax
from ...source.changes import Change
from .. import spelling
from ..expressions import names_behind
from ..plan import Inquiry, Remedy
from ..survey import Verdict

_NARROWER = {"float64": "float32", "complex128": "complex64"}
_CAST_METHODS = {"float32": ".float()", "float16": ".half()", "int32": ".int()", "complex64": ".cfloat()"}
_WIDENING_METHODS = ("double", "bfloat16")


def too_precise(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    if not operation.operands:
        return None
    source, placement = operation.operands[0].value, inquiry.placement
    homes = [operation.device] if operation.device else placement.devices(source)
    if not any(map(devices.lacks_float64, homes)):
        return None
    given = (one.value for one in operation.operands if type(one.value) is torch.dtype)
    wanted: set[str | None] = set(map(tensors.dtype_name, given))
    if syntax.called_name(operation.site.node) == "double":
        wanted = {"float64"}
    if operation.sort == "move" and not wanted:
        wanted = {dtype_of(source), *(placement.ghost(leaf).dtype for leaf in placement.leaves(source))}
    wide = next((name for name in _NARROWER if name in wanted), None)
    return narrowed(inquiry, operation, wide, _NARROWER[wide]) if wide else None


def narrowed(inquiry: Inquiry, operation: Operation, wide: str, narrow: str) -> Verdict | None:
    """Make an operation that would put `wide` numbers on the device put `narrow` ones there."""
    site, call = operation.site, operation.site.call
    if not call or not operation.operands or not (edit := _narrowing(inquiry, operation, call, wide, narrow)):
        return None
    subject = operation.operands[0]
    is_data = inquiry.placement.leaves(subject.value) or dtype_of(subject.value)
    culprit = inquiry.row(subject, wide) if is_data else inquiry.culprit(site.text, read.UNKNOWN, wide)
    note = f"{narrow} cannot hold every value that {wide} can."
    if wide in _NARROWER:
        note = f"{narrow} keeps about 7 significant digits, where {wide} keeps 16."
    lost = f"the precision of {subject.site.text}" if is_module(subject.value) else ""  # a module is cast in place
    label = f"Use {narrow} for {{}}"
    remedy = Remedy("cast-before-move", label, edit, culprits=[culprit], note=note, irreversible=lost)
    return Verdict(replace(remedy, carriers=names_behind(inquiry, subject)), [culprit])


def _narrowing(inquiry: Inquiry, operation: Operation, call: ast.Call, wide: str, narrow: str) -> list[Change]:
    """Change what asks for the wide type if something does, and otherwise add a cast."""
    site, subject = operation.site, operation.operands[0]
    document, cast = site.document, _CAST_METHODS[narrow]
    dtype, importing = spelling.qualified(site, f"torch.{narrow}")
    for operand in operation.operands:
        if type(operand.value) is torch.dtype and tensors.dtype_name(operand.value) == wide:
            return importing + changes.replace(document, operand.node, dtype)
    if syntax.called_name(call) in _WIDENING_METHODS:
        return changes.replace_method(document, call, cast[1:])
    if operation.sort == "move" and (source := _passes_anything_through(inquiry, operation)):
        test = f"{dtype.replace(narrow, 'as_tensor')}({source}).dtype == {dtype.replace(narrow, wide)}"
        return importing + changes.set_keyword(document, call, "dtype", f"{dtype} if {test} else None")
    if inquiry.forecast.is_torch(site) and operation.sort == "move":
        return importing + changes.set_keyword(document, call, "dtype", dtype)
    if subject.site.call and syntax.called_name(subject.node) in _WIDENING_METHODS:
        return changes.replace_method(document, subject.site.call, cast[1:])
    if isinstance(subject.node, ast.Name) and _takes_many_values(inquiry, subject):
        name = subject.node.id
        test = f"{name}.dtype == {dtype.replace(narrow, wide)}"
        return importing + changes.surround(document, subject.node, "(", f"{cast} if {test} else {name})")
    can_cast = is_tensor(subject.value) or is_module(subject.value) or subject.value is read.UNKNOWN
    return changes.append(document, subject.node, cast) + _without_late_cast(site, cast) if can_cast else []


def _without_late_cast(move: Site, cast: str) -> list[Change]:
    """In `x.to(device).float()` the cast only came too late."""
    method = move.parent
    call = move.document.parent(method) if isinstance(method, ast.Attribute) else None
    if not isinstance(call, ast.Call) or not move.document.text_of(call).endswith(cast):
        return []
    end = move.document.span(call)[1]
    return [Change(move.document, end - len(cast), end, "")]


def _takes_many_values(inquiry: Inquiry, subject: Operand) -> bool:
    """As in `{k: v.to(device) for k, v in batch.items()}`, where a cast must spare the integers."""
    found = inquiry.trail.bindings(subject.site.text, subject.site)
    return any(isinstance(one.binder, ast.comprehension) or one.is_parameter for one in found)


def _passes_anything_through(inquiry: Inquiry, operation: Operation) -> str | None:
    """The `a` of `def tensor(a): return torch.as_tensor(a, device=device)`, which may be given integers next."""
    site, source = operation.site, operation.operands[0]
    if source.site.call and inquiry.forecast.is_torch(source.site) and len(source.site.call.args) == 1:
        source = inquiry.operand(site, source.site.call.args[0])  # `torch.from_numpy(a).to(device)`
    elif not inquiry.forecast.is_torch(site):
        return None
    is_result = isinstance(site.parent, ast.Return | ast.Lambda | syntax.Comprehension)
    is_plain = isinstance(source.node, ast.Name) and len(operation.operands) <= 2
    return source.site.text if is_result and is_plain and _takes_many_values(inquiry, source) else None
