"""An operation whose operands are on different devices."""

import ast
from typing import Any

from ...live import devices, read, tensors
from ...locate import uses
from ...locate.failure import is_in_package, locals_of
from ...locate.moves import is_kept_on_cpu
from ...locate.values import Operand, Operation, is_module
from ...source import syntax
from .. import destination, modules
from ..conversions import converted
from ..plan import Inquiry, Remedy, combine
from ..relocate import Relocation, is_large
from ..survey import Verdict
from .operands import on_accelerator, written_out


def mixed_devices(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    for operand in operation.operands:
        if tensors.is_optimizer(operand.value) and (remedy := modules.rehome_optimizer(inquiry, operand)):
            return Verdict(remedy)
    if not (split := _split(inquiry, operation)):
        return None
    device, anchors, strays = split
    culprits, bystanders = [inquiry.row(one) for one in strays], [inquiry.row(one) for one in anchors]
    if not _belongs_on_host(inquiry, operation, anchors, strays):
        relocation = Relocation(inquiry, device, anchors)
        remedies = [_mend(relocation, operation, stray) for stray in strays]
        if all(remedies):
            return Verdict(combine(filter(None, remedies)), culprits, bystanders, device)
        inquiry.moved.clear()
        if any(is_module(one.value) for one in (*anchors, *strays)):
            return Verdict(None, culprits, bystanders, device)
    if any(on_accelerator(inquiry, one.value) for one in strays):
        return Verdict(None, culprits, bystanders, device)
    remedy = _to_the_cpu(inquiry, operation, anchors, tuple(strays))
    return Verdict(remedy, culprits, culprits, "cpu")


def _to_the_cpu(inquiry: Inquiry, operation: Operation, away: tuple[Operand, ...], home: tuple[Operand, ...]) -> Remedy:
    """The other way round: the operands that are on the accelerator join those on the CPU."""
    site, suffix = operation.site, ".cpu()"
    reason = "This part of the work is kept on the CPU, so what comes from the accelerator has to be copied there."
    if destination.serves_the_cpu(inquiry, site) and (borrowed := destination.device_at(inquiry, site, "cpu", home)):
        suffix = f".to({borrowed})"
        reason = f"Earlier cells use {site.scope.name or 'this function'} too, so the edit names no device of its own."
    edit = [change for one in away for change in converted(inquiry, one.site, one.value, suffix)]
    culprits, carriers = [inquiry.row(one) for one in away], [inquiry.row(one) for one in home]
    return Remedy("copy-to-cpu", "Copy {} to the CPU for this operation", edit, [], reason, culprits, carriers)


def _mend(relocation: Relocation, operation: Operation, stray: Operand) -> Remedy | None:
    if is_module(stray.value):
        return modules.mend(relocation.inquiry, stray, relocation.device, relocation.anchors)
    is_table = operation.sort == "index" and stray is operation.operands[0]
    if stray is operation.written or is_table:
        # A moved copy would not be written to; and a dataset is too large to move for a few rows of it.
        return None if is_large(stray.value) else relocation.at_source(stray)
    return relocation.mend(stray)


def _split(inquiry: Inquiry, operation: Operation) -> tuple[str, tuple[Operand, ...], list[Operand]] | None:
    """The device that an operation belongs on, the operands that are there, and those that are not."""
    if operation.sort not in ("compute", "index") and not operation.failed:
        return None
    operands = [part for one in operation.operands for part in written_out(inquiry, one)]
    for scalars in (False, True) if operation.failed else (False,):
        placed = [(one, found) for one in operands if (found := inquiry.placement.devices(one.value, scalars))]
        if operation.sort == "index":  # an index on the CPU is always welcome
            placed = [(one, found) for one, found in placed if one is operation.operands[0] or found != {"cpu"}]
        if len(everywhere := {device for _, found in placed for device in found}) > 1:
            break
    else:
        return _by_elimination(inquiry, operation, placed) if operation.failed and operation.sort != "index" else None
    if "meta" in everywhere:
        return None
    # A model is not moved between GPUs for the sake of its input, and one that spans two was split on purpose.
    ranked = sorted(placed, key=lambda pair: (not is_module(pair[0].value), pair[0] is not operation.written))
    leaves = (leaf for one, _ in ranked for leaf in inquiry.placement.leaves(one.value))
    device = next(filter(devices.is_accelerator, map(inquiry.placement.device, leaves)))
    strays = [one for one, found in placed if ("cpu" in found if is_module(one.value) else found != {device})]
    return (device, tuple(one for one, found in placed if found == {device}), strays) if strays else None


def _by_elimination(inquiry: Inquiry, operation: Operation, placed: list[tuple[Operand, set[str]]]) -> Any:
    """The operation failed, and all the operands that we can see are on one device."""
    frames = inquiry.failure.beneath.get(operation.site, [])
    unknown = [one for one in operation.operands if one.value is read.UNKNOWN]
    known, homes = tuple(one for one, _ in placed), {device for _, found in placed for device in found}
    if homes == {"cpu"}:
        device = inquiry.placement.accelerator_among(locals_of(frames[::-1])) or (devices.best() if unknown else "cpu")
        return (device, (), list(known)) if device != "cpu" else None
    only_torch = all(is_in_package(frame, "torch") for frame in frames)
    return (
        (homes.pop(), known, unknown)
        if homes and len(unknown) == 1 and only_torch and not any(is_module(one.value) for one in known)
        else None
    )


def _belongs_on_host(
    inquiry: Inquiry, operation: Operation, anchors: tuple[Operand, ...], strays: list[Operand]
) -> bool:
    if not anchors or any(is_module(one.value) for one in anchors):
        return False
    if kept := [one for one in strays if is_module(one.value)]:
        return all(is_kept_on_cpu(inquiry.trail, one) for one in kept)
    if (
        any(inquiry.placement.devices(one.value, scalars=True) != {"cpu"} for one in strays)
        or operation.written in anchors
    ):
        return False
    sent_there = any(_was_sent_to_cpu(inquiry, one) for one in strays) and not _leads_to_training(operation)
    return sent_there or (isinstance(operation.site.node, ast.expr) and uses.needs_host(inquiry.trail, operation.site))


def _was_sent_to_cpu(inquiry: Inquiry, operand: Operand) -> bool:
    nodes = [operand.node]
    if isinstance(operand.node, ast.Name):
        nodes = [one.value for one in inquiry.trail.bindings(operand.node.id, operand.site) if one.value]
    return any(syntax.called_name(part) == "cpu" for node in nodes for part in ast.walk(node))


def _leads_to_training(operation: Operation) -> bool:
    return "loss" in operation.site.document.text_of(operation.site.statement).lower()
