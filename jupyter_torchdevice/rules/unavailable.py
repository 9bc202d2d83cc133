"""`unavailable`: the notebook names a device that this machine does not have."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ..flow.analysis import Analysis
from ..flow.graph import Call, ExistingTransfer, Flow
from ..flow.survey import Survey
from ..libraries.backends import NEED_THEIR_BACKEND
from ..model.actions import Action, MoveTo, SetValue
from ..model.diagnosis import Culprit, Fix
from ..model.finding import Finding
from ..model.machine import ACCELERATORS, device_named, is_accelerator, kind_of
from ..model.problem import Problem, quoted
from ..model.wording import listing
from ..placement.plan import Plan
from ..porting import live
from ..porting.gpu_numbers import too_high
from ..porting.mentions import Mention, destination_of, is_missed, mentions_in
from ..source import changes
from ..source.changes import CannotEdit
from .planning import coverage, plan_fix
from .rule import Rule
from .shared.context import caller_of, is_guarded
from .shared.failure import failure_of
from .use_gpu.port import ported

# The GPU is there, and this build of PyTorch cannot use it: every test of availability says yes.
_UNUSABLE = re.compile("kernel image|busy or unavailable")
_ADVICE = "Pick the best device in one line, and use it throughout"


def examine(analysis: Analysis) -> Finding:
    failure, finding = failure_of(analysis), Finding("")
    is_demanded = failure.site and isinstance(failure.site.node, ast.Assert | ast.Raise)
    if not _UNUSABLE.search(failure.message) and (analysis.machine.accelerators or not is_demanded):
        with suppress(CannotEdit):
            finding = portable_device(analysis)
    wanted = finding.culprits[0].device if finding.culprits else _backend_in(failure.message)
    has_name = len(finding.culprits) == 1 and finding.culprits[0].name[0] not in "'\""
    subject = listing([finding.culprits[0].name]) if has_name else "The notebook"
    summary = f"{subject} asks for {wanted}, and the best that this machine has is {analysis.machine.best}."
    return replace(finding, summary=summary, explanation=analysis.evidence.absences.get(kind_of(wanted), ""))


def portable_device(analysis: Analysis) -> Finding:
    """Return the port and the lines that ask for a missing device, with no summary."""
    here = kind_of(analysis.machine.best)
    if here == "cuda" and (finding := _renumbered(analysis)):
        return finding
    port = ported(analysis)
    missed = [mention for mention in port.mentions if is_missed(port.survey, mention, here)]
    culprits = [_row(mention, _wanted(mention, here)) for mention in missed] or _failed_call(analysis)
    finding = Finding("", culprits=culprits, remarks=port.remarks)
    if port.plan.is_sound and port.plan.after.program.edited():
        forgetting = _clear_missing_devices(analysis, {kind_of(row.device) for row in culprits} - {here})
        label = "Pick the best device on any machine, and use it throughout"
        program = port.plan.after.program.led_by(missed[0].site) if missed else port.plan.after.program
        finding.fixes.append(Fix("portable-device", label, program, [*forgetting, *port.actions]))
    return finding


def _clear_missing_devices(analysis: Analysis, absent: set[str]) -> Iterator[Action]:
    """Yield the actions that clear a missing device out of live objects, where the trace has not followed it."""
    variables, best = analysis.evidence.variables, analysis.machine.best
    given = {argument.site.text for call in analysis.flow.calls for argument in call.device_arguments if argument.site}
    for name in sorted(given & variables.keys()):
        if kind_of(device_named(variables[name].value) or "") in absent:
            yield SetValue((name,), "constant", kind_of(best))
    holders = tuple((name,) for name, seen in variables.items() if seen.sort == "object")
    yield from (MoveTo(holders, best, deep=True, only_from=kind) for kind in sorted(absent))


def _renumbered(analysis: Analysis) -> Finding | None:
    """Return the fix for a GPU index that is too high, if that is all that is wrong."""
    survey = Survey(analysis.program)
    mentions = mentions_in(survey)
    if any(is_missed(survey, mention, "cuda") for mention in mentions):
        return None
    if not (places := too_high(survey, mentions, analysis.machine)):
        return None
    edit = [change for site, text in places.items() for change in changes.replace(*site, text)]
    plan = plan_fix(analysis.revised(edit), since=analysis)
    actions = [*live.settings(analysis, plan.after), *plan.actions]
    fix = Fix("portable-device", "Use a GPU that exists", plan.after.program, actions)
    rows = [_row(mention, mention.device) for mention in mentions if any(map(mention.site.covers, places))]
    return Finding("", culprits=rows or _failed_call(analysis), fixes=[fix], remarks=coverage(plan))


def _wanted(mention: Mention, here: str) -> str:
    return next(name for name in mention.named.values() if kind_of(name) != here).replace("gpu", "cuda")


def _row(mention: Mention, device: str) -> Culprit:
    site = mention.site
    name = destination_of(site) if mention.form == "value" else ""
    return Culprit(name if name not in ("", "return") else site.text, device, "device", site.where)


def _failed_call(analysis: Analysis) -> list[Culprit]:
    """Return a row for a failed call that names no device, such as `torch.cuda.synchronize()`."""
    if not (site := failure_of(analysis).site):
        return []
    kinds = [kind for kind in ACCELERATORS if kind in site.text]
    return [Culprit(site.text, kinds[0], "call", site.where)] if kinds else []


def _backend_in(message: str) -> str:
    """Return the backend that a message misses. One message lists every backend, and names that one last."""
    return "mps" if "mps" in message.lower().rpartition("device string")[2] else "cuda"


# ---- Before it runs


def check(analysis: Analysis) -> Iterator[Problem]:
    """Yield the first line that needs a missing device. One port fixes all such lines."""
    flow = analysis.flow
    # Only the kind counts: a machine that is assumed, and not seen, may have a second GPU.
    missed = [
        (demand, kind) for demand, kind in _demands(flow) if not demand.has_run and not analysis.machine.count(kind)
    ]
    for demand, kind in sorted(missed, key=lambda pair: pair[0].time):
        if not is_guarded(flow, demand.site, demand.frame):
            summary = f"{quoted(demand.site.text)} needs {kind}, and fails on a machine without it"
            yield Problem("unavailable", "error", demand.site, summary, _ADVICE, caller_of(demand.site, demand.frame))
            return
        if isinstance(demand, ExistingTransfer):  # later tensors are on that device only if this move was made
            return


def _demands(flow: Flow) -> Iterator[tuple[Call | ExistingTransfer, str]]:
    """Yield each move and call that needs an accelerator, with its kind."""
    yield from ((move, kind_of(move.device)) for move in flow.transfers if move.device and is_accelerator(move.device))
    yield from (
        (call, NEED_THEIR_BACKEND[call.name]) for call in flow.calls_of(*NEED_THEIR_BACKEND) if not call.is_dormant
    )


def port_for_check(analysis: Analysis) -> tuple[Plan, Fix] | None:
    """Return the port that `check` offers, unless a cell needs its own hardware, as NCCL does."""
    with suppress(CannotEdit):
        port = ported(analysis)
        if port.plan.is_sound and not any(
            obstacle.site.document in analysis.program.cells for obstacle in port.obstacles
        ):
            return port.plan, Fix("portable-device", _ADVICE, port.plan.after.program, port.actions, rerun=None)
    return None


RULE = Rule("unavailable", examine, check)
