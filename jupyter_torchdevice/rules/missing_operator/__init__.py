"""`operator`: the device lacks one of PyTorch's operators."""

import re
from contextlib import suppress

from ...flow.analysis import Analysis
from ...flow.graph import Call
from ...flow.values import Object, is_module
from ...model.diagnosis import Fix
from ...model.finding import Finding, Rewrite
from ...model.machine import kind_of
from ...source import changes, syntax
from ...source.changes import CannotEdit
from ..rule import Rule
from ..shared.arguments import on_accelerator
from ..shared.culprits import culprit
from ..shared.failure import failed_call, failure_of, still_to_run
from . import detour

_FALLBACK = "PYTORCH_ENABLE_MPS_FALLBACK"
_IN_A_LIBRARY = (
    "It is called inside a library, so there is no one line of yours to change. A newer PyTorch may have it."
)


def examine(analysis: Analysis) -> Finding:
    named = re.search(r"'(\w+::[\w.]+)'", failure_of(analysis).message)
    summary = f"{kind_of(analysis.machine.best)} cannot run {named[1] if named else 'this operation'}."
    failed, by_site = failed_call(analysis), {}
    if not failed or not _is_one_operation(analysis, failed):
        return Finding(summary, _IN_A_LIBRARY)
    for site, calls in ({failed.site: [failed]} | still_to_run(analysis)).items():
        if site == failed.site or (failed.site.call and _operation(calls[0]) == _operation(failed)):
            with suppress(CannotEdit):
                by_site[site] = detour.through_cpu(analysis.flow, calls)
    if failed.site not in by_site:
        return Finding(summary, _IN_A_LIBRARY)
    rows = [culprit(analysis.flow, site.text, value) for value, site in on_accelerator(failed) if site]
    label = f"Run {syntax.called_name(failed.site.node) or 'this operation'} on the CPU"
    note = "Gradients flow through the detour. The two copies take some time."
    rewrite = Rewrite("detour-through-cpu", label, [change for edit in by_site.values() for change in edit], note=note)
    why = "That one operation can take a detour through the CPU, while the rest stays put."
    return Finding(summary, why, rows, rewrite=rewrite)


def _operation(call: Call) -> str:
    """Return a name that a function shares with the method of that name. For a layer, return its class."""
    if type(layer := call.value(0)) is Object and is_module(layer):
        return layer.type_name if call.last_name == "__call__" else call.name
    return call.last_name if call.name.startswith(("torch.", "<tensor>.")) and call.last_name.islower() else call.name


def _is_one_operation(analysis: Analysis, call: Call) -> bool:
    """Whether a call is one operator, and not a backward pass or a library's whole routine."""
    is_torch = all(frame.is_in("torch", "torchvision") for frame in failure_of(analysis).beneath)
    is_backward = call.behaviour in ("backward", "gradient") or call.last_name == "backward"
    return not is_backward and (is_torch or is_module(call.value(0)))


def fallback_variable(analysis: Analysis) -> Fix | None:
    """Offer to set PyTorch's fallback variable. It is read on import, so it comes first and needs a restart."""
    cells = [cell for cell in analysis.program.cells if not cell.writes]
    first = next(
        ((cell, statement) for cell in cells for statement in cell.statements if _is_plain_import(statement)), None
    )
    if "MPS" not in failure_of(analysis).message or any(_FALLBACK in cell.text for cell in cells) or not first:
        return None
    return Fix(
        "mps-fallback",
        "Have PyTorch run each missing operator on the CPU",
        analysis.program.revised(changes.insert_before(*first, "import os", f'os.environ["{_FALLBACK}"] = "1"')),
        button="Add the fallback variable",
        note="It takes effect only after you restart the kernel, so save any trained weights first.",
        rerun=None,
    )


def _is_plain_import(statement: syntax.Node) -> bool:
    return syntax.is_import(statement) and getattr(statement, "module", "") != "__future__"


RULE = Rule("operator", examine)
