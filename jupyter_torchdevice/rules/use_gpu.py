"""`on-cpu`: the program leaves the accelerator idle, or suits only one kind of machine."""

from ..fixes.porting.small_models import is_small
from ..flow.analysis import Analysis
from ..flow.graph import Flow
from ..flow.values import Object, device_of, weights
from ..model.diagnosis import Culprit
from ..model.finding import Finding, Remedy, listing, situated
from ..model.machine import Machine, is_accelerator, kind_of
from ..model.program import Program
from ..source.changes import CannotEdit
from .culprits import culprit
from .porting import Port, ported

_LABEL = "Pick the best device on any machine, and train there"


def use_gpu(analysis: Analysis) -> Finding:
    if not analysis.machine.accelerators:
        return Finding("This machine has no GPU that PyTorch can use.")
    return _finding(analysis, kind_of(analysis.machine.best))


def port(program: Program) -> Finding:
    """The transfers are placed for mps, which asks the most of a program: it alone has no float64."""
    return _finding(Analysis.of(program, Machine(("mps:0",))), "the best device of any machine")


def _finding(analysis: Analysis, target: str) -> Finding:
    try:
        port = ported(analysis, is_for_any_machine=True)
    except CannotEdit as reason:
        return Finding(f"Found no safe way to put this on {target}: {reason}.")
    program = port.plan.after.program
    if not program.edited():
        is_used = any(is_accelerator(one.device) for one in analysis.flow.transfers)
        is_used |= any(is_accelerator(device_of(one.result)) for one in analysis.flow.calls_of("torch.device"))
        summary = (
            f"This runs on {target} already." if is_used else f"Found no model that can safely be put on {target}."
        )
        return Finding(summary, remarks=port.remarks)
    if not port.plan.is_sound:
        places = listing((one.site.where for one in port.plan.unmended), 3)
        return Finding(
            f"Found no safe way to put this on {target}.",
            f"Tensors on two devices would meet in {places}.",
            remarks=port.remarks,
        )
    models = _models_that_move(port)
    summary = (
        f"{situated(models)}, and could be on {target}."
        if models
        else "This can be made to pick the best device of any machine."
    )
    remedy = Remedy("use-gpu", _LABEL, program, port.actions, "Use the GPU", _note(analysis.flow, models), reruns=False)
    return Finding(summary, _cause(port), models, [remedy], remarks=port.remarks)


def _models_that_move(port: Port) -> list[Culprit]:
    before, after = port.plan.before.flow, port.plan.after.flow
    rows = []
    for name, slot in before.globals.variables.items():
        later = after.globals.variables.get(name)
        moves = later and getattr(later.value, "was_away", False)
        if moves and type(model := slot.value) is Object and not model.was_away and weights(model):
            rows.append(culprit(before, str(name), model, device="cpu"))
    return rows


def _cause(port: Port) -> str:
    if port.mentions:
        first = port.mentions[0]
        return f"`{first.site.text}` ({first.site.where}) asks only for {kind_of(first.device)}."
    return "PyTorch leaves a model on the CPU until it is moved." if port.moved else ""


def _note(flow: Flow, models: list[Culprit]) -> str:
    values = [flow.globals.variables[one.name].value for one in models]
    if not values or not all(type(one) is Object and is_small(flow, one) for one in values):
        return ""
    return (
        f"{listing(one.name for one in models)} {'is' if len(models) == 1 else 'are'} so small that the transfers "
        "will probably cost more time than the GPU saves."
    )
