"""`operator`: the device lacks one of PyTorch's operators."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...flow.analysis import Analysis
from ...flow.graph import Call
from ...flow.values import Object, is_module
from ...libraries.missing_operators import TORCH_VERSION
from ...libraries.operators import MPS_FALLBACK
from ...model.diagnosis import Fix
from ...model.finding import Finding, Rewrite
from ...model.machine import kind_of
from ...model.problem import Problem, Severity, quoted
from ...placement.cause import Cause
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.site import Site
from ..rule import Rule
from ..shared.arguments import on_accelerator
from ..shared.context import caller_of, is_guarded
from ..shared.culprits import culprit
from ..shared.failure import failed_call, failure_of, still_to_run
from . import detour
from .calls import MissingCall, missing_calls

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
    rewrite = _rewrite(failed.site, [change for edit in by_site.values() for change in edit])
    why = "That one operation can take a detour through the CPU, while the rest stays put."
    return Finding(summary, why, rows, rewrite=rewrite)


def _rewrite(site: Site, edit: list[Change]) -> Rewrite:
    label = f"Run {syntax.called_name(site.node) or 'this operation'} on the CPU"
    note = "Gradients flow through the detour. The two copies take some time."
    return Rewrite("detour-through-cpu", label, edit, note=note)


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
    if "MPS" not in failure_of(analysis).message or any(MPS_FALLBACK in cell.text for cell in cells) or not first:
        return None
    return Fix(
        "mps-fallback",
        "Have PyTorch run each missing operator on the CPU",
        analysis.program.revised(changes.insert_before(*first, "import os", f'os.environ["{MPS_FALLBACK}"] = "1"')),
        button="Add the fallback variable",
        note="It takes effect only after you restart the kernel, so save any trained weights first.",
        rerun=None,
    )


def _is_plain_import(statement: syntax.Node) -> bool:
    return syntax.is_import(statement) and getattr(statement, "module", "") != "__future__"


# ---- Before it runs


def check(analysis: Analysis) -> Iterator[Problem]:
    """Yield the calls that this machine's GPU cannot run. A PyTorch that is newer than the table may be able to."""
    is_newer = tuple(map(int, re.findall(r"\d+", analysis.evidence.torch_version)[:2])) > TORCH_VERSION
    release = ".".join(map(str, TORCH_VERSION))
    for call, operator, kind, _ in (missing for missing in missing_calls(analysis) if missing.fails_here):
        severity: Severity = "warning" if is_newer or is_guarded(analysis.flow, call.site, call.frame) else "error"
        summary = f"{quoted(call.site.text)} needs aten::{operator}, which {kind} lacks in PyTorch {release}"
        advice = "Run it on the CPU" + f", or set {MPS_FALLBACK}=1 before torch is imported" * (kind == "mps")
        yield Problem("operator", severity, call.site, summary, advice, caller_of(call.site, call.frame))


def for_this_gpu(analysis: Analysis) -> list[Rewrite]:
    """Return a detour for each call that would fail on the GPU that its tensors are on."""
    return _detours(analysis, (missing for missing in missing_calls(analysis) if missing.fails_here))


def for_cuda_too(analysis: Analysis) -> list[Rewrite]:
    """Return a detour for each call that works here and would fail on CUDA, as `torch.histogram` does."""
    elsewhere = (missing for missing in missing_calls(analysis) if not missing.fails_here)
    return _detours(analysis, (missing for missing in elsewhere if "cuda" in missing.lacked_by))


def _detours(analysis: Analysis, found: Iterable[MissingCall]) -> list[Rewrite]:
    rewrites = []
    for site, lacked_by in {call.site: kinds for call, _, _, kinds in found if not call.is_from_stub}.items():
        with suppress(CannotEdit):
            calls = [call for call in analysis.flow.calls if call.site == site]
            rewrites.append(_rewrite(site, detour.through_cpu(analysis.flow, calls, lacked_by == {"mps"})))
    return rewrites


ON_ANY_MACHINE = Cause(rewrites=for_cuda_too)
RULE = Rule("operator", examine, check, rewrites=for_this_gpu)
