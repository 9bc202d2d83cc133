"""An operation that reads host memory, given a tensor that is on an accelerator."""

import ast
from dataclasses import replace

from ...locate.scopes import Site
from ...locate.values import Many, Operand, Operation, is_module, is_tensor
from ...locate.variety import takes_plain_data
from ...runtime.live import devices, read
from ...source import syntax
from ..conversions import converted
from ..expressions import names_behind
from ..plan import Inquiry, Remedy
from ..survey import Verdict
from .operands import on_accelerator, written_out


def host_conversion(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    if operation.sort != "host" and not (operation.failed and inquiry.failure.kind == "host-conversion"):
        return None
    operands = written_out(*operation.operands)
    if any(is_module(one.value) for one in operands):
        return None  # the library converts what the model gives it, which is out of our reach
    strays = [one for one in operands if on_accelerator(inquiry, one.value)]
    is_sole_suspect = operation.failed and operation.sort == "host" and len(operands) == 1
    if is_sole_suspect and _is_unknown(operands[0].value):
        strays = operands
    if not strays:
        return None
    if _is_written_to(operation.site):
        return Verdict(None, [inquiry.row(one) for one in strays])  # `x.numpy()[0] = 1` would write to a copy
    strays = [_at_the_call(inquiry, one) or one for one in strays]
    edit = [change for one in strays for change in converted(inquiry, one.site, one.value, _to_host(inquiry, one))]
    culprits = [inquiry.row(one) for one in strays]
    if not on_accelerator(inquiry, strays[0].value):
        culprits = [replace(one, device=devices.best()) for one in culprits]
    carriers = [row for one in strays for row in names_behind(inquiry, one)]
    remedy = Remedy("copy-to-host", "Copy {} to the CPU for NumPy", edit, culprits=culprits, carriers=carriers)
    return Verdict(remedy, culprits)


def _at_the_call(inquiry: Inquiry, stray: Operand) -> Operand | None:
    """A function that is also given arrays cannot call `.cpu()` on its argument, so its caller has to."""
    scope, name = stray.site.scope, syntax.root_name(stray.node)
    is_as_given = name in scope.passed and all(one.is_parameter for one in inquiry.trail.bindings(name, stray.site))
    if scope.caller and is_as_given and takes_plain_data(inquiry.trail, name, stray.site):
        return Operand(scope.caller.at(scope.passed[name]), scope.variables[name])
    return None


def _is_written_to(site: Site) -> bool:
    return isinstance(item := site.parent, ast.Subscript) and item.value is site.node and syntax.is_stored(item)


def _is_unknown(value: object) -> bool:
    return value is read.UNKNOWN or (type(value) is Many and value[0] is read.UNKNOWN)


def _to_host(inquiry: Inquiry, operand: Operand) -> str:
    known = [inquiry.placement.ghost(leaf) for leaf in inquiry.placement.leaves(operand.value)]
    if known and all(one.scalar for one in known) and not is_tensor(operand.value):
        return ".item()"
    detached = syntax.called_name(operand.node) == "detach"
    suffix = ".detach().cpu()" if not detached and (not known or any(one.grad for one in known)) else ".cpu()"
    return suffix + (".float()" if any(one.dtype == "bfloat16" for one in known) else "")
