"""An operation whose operands are on different devices."""

import ast
from typing import NamedTuple

from ...locate import uses
from ...locate.failure import is_in_package, locals_of
from ...locate.moves import is_kept_on_cpu
from ...locate.values import Operand, Operation, is_module
from ...runtime.live import devices, read
from ...source import syntax
from .. import modules, optimizers
from ..conversions import converted
from ..destination import device_at, serves_the_cpu
from ..expressions import is_large
from ..plan import Inquiry, Remedy, combine
from ..relocate import Relocation
from ..survey import Verdict
from .operands import on_accelerator, written_out

_COMPARISONS = ("allclose", "equal", "assert_close")


class _Split(NamedTuple):
    device: str  # where the operation belongs
    anchors: tuple[Operand, ...]  # the operands that are there
    strays: tuple[Operand, ...]


def mixed_devices(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    for operand in operation.operands:
        if remedy := optimizers.rehome(inquiry, operand):
            return Verdict(remedy)
    if not (split := _split(inquiry, operation)):
        return None
    device, anchors, strays = split
    culprits, bystanders = [inquiry.row(one) for one in strays], [inquiry.row(one) for one in anchors]
    if not _belongs_on_host(inquiry, operation, split):
        relocation = Relocation(inquiry, device, anchors)
        remedies = [_mend(relocation, operation, stray) for stray in strays]
        if all(remedies):
            return Verdict(combine(filter(None, remedies)), culprits, bystanders, device)
        inquiry.moved.clear()
        if _has_module(anchors + strays):
            return Verdict(None, culprits, bystanders, device)
    if any(on_accelerator(inquiry, one.value) for one in strays):
        return Verdict(None, culprits, bystanders, device)
    return Verdict(_to_the_cpu(inquiry, operation, split), culprits, culprits, "cpu")


def _to_the_cpu(inquiry: Inquiry, operation: Operation, split: _Split) -> Remedy | None:
    """The other way round: the operands that are on the accelerator join those on the CPU."""
    site, suffix = operation.site, ".cpu()"
    reason = "This part of the work is kept on the CPU, so what comes from the accelerator has to be copied there."
    if serves_the_cpu(inquiry, site) and (home := device_at(inquiry, site, "cpu", split.strays)):
        suffix = f".to({home})"
        reason = f"Earlier cells use {site.scope.name or 'this function'} too, so the edit names no device of its own."
    edit = [change for one in split.anchors for change in converted(inquiry, one.site, one.value, suffix)]
    culprits, carriers = ([inquiry.row(one) for one in side] for side in (split.anchors, split.strays))
    label = "Copy {} to the CPU for this operation"
    return Remedy("copy-to-cpu", label, edit, reason=reason, culprits=culprits, carriers=carriers) if edit else None


def _mend(relocation: Relocation, operation: Operation, stray: Operand) -> Remedy | None:
    if is_module(stray.value):
        return modules.mend(relocation.inquiry, stray, relocation.device, relocation.anchors)
    is_table = operation.sort == "index" and stray is operation.operands[0]
    if stray is operation.written or is_table:
        # A moved copy would not be written to; and a dataset is too large to move for a few rows of it.
        return None if is_large(stray.value) else relocation.at_source(stray)
    return relocation.mend(stray)


def _split(inquiry: Inquiry, operation: Operation) -> _Split | None:
    if operation.sort not in ("compute", "index") and not operation.failed:
        return None
    operands = written_out(*operation.operands)
    # A CPU scalar is welcome almost everywhere, so it is suspected last.
    for scalars in (False, True) if operation.failed else (False,):
        placed = [(one, found) for one in operands if (found := inquiry.placement.devices(one.value, scalars))]
        if operation.sort == "index":  # an index on the CPU is always welcome
            placed = [(one, found) for one, found in placed if one is operation.operands[0] or found != {"cpu"}]
        if len(everywhere := {device for _, found in placed for device in found}) > 1:
            break
    else:
        known = tuple(one for one, _ in placed)
        can_guess = known and operation.failed and operation.sort != "index"
        return _by_elimination(inquiry, operation, known, everywhere.pop()) if can_guess else None
    if "meta" in everywhere:
        return None
    # A model is not moved between GPUs for the sake of its input, and one that spans two was split on purpose.
    ranked = sorted(placed, key=lambda pair: (not is_module(pair[0].value), pair[0] is not operation.written))
    leaves = (leaf for one, _ in ranked for leaf in inquiry.placement.leaves(one.value))
    device = next(filter(devices.is_accelerator, map(inquiry.placement.device, leaves)))
    strays = tuple(one for one, found in placed if ("cpu" in found if is_module(one.value) else found != {device}))
    return _Split(device, tuple(one for one, found in placed if found == {device}), strays) if strays else None


def _by_elimination(inquiry: Inquiry, operation: Operation, known: tuple[Operand, ...], home: str) -> _Split | None:
    """The operation failed, and all the operands that we can see are at `home`."""
    frames = inquiry.failure.beneath.get(operation.site, [])
    unknown = tuple(one for one in operation.operands if one.value is read.UNKNOWN)
    if home == "cpu":
        device = inquiry.placement.accelerator_among(locals_of(frames[::-1])) or (devices.best() if unknown else "cpu")
        return _Split(device, (), known) if device != "cpu" else None
    # A module or a library may have made a stray of its own.
    is_one_step = all(is_in_package(frame, "torch") for frame in frames) and not _has_module(known)
    return _Split(home, known, unknown) if is_one_step and len(unknown) == 1 else None


def _has_module(operands: tuple[Operand, ...]) -> bool:
    return any(is_module(one.value) for one in operands)


def _belongs_on_host(inquiry: Inquiry, operation: Operation, split: _Split) -> bool:
    _, anchors, strays = split
    if not anchors or _has_module(anchors):
        return False
    if _has_module(strays):
        return all(is_kept_on_cpu(inquiry.trail, one) for one in strays if is_module(one.value))
    are_on_cpu = all(inquiry.placement.devices(one.value, scalars=True) == {"cpu"} for one in strays)
    if not are_on_cpu or operation.written in anchors:
        return False
    if syntax.called_name(operation.site.node) in _COMPARISONS:  # one side is on the CPU to be a reference
        return True
    if _leads_to_a_model(inquiry, operation):
        return False
    if any(_was_sent_to_cpu(inquiry, one) for one in strays):
        return True
    return isinstance(operation.site.node, ast.expr) and uses.needs_host(inquiry.trail, operation.site)


def _was_sent_to_cpu(inquiry: Inquiry, operand: Operand) -> bool:
    nodes = [operand.node]
    if isinstance(operand.node, ast.Name):
        nodes = [one.value for one in inquiry.trail.bindings(operand.node.id, operand.site) if one.value]
    return any(syntax.called_name(part) == "cpu" for node in nodes for part in ast.walk(node))


def _leads_to_a_model(inquiry: Inquiry, operation: Operation) -> bool:
    """Whether the result goes into a module on the accelerator, or into a loss."""
    site = operation.site
    calls = (part for part in site.document.lineage(site.node) if isinstance(part, ast.Call))
    callees = (inquiry.value(site, call.func) for call in calls)
    is_input = any(is_module(callee) and on_accelerator(inquiry, callee) for callee in callees)
    return is_input or "loss" in site.document.text_of(site.statement).lower()
