"""`operator`: the device lacks one of PyTorch's operators."""

import ast
import re

from ...live import devices, read
from ...locate.failure import is_in_package
from ...locate.values import Operation, is_module
from ...source import changes, syntax
from .. import checks, detour
from ..plan import Finding, Inquiry, Remedy
from ..survey import Verdict, survey


def examine(inquiry: Inquiry) -> Finding:
    named = re.search(r"'(\w+::[\w.]+)'", inquiry.failure.message)
    summary = f"{devices.kind_of(devices.best())} cannot run {named[1] if named else 'this operation'}."
    failing = syntax.called_name(inquiry.site.node) if inquiry.site else ""

    def lacking(inquiry: Inquiry, operation: Operation) -> Verdict | None:
        is_same = failing and syntax.called_name(operation.site.node) == failing
        if not (operation.failed or is_same) or not _is_one_operation(inquiry, operation):
            return None
        if not (edit := detour.through_cpu(inquiry, operation)):
            return None
        rows = [inquiry.row(one) for one in operation.operands if checks.on_accelerator(inquiry, one.value)]
        note = "Gradients flow through the detour. The two copies take some time."
        return Verdict(
            Remedy(
                "detour-through-cpu", f"Run {failing or 'this operation'} on the CPU", edit, culprits=rows, note=note
            )
        )

    found = survey(inquiry, lacking, checks.FORESEEABLE)
    if found.remedy:
        return Finding(
            summary,
            "That one operation can take a detour through the CPU, while the rest stays put.",
            found.culprits,
            found.remedies,
        )
    return Finding(
        summary,
        "It is called inside a library, so there is no one line of yours to change. A newer PyTorch may have it.",
    )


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
    if "MPS" not in inquiry.failure.message or any(
        "PYTORCH_ENABLE_MPS_FALLBACK" in cell.text for cell in inquiry.trail.cells
    ):
        return None
    for statement in inquiry.dependencies.statements:
        if isinstance(statement.node, ast.Import | ast.ImportFrom):
            lines = "import os", 'os.environ["PYTORCH_ENABLE_MPS_FALLBACK"] = "1"'
            return Remedy(
                "mps-fallback",
                "Have PyTorch run each missing operator on the CPU",
                changes.insert_before(statement.document, statement.node, *lines),
                button="Add the fallback variable",
                note="It takes effect only after you restart the kernel, so save any trained weights first.",
                reruns=False,
            )
    return None
