"""`on-cpu`: the program leaves the accelerator idle, or suits only one kind of machine."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from ...flow.analysis import Analysis
from ...flow.graph import Flow
from ...flow.library.training import models_of
from ...flow.values import Object, device_of, submodules, weights
from ...model.actions import MoveTo
from ...model.diagnosis import Culprit, Fix
from ...model.evidence import Evidence
from ...model.finding import Finding, situated
from ...model.machine import Machine, is_accelerator, kind_of
from ...model.problem import quoted
from ...model.program import Program
from ...model.wording import listing
from ...porting.example_call import example_call
from ...porting.small_models import is_small
from ...source import syntax
from ...source.changes import CannotEdit
from ..cpu_training import backwards, cpu_switches, has_chosen_cpu
from ..shared.culprits import culprit
from ..shared.failure import traced_as
from .port import Blocker, Port, ported

_LABEL = "Pick the best device on any machine, and train there"


def use_gpu(analysis: Analysis) -> Finding:
    """Offer to port a live notebook, and to move its models to this machine's accelerator."""
    if not analysis.machine.accelerators:
        return Finding("This machine has no GPU that PyTorch can use.")
    finding = _finding(analysis, kind_of(analysis.machine.best))
    return replace(finding, remarks=[*analysis.evidence.kept_on_cpu, *finding.remarks])


def port(program: Program, torch_version: str = "") -> Finding:
    """Offer to port a saved program. Transfers are placed for mps, the strictest device, which has no float64."""
    analysis = Analysis.of(program, Machine(("mps:0",)), Evidence(torch_version=torch_version))
    return _finding(analysis, "the best device of any machine")


def _finding(analysis: Analysis, target: str) -> Finding:
    def refusal(reason: str, remarks: Iterable[str] = ()) -> Finding:
        return Finding(f"Found no safe way to put this on {target}.", reason, remarks=[*remarks], falls_short=True)

    if site := analysis.flow.cut_short:
        blocker = Blocker(site, "is past the limits of the analysis")
        return refusal(f"{blocker}. {blocker.advice}")
    try:
        port = ported(analysis, is_for_any_machine=True)
    except CannotEdit as reason:
        return refusal(f"{str(reason).capitalize()}.")
    if port.blocker:
        return refusal(f"{port.blocker}. {port.blocker.advice}", port.remarks)
    left = _left_on_the_cpu(port)
    reasons = [f"{_staying(names, blocker.is_chosen)}: {blocker}." for blocker, names in left.items()]
    if unexplained := [] if left or analysis.evidence.kept_on_cpu else list(_trained_on_the_cpu(port)):
        reasons.append(f"{situated(unexplained)}, and no line that can be read says why.")
    finding = _offer(port, target) if port.plan.after.program.edited() else _no_edit(port, target, reasons, [*left])
    finding.remarks = [*(reason for reason in reasons if reason != finding.summary), *port.remarks]
    finding.falls_short = bool(unexplained) or not all(blocker.is_chosen for blocker in left)
    return finding


def _left_on_the_cpu(port: Port) -> dict[Blocker, list[str]]:
    """Return each line that keeps work on the CPU, with the names of the models that it keeps there."""
    left: dict[Blocker, list[str]] = {}
    for name, blocker in port.left.items():
        left.setdefault(blocker, []).append(name)
    return left or {blocker: [] for blocker in islice(_other_training(port.plan.after), 1)}


def _other_training(analysis: Analysis) -> Iterator[Blocker]:
    """Yield the training on the CPU that is of no model that a port could move."""
    flow, original = analysis.flow, analysis.program.original
    for site in cpu_switches(flow):
        yield Blocker(original(site), "decides that", is_chosen=True)
    for call, devices in backwards(flow):
        if devices == {"cpu"}:
            is_chosen = has_chosen_cpu(flow, call.time)
            unmoved = "runs before its model is moved" if models_of(*flow.optimizers) else "trains tensors in no model"
            reason = "runs on the device that the code picks" if is_chosen else unmoved
            yield Blocker(original(call.site), reason, is_chosen)


