"""`on-cpu`: a model trains on the CPU beside an accelerator, and its author has not said that it should."""

import ast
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
from .shared.context import around, caller_of, is_in_a_loop

_NEVER_MOVED = "no line moves the weights"


class Training(NamedTuple):
    backward: Call
    models: list[str]  # the variables that hold them, if any do
    cause: str  # empty if the author has chosen the CPU
    site: Site  # of the cause, or else of the training


def subject(models: Iterable[str]) -> str:
    return listing(map(quoted, models)) or "A model"


def check(analysis: Analysis) -> Iterator[Problem]:
    loops = [call for call, devices in backwards(analysis.flow) if devices == {"cpu"}]
    unwanted = [one for one in explain(analysis, loops) if one.cause] if analysis.machine.accelerators else []
    for first in unwanted[:1]:  # one port mends them all
        models = {name: None for one in unwanted if one.cause == first.cause for name in one.models}
        trains = f"{subject(models)} {'train' if len(models) > 1 else 'trains'}"
        summary = f"{trains} on the CPU while {kind_of(analysis.machine.best)} is free: {first.cause}"
        caller = caller_of(first.site, first.backward.frame) if first.site == first.backward.site else None
        yield Problem("on-cpu", "warning", first.site, summary, caller=caller)


def backwards(flow: Flow) -> Iterator[tuple[Call, set[str | None]]]:
    """Each backward pass in a loop, with the devices that its loss may be on."""
    for call in flow.calls:
        if call.last_name == "backward" and not call.is_dormant and is_in_a_loop(call.site, call.frame):
            yield call, {one.device for one in tensors_in(call.value(0) or UNKNOWN)}


def explain(analysis: Analysis, loops: list[Call]) -> Iterator[Training]:
    """Why each of these backward passes runs on the CPU."""
    flow = analysis.flow
    elsewhere = _on_other_machines(analysis) if loops else {}
    for call in loops:
        models = _trained_after(flow, call) or _called_before(flow, call)
        names = [name for model in models for name in _names_of(model, call)[:1]]
        move = _last_move(flow, models, call.time)
        if questions := elsewhere.get(call.site) or (elsewhere.get(move.site) if move else None):
            yield Training(call, names, *_asks_only_for(questions, move.argument(1, "device") if move else None))
        else:
            yield Training(call, names, "" if move or has_chosen_cpu(flow, call.time) else _NEVER_MOVED, call.site)


def has_chosen_cpu(flow: Flow, time: int) -> bool:
    """For the program as a whole: by its default device, or by the only device variable, which asks no question."""
    if any(device_of(call.value(0)) == "cpu" for call in flow.calls_of("torch.set_default_device")):
        return True
    values = (slot.value for _, slot, _ in visible(flow.globals, time))
    named = {device_of(one) for one in values if type(one) is Device or isinstance(constant(one), str)}
    return named - {None} == {"cpu"} and not _refused(flow)


def has_told_a_framework(flow: Flow) -> bool:
    """One takes the best device unless it is told otherwise."""
    steps = {one.site for one in flow.effects if one.sort == "step"}
    moves = {one.site: one.device for one in reversed(flow.transfers) if one.site in steps}  # the first of each run
    return "cpu" in moves.values() or any(cpu_switches(flow))


def cpu_switches(flow: Flow) -> Iterator[Site]:
    """The calls that tell a framework to use the CPU."""
    for call in (one for one in flow.calls if not one.is_dormant):
        if any((name, constant(given.value)) in CPU_SWITCHES for name, given in call.keywords.items()):
            yield call.site


def _refused(flow: Flow) -> list[Call]:
    """The questions about accelerators that this machine has answered with no."""
    questions = flow.calls_that("is-available", "device-count")
    return [one for one in questions if not constant(one.result)]


def _on_other_machines(analysis: Analysis) -> dict[Site, list[Call]]:
    """The training and the moves that would use another accelerator, each with the questions about that one."""
    found: dict[Site, list[Call]] = {}
    refused = _refused(analysis.flow)
    for kind in reversed(ACCELERATORS):
        if asked := [one for one in refused if _kind_asked(one) == kind]:
            flow = Analysis.of(analysis.program, Machine((f"{kind}:0",))).flow
            found |= {call.site: asked for call, devices in backwards(flow) if any(map(is_accelerator, devices))}
            found |= {one.site: asked for one in flow.transfers if is_accelerator(one.device)}
    return found


def _kind_asked(question: Call) -> str:
    return question.name.split(".")[-2]


def _asks_only_for(questions: list[Call], device: Argument | None) -> tuple[str, Site]:
    written = getattr(device and device.value, "site", None)
    deciding = (one for one in questions if written and one.site.at(one.site.statement).covers(written))
    asked = next(deciding, questions[0])
    kind = _kind_asked(asked).replace("cuda", "CUDA")
    cause = f"line {asked.site.node.lineno} of {asked.site.document.name} asks only for {kind}"
    if device and device.site and syntax.is_path(device.site.node):
        cause = f"{quoted(device.site.text)} is cpu because {cause}"
    return cause, asked.site


def _trained_after(flow: Flow, backward: Call) -> list[Object]:
    steps = (one for one in flow.calls if one.time > backward.time and one.behaviour == "optimizer-step")
    step = next(steps, None)
    return [model for one in step.arguments[:2] for model in models_of(one.value)] if step else []


def _called_before(flow: Flow, backward: Call) -> list[Object]:
    """For a loop that updates the weights by hand: the models that it calls."""
    loop = next((part for part in around(backward.site, backward.frame) if isinstance(part, ast.For | ast.While)), None)
    calls = (one for one in flow.calls_of("<module>.__call__") if one.frame is backward.frame)
    called = (one.value(0) for one in calls if loop and loop in around(one.site, one.frame))
    return list(dict.fromkeys(one for one in called if type(one) is Object and weights(one)))


def _names_of(model: Object, call: Call) -> list[str]:
    """The outermost first."""
    frames = reversed(list(call.frame.stack()))
    return [name for frame in frames for name, slot, _ in visible(frame, call.time) if slot.value is model]


def _last_move(flow: Flow, models: list[Object], time: int) -> Call | None:
    """Of these models, or of one that they are parts of; and of any, if they are not known."""
    sites = {one.site for one in flow.transfers if one.device == "cpu"}
    for call in reversed(flow.calls):
        if call.time < time and call.behaviour == "move" and call.site in sites:
            moved = call.value(0)
            if type(moved) is Object and is_module(moved) and (not models or {*models} & {*submodules(moved)}):
                return call
    return None


RULE = Rule("on-cpu", check=check, is_silent=True)
