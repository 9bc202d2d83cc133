"""Run one operation on the CPU and bring its result back. Both copies are differentiable."""

import ast
from collections.abc import Sequence

from ...flow.graph import Call, Flow
from ...flow.values import Argument, Tensor, constant, is_module, placed, tensors_in
from ...libraries import operators
from ...placement import names
from ...placement.conversion import Conversion
from ...placement.destination import Occasion, device_text, literal
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.site import Site
from ..shared.arguments import on_accelerator

_LEAVING_THE_DEVICE = ("item", "tolist", "cpu", "numpy")


def through_cpu(flow: Flow, calls: Sequence[Call], is_for_mps_alone: bool = False) -> list[Change]:
    """Return the changes for one expression, whose runs are `calls`. It raises `CannotEdit` if that has weights.

    With `is_for_mps_alone`, other GPUs still run the operation themselves, if each tensor can be named twice.
    """
    call = next(filter(on_accelerator, calls), calls[0])
    (document, node), away = call.site, on_accelerator(call)
    if not away or not isinstance(node, ast.expr) or syntax.is_stored(node):
        raise CannotEdit("it gives nothing that is known to be on the accelerator")
    conversion, edit = Conversion(".cpu()", lambda: names.library_name(call.frame, call.time, "torch")), []
    can_ask = all(site and type(value) is Tensor and syntax.is_path(site.node) for value, site in away)
    for value, site in away:
        if not site or is_module(value):
            raise CannotEdit("a part of it cannot be copied here")
        edit += _copied_on_mps(site) if is_for_mps_alone and can_ask else conversion.of(site, value)
    parent = call.site.parent
    written = call.keywords.get("out") or (call.arguments[0] if call.last_name.endswith("_") else None)
    if written and written.site and (not written.site.call or isinstance(parent, ast.Expr)):
        if not syntax.is_path(written.site.node):
            raise CannotEdit("what it writes to cannot be named twice")
        is_leaf = type(written.value) is Tensor and written.value.is_leaf
        return edit + changes.surround(document, node, f"{written.site.text}{'.data' * is_leaf}.copy_(", ")")
    is_leaving = isinstance(parent, ast.Attribute) and parent.attr in _LEAVING_THE_DEVICE
    if is_leaving or call.last_name in operators.LEFT_ON_THE_CPU:
        return edit
    return edit + _brought_back(call, node, f".to({_home(flow, calls, away[0])})")


def _copied_on_mps(tensor: Site) -> list[Change]:
    before, after = ("(", ")") if isinstance(tensor.parent, ast.Attribute) else ("", "")
    return changes.replace(*tensor, f"{before}{tensor.text}.cpu() if {tensor.text}.is_mps else {tensor.text}{after}")


def _home(flow: Flow, calls: Sequence[Call], first: Argument) -> str:
    """Return an expression for the device that the result goes back to."""

    def device_of(call: Call) -> str | None:
        given = on_accelerator(call) or call.all
        return next((tensor.device for argument in given for tensor in placed(argument.value)), None)

    occasions = [Occasion(call.frame, call.time, device) for call in calls if (device := device_of(call))]
    can_lend = first.site and type(first.value) is Tensor and syntax.is_path(first.site.node)
    own = f"{first.site.text}.device" if first.site and can_lend else literal(str(placed(first.value)[0].device))
    return device_text(flow, occasions) or own


def _brought_back(call: Call, node: ast.expr, back: str) -> list[Change]:
    """Append the move `back` to a call, or to each tensor of the tuple that it gives."""
    document, parent = call.site.document, call.site.parent
    name = call.name.removeprefix("torch.").replace(".", "_") if ".linalg." in call.name else call.last_name
    second = call.value(1, "dim")
    is_named = name in operators.NAMED_RESULTS or (
        name in operators.NAMED_WITH_DIM and second is not None and not tensors_in(second)
    )
    asks_for_more = any(
        key.startswith("return_") and constant(argument.value) for key, argument in call.keywords.items()
    )
    if not (is_named or asks_for_more or name in operators.PLAIN_TUPLES):
        return changes.append(document, node, back)
    if isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is node:
        return changes.append(document, parent, back)
    is_unpacked = isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple | ast.List)
    if is_named and not is_unpacked:
        kind, importing = names.at_call(call, f"torch.return_types.{name}")
        return importing + changes.surround(document, node, f"{kind}([t{back} for t in ", "])")
    return changes.surround(document, node, f"{'' if is_unpacked else 'tuple'}(t{back} for t in ", ")")