def _trained_on_the_cpu(port: Port) -> Iterator[Culprit]:
    """Yield the live models that are on the CPU, are not moved by the port, and may have been trained there."""
    flow = port.plan.before.flow
    moving = {path[0] for action in port.actions if isinstance(action, MoveTo) for path in action.paths}
    trained = {part for model in models_of(*flow.optimizers) for part in submodules(model)}
    handed_over = {given.value for call in flow.calls_that("unknown") for given in call.all}
    for name, seen in port.plan.before.evidence.variables.items():
        model = seen if seen.sort == "module" else seen.members.get("model")
        if not model or not model.trained_size or model.devices() != {"cpu"} or name in moving:
            continue
        parts = {part for value in traced_as(flow, model) if type(value) is Object for part in submodules(value)}
        if parts & trained or parts & handed_over or not any(part.site for part in parts):
            yield Culprit(name if model is seen else f"{name}.model", "cpu")


def _staying(names: list[str], is_chosen: bool) -> str:
    singular, plural = ("stays on the CPU", "stay on the CPU") if is_chosen else ("is not moved", "are not moved")
    return f"{listing(map(quoted, names)) or 'The training'} {plural if len(names) > 1 else singular}"


def _no_edit(port: Port, target: str, reasons: list[str], blockers: list[Blocker]) -> Finding:
    """Say why the port changes nothing, and what the user can do next."""
    flow = port.plan.before.flow
    if blockers:
        return Finding(reasons[0], "Change that line to use the GPU." if blockers[0].is_chosen else blockers[0].advice)
    if reasons:
        return Finding(reasons[0], "Run the cell that makes it again, or move it with `.to(device)`.")
    if port.plan.before.evidence.kept_on_cpu:
        return Finding("A library has been told to use the CPU.")
    chosen = (device_of(call.result) for call in flow.calls_that("device", "current-device"))
    if any(is_accelerator(transfer.device) for transfer in flow.transfers) or any(map(is_accelerator, chosen)):
        return Finding(f"This runs on {target} already.")
    moves = (transfer.site for transfer in flow.transfers if not transfer.device)
    if move := next((site for site in moves if syntax.moved_by(site.node)), None):
        summary = f"This picks its own device: {Blocker(move, 'gets it from code that cannot be read')}."
        return Finding(summary, "Choose the GPU where that device is set.")
    return Finding(
        "Found no model to move: none is trained or run in the code that can be read.",
        "If a library makes the model, give it the device: most take `device=`, or have `.to(device)`.",
    )


def _offer(port: Port, target: str) -> Finding:
    models = _models_that_move(port)
    summary = "This can be made to pick the best device of any machine."
    moving = models or [Culprit(model.name, "cpu") for model in port.moved]  # as tensors that are trained by hand
    summary = f"{situated(moving)}, and could be on {target}." if moving else summary
    note = _note(port.plan.before.flow, models)
    fix = Fix("use-gpu", _LABEL, port.plan.after.program, port.actions, "Use the GPU", note, rerun=None)
    return Finding(summary, _cause(port, target), moving, [fix])


def _models_that_move(port: Port) -> list[Culprit]:
    before, after = port.plan.before.flow, port.plan.after.flow
    rows = []
    for name, slot in before.globals.variables.items():
        later = after.globals.variables.get(name)
        moves = later and getattr(later.value, "was_away", False)
        if moves and type(model := slot.value) is Object and not model.was_away and weights(model):
            rows.append(culprit(before, str(name), model, device="cpu"))
    return rows


def _cause(port: Port, target: str) -> str:
    """Say why the program does not use the accelerator now."""
    for mention in port.mentions:
        kinds = [*map(kind_of, mention.named.values())]
        if target not in kinds or not port.moved:  # or else it is not why a model is on the CPU
            return f"`{mention.site.text}` ({mention.site.where}) asks only for {listing(kinds)}."
    if port.moved:
        return "PyTorch leaves a model on the CPU until it is moved."
    return (
        "Some of its tensors are on the wrong device." if port.plan.transfers else "It suits only one kind of machine."
    )


def _note(flow: Flow, models: list[Culprit]) -> str:
    """Warn if every model that moves is too small to gain from it, and say how to measure that."""
    values = [flow.globals.variables[model.name].value for model in models]
    if not values or not all(type(value) is Object and is_small(flow, value) for value in values):
        return ""
    names = f"{listing(model.name for model in models)} {'is' if len(models) == 1 else 'are'}"
    warning = f"{names} so small that the transfers will probably cost more time than the GPU saves."
    if all(document.path for document in flow.documents):  # a script has no magics
        return warning
    call = example_call(flow, name := models[0].name)
    command = f"`%torchdevice compare {call}`" if call else f"`%torchdevice compare {name}(x)`, with a batch as `x`"
    return f"{warning} To measure it, run {command}."
