"""The three faults that can be foreseen: mixed devices, NumPy given a device tensor, and float64 sent to mps."""

import ast
from dataclasses import replace
from typing import Any

import torch

from ..live import devices, read, tensors
from ..locate import readers
from ..locate.values import Many, Operand, Operation, is_module, is_tensor
from ..source import changes, syntax
from . import modules, spelling
from .plan import Inquiry, Remedy, combine
from .relocate import Relocation, is_large
from .survey import Verdict


def is_placed(value: object) -> bool:
    return is_tensor(value) or is_module(value)


def on_accelerator(inquiry: Inquiry, value: object) -> bool:
    return any(map(devices.is_accelerator, inquiry.placement.devices(value)))


# ---- Mixed devices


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
    # The other way round: the CPU side is where the user wants this done.
    edit = [change for one in anchors for change in spelling.converted(inquiry, one.site, one.value, ".cpu()")]
    reason = "This part of the work is kept on the CPU, so what comes from the accelerator has to be copied there."
    return Verdict(Remedy("copy-to-cpu", "Copy {} to the CPU for this operation", edit, [], reason, bystanders, culprits), culprits, culprits, "cpu")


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
        inside = (device for frame in frames[::-1] for value in frame.f_locals.values()
                  if is_placed(value) for device in inquiry.placement.devices(value))  # fmt: skip
        device = next(filter(devices.is_accelerator, inside), devices.best() if unknown else "cpu")
        return (device, (), list(known)) if device != "cpu" else None
    only_torch = all(frame.f_globals.get("__name__", "").startswith("torch.") for frame in frames)
    return (homes.pop(), known, unknown) if homes and len(unknown) == 1 and only_torch and not any(is_module(one.value) for one in known) else None


def _belongs_on_host(inquiry: Inquiry, operation: Operation, anchors: tuple[Operand, ...], strays: list[Operand]) -> bool:
    if not anchors or any(is_module(one.value) for one in anchors):
        return False
    if kept := [one for one in strays if is_module(one.value)]:
        return all(modules.is_kept_on_cpu(inquiry, one) for one in kept)
    if any(inquiry.placement.devices(one.value, scalars=True) != {"cpu"} for one in strays) or operation.written in anchors:
        return False
    sent_there = any(_was_sent_to_cpu(inquiry, one) for one in strays) and not _leads_to_training(operation)
    return sent_there or (isinstance(operation.site.node, ast.expr) and readers.needs_host(inquiry.trail, operation.site))


def _was_sent_to_cpu(inquiry: Inquiry, operand: Operand) -> bool:
    nodes = [operand.node]
    if isinstance(operand.node, ast.Name):
        nodes = [one.value for one in inquiry.trail.bindings(operand.node.id, operand.site) if one.value]
    return any(syntax.called_name(part) == "cpu" for node in nodes for part in ast.walk(node))


def _leads_to_training(operation: Operation) -> bool:
    return "loss" in operation.site.document.text_of(operation.site.statement).lower()


# ---- Host memory


def host_conversion(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    if operation.sort != "host" and not (operation.failed and inquiry.failure.kind == "host-conversion"):
        return None
    operands = [part for one in operation.operands for part in written_out(inquiry, one)]
    strays = [one for one in operands if on_accelerator(inquiry, one.value) and not is_module(one.value)]
    if any(is_module(one.value) for one in operands):
        return None  # the library converts what the model gives it, which is out of our reach
    if operation.failed and not strays:
        unknown = [one for one in operands if one.value is read.UNKNOWN or (type(one.value) is Many and one.value[0] is read.UNKNOWN)]
        strays = unknown if len(operands) == 1 and operation.sort == "host" else []
    if not strays:
        return None
    edit = [change for one in strays for change in spelling.converted(inquiry, one.site, one.value, _to_host(inquiry, one))]
    culprits = [inquiry.row(one) for one in strays]
    if not on_accelerator(inquiry, strays[0].value):
        culprits = [replace(one, device=devices.best()) for one in culprits]
    return Verdict(Remedy("copy-to-host", "Copy {} to the CPU for NumPy", edit, culprits=culprits), culprits)


def written_out(inquiry: Inquiry, operand: Operand) -> list[Operand]:
    """The items of a container that is written out, such as `{"loss": losses}`; or else the operand itself."""
    nodes = operand.node.values if isinstance(operand.node, ast.Dict) else getattr(operand.node, "elts", [])
    if not nodes or any(isinstance(node, ast.Starred) for node in nodes):
        return [operand]
    values = [value for _, value in read.entries(operand.value)]
    if len(values) != len(nodes):
        return [operand]
    return [part for node, value in zip(nodes, values, strict=True) for part in written_out(inquiry, Operand(operand.site.at(node), value))]


def _to_host(inquiry: Inquiry, operand: Operand) -> str:
    known = [inquiry.placement.ghost(leaf) for leaf in inquiry.placement.leaves(operand.value)]
    if known and all(one.scalar for one in known) and not is_tensor(operand.value):
        return ".item()"
    detached = syntax.called_name(operand.node) == "detach"
    suffix = ".detach().cpu()" if not detached and (not known or any(one.grad for one in known)) else ".cpu()"
    return suffix + (".float()" if any(one.dtype == "bfloat16" for one in known) else "")


# ---- Types that a device lacks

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
    held = {inquiry.placement.ghost(leaf).dtype for leaf in inquiry.placement.leaves(source)} | {tensors.array_dtype(source)}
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
        edit += changes.surround(document, subject.node, "(", f"{cast} if {subject.site.text}.dtype == {dtype} else {subject.site.text})")
    elif is_tensor(subject.value) or is_module(subject.value) or subject.value is read.UNKNOWN:
        edit = changes.append(document, subject.node, cast)
    else:
        return None
    is_data = inquiry.placement.leaves(subject.value) or tensors.array_dtype(subject.value)
    culprit = replace(inquiry.row(subject) if is_data else inquiry.culprit(site.text, read.UNKNOWN), detail=wide)
    in_place = f"the precision of {subject.site.text}" if is_module(subject.value) else ""
    note = _PRECISION.get(wide, f"{narrow} cannot hold every value that {wide} can.")
    return Verdict(Remedy("cast-before-move", f"Use {narrow} for {{}}", edit, culprits=[culprit], note=note, irreversible=in_place), [culprit])


def _takes_many_values(inquiry: Inquiry, subject: Operand) -> bool:
    """As in `{k: v.to(device) for k, v in batch.items()}`, where a cast must spare the integers."""
    found = inquiry.trail.bindings(subject.site.text, subject.site)
    return any(isinstance(one.binder, ast.comprehension) or one.is_parameter for one in found)


FORESEEABLE = (mixed_devices, host_conversion, too_precise)
