"""`operator`: the device lacks one of PyTorch's operators."""

import re

from ...locate.failure import is_in_package
from ...locate.values import Operation, is_module
from ...runtime.live import devices, read
from ...source import changes, syntax
from .. import checks, detour
from ..plan import Finding, Inquiry, Remedy
from ..survey import Verdict, survey

_FALLBACK = "PYTORCH_ENABLE_MPS_FALLBACK"


def examine(inquiry: Inquiry) -> Finding:
    named = re.search(r"'(\w+::[\w.]+)'", inquiry.failure.message)
    summary = f"{devices.kind_of(devices.best())} cannot run {named[1] if named else 'this operation'}."
    found = survey(inquiry, _lacking, checks.FORESEEABLE)
    if found.remedy:
        return found.finding(summary, "That one operation can take a detour through the CPU, while the rest stays put.")
    why = "It is called inside a library, so there is no one line of yours to change. A newer PyTorch may have it."
    return Finding(summary, why)


def _lacking(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    """The failing operation, and each later call by the same name."""
    name = syntax.called_name(inquiry.site.node) if inquiry.site else ""
    is_same = operation.failed or (name and syntax.called_name(operation.site.node) == name)
    if not (is_same and _is_one_operation(inquiry, operation) and (edit := detour.through_cpu(inquiry, operation))):
        return None
    rows = [inquiry.row(one) for one in operation.operands if checks.on_accelerator(inquiry, one.value)]
    label = f"Run {name or 'this operation'} on the CPU"
    note = "Gradients flow through the detour. The two copies take some time."
    return Verdict(Remedy("detour-through-cpu", label, edit, culprits=rows, note=note))


def _is_one_operation(inquiry: Inquiry, operation: Operation) -> bool:
    """As opposed to a backward pass, or a library's whole routine."""
    if syntax.called_name(operation.site.node) in ("backward", "grad"):
        return False
    frames = inquiry.failure.beneath.get(operation.site, [])
    only_torch = all(is_in_package(frame, "torch", "torchvision") for frame in frames)
    is_layer = is_module(operation.callee) and not read.is_a(operation.callee, type)
    return (operation.sort in ("compute", "index") and (only_torch or is_layer)) or (only_torch and bool(frames))


def fallback_variable(inquiry: Inquiry) -> Remedy | None:
    """PyTorch reads the variable when it is imported, so it has to come first, and takes a restart."""
    is_set = any(_FALLBACK in cell.text for cell in inquiry.trail.cells)
    first = next((one for one in inquiry.dependencies.statements if syntax.is_import(one.node)), None)
    if "MPS" not in inquiry.failure.message or is_set or not first:
        return None
    return Remedy(
        "mps-fallback",
        "Have PyTorch run each missing operator on the CPU",
        changes.insert_before(first.document, first.node, "import os", f'os.environ["{_FALLBACK}"] = "1"'),
        button="Add the fallback variable",
        note="It takes effect only after you restart the kernel, so save any trained weights first.",
        reruns=False,
    )
