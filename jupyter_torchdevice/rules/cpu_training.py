"""`on-cpu`: a model trains on the CPU beside an accelerator, and its author has not said that it should."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow
from ..flow.library.training import models_of
from ..flow.values import (
    UNKNOWN,
    Argument,
    Device,
    Object,
    constant,
    device_of,
    is_module,
    submodules,
    tensors_in,
    weights,
)
from ..libraries.backends import CPU_SWITCHES
from ..model.machine import ACCELERATORS, Machine, is_accelerator, kind_of
from ..model.problem import Problem, quoted
from ..model.wording import listing
from ..placement.names import visible
from ..source import syntax
from ..source.site import Site
from .rule import Rule
from .shared.context import around, caller_of, innermost_loop, is_in_a_loop

_NEVER_MOVED = "no line moves the weights"


class CpuRun(NamedTuple):
    """One backward or forward pass that runs on the CPU, and why."""

    call: Call
    models: list[str]  # the variables that hold them, if any do
    cause: str  # empty if the author has chosen the CPU
    site: Site  # of the cause, or else of the pass


def subject(models: Iterable[str]) -> str:
    """Return the models' names as the subject of a sentence."""
    return listing(map(quoted, models)) or "A model"


def check(analysis: Analysis) -> Iterator[Problem]:
    if not analysis.machine.accelerators:
        return
    loops = [call for call, devices in backwards(analysis.flow) if devices == {"cpu"}]
    unwanted = [training for training in explain(analysis, loops) if training.cause]
    for first in unwanted[:1]:  # one port fixes them all
        models = {name: None for training in unwanted if training.cause == first.cause for name in training.models}
        trains = f"{subject(models)} {'train' if len(models) > 1 else 'trains'}"
        summary = f"{trains} on the CPU while {kind_of(analysis.machine.best)} is free: {first.cause}"
        caller = caller_of(first.site, first.call.frame) if first.site == first.call.site else None
        yield Problem("on-cpu", "warning", first.site, summary, caller=caller)


def backwards(flow: Flow) -> Iterator[tuple[Call, set[str | None]]]:
    """Yield each backward pass in a loop, with the devices that its loss may be on."""
    for call in flow.calls:
        if call.last_name == "backward" and not call.is_dormant and is_in_a_loop(call.site, call.frame):
            yield call, {tensor.device for tensor in tensors_in(call.value(0) or UNKNOWN)}


def explain(analysis: Analysis, loops: list[Call]) -> Iterator[CpuRun]:
    """Yield why each of these backward passes runs on the CPU."""
    flow = analysis.flow
    return explain_runs(analysis, {call: _trained_after(flow, call) or _called_before(flow, call) for call in loops})


def explain_runs(analysis: Analysis, runs: dict[Call, list[Object]]) -> Iterator[CpuRun]:
    """Yield why each of these calls runs its models on the CPU."""
    flow = analysis.flow
    elsewhere = _on_other_machines(analysis) if runs else {}
    for call, models in runs.items():
        names = [name for model in models for name in _names_of(model, call)[:1]]
        move = _last_move(flow, models, call.time)
        if questions := elsewhere.get(call.site) or (elsewhere.get(move.site) if move else None):
            yield CpuRun(call, names, *_asks_only_for(questions, move.argument(1, "device") if move else None))
        else:
            yield CpuRun(call, names, "" if move or has_chosen_cpu(flow, call.time) else _NEVER_MOVED, call.site)


def has_chosen_cpu(flow: Flow, time: int) -> bool:
    """Whether the whole program asks for the CPU: by its default device, or by an unconditional device variable."""
    if any(device_of(call.value(0)) == "cpu" for call in flow.calls_of("torch.set_default_device")):
        return True
    values = (slot.value for _, slot, _ in visible(flow.globals, time))
    named = {device_of(value) for value in values if type(value) is Device or isinstance(constant(value), str)}
    return named - {None} == {"cpu"} and not _refused(flow)


def has_told_a_framework(flow: Flow) -> bool:
    """Whether the program keeps a training framework on the CPU, which would otherwise take the best device."""
    steps = {effect.site for effect in flow.effects if effect.sort == "step"}
    moves = {move.site: move.device for move in reversed(flow.transfers) if move.site in steps}  # the first of each run
    return "cpu" in moves.values() or any(cpu_switches(flow))


def cpu_switches(flow: Flow) -> Iterator[Site]:
    """Yield the calls that tell a framework to use the CPU."""
    for call in (call for call in flow.calls if not call.is_dormant):
        if any((name, constant(given.value)) in CPU_SWITCHES for name, given in call.keywords.items()):
            yield call.site


def _refused(flow: Flow) -> list[Call]:
    """Return the tests for an accelerator that this machine has answered with no."""
    questions = flow.calls_that("is-available", "device-count")
    return [question for question in questions if not constant(question.result)]


def _on_other_machines(analysis: Analysis) -> dict[Site, list[Call]]:
    """Map the training and the moves that would use another accelerator to the tests for that one."""
    found: dict[Site, list[Call]] = {}
    refused = _refused(analysis.flow)
    for kind in reversed(ACCELERATORS):
        if asked := [question for question in refused if _kind_asked(question) == kind]:
            flow = Analysis.of(analysis.program, Machine((f"{kind}:0",))).flow
            found |= {call.site: asked for call, devices in backwards(flow) if any(map(is_accelerator, devices))}
            found |= {move.site: asked for move in flow.transfers if is_accelerator(move.device)}
    return found


def _kind_asked(question: Call) -> str:
    return question.name.split(".")[-2]


def _asks_only_for(questions: list[Call], device: Argument | None) -> tuple[str, Site]:
    """Return the cause and its place, where a test for one accelerator has chosen the CPU."""
    written = getattr(device and device.value, "site", None)
    deciding = (
        question for question in questions if written and question.site.at(question.site.statement).covers(written)
    )
    asked = next(deciding, questions[0])
    kind = _kind_asked(asked).replace("cuda", "CUDA")
    cause = f"line {asked.site.node.lineno} of {asked.site.document.name} asks only for {kind}"
    if device and device.site and syntax.is_path(device.site.node):
        cause = f"{quoted(device.site.text)} is cpu because {cause}"
    return cause, asked.site


def _trained_after(flow: Flow, backward: Call) -> list[Object]:
    """Return the models that the next optimizer step updates."""
    steps = (call for call in flow.calls if call.time > backward.time and call.behaviour == "optimizer-step")
    step = next(steps, None)
    return [model for argument in step.arguments[:2] for model in models_of(argument.value)] if step else []


def _called_before(flow: Flow, backward: Call) -> list[Object]:
    """Return the models that a loop calls, for one that updates the weights by hand."""
    loop = innermost_loop(backward.site, backward.frame)
    calls = (call for call in flow.calls_of("<module>.__call__") if call.frame is backward.frame)
    called = (call.value(0) for call in calls if loop and loop in around(call.site, call.frame))
    return list(dict.fromkeys(model for model in called if type(model) is Object and weights(model)))


def _names_of(model: Object, call: Call) -> list[str]:
    """Return the variables that hold a model, outermost first."""
    frames = reversed(list(call.frame.stack()))
    return [name for frame in frames for name, slot, _ in visible(frame, call.time) if slot.value is model]


def _last_move(flow: Flow, models: list[Object], time: int) -> Call | None:
    """Return the latest move to the CPU of these models or of one that holds them; of any, if none is given."""
    sites = {move.site for move in flow.transfers if move.device == "cpu"}
    for call in reversed(flow.calls):
        if call.time < time and call.behaviour == "move" and call.site in sites:
            moved = call.value(0)
            if type(moved) is Object and is_module(moved) and (not models or {*models} & {*submodules(moved)}):
                return call
    return None


RULE = Rule("on-cpu", check=check, is_silent=True)
