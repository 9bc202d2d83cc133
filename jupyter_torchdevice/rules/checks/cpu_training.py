"""`on-cpu`: a model trains on the CPU beside an accelerator, and its author has not said that it should."""

from collections.abc import Iterator
from typing import NamedTuple

from ...fixes.names import visible
from ...flow.analysis import Analysis
from ...flow.graph import Call, Flow
from ...flow.library.training import owners
from ...flow.values import UNKNOWN, Argument, Object, Value, constant, device_of, is_module, submodules, tensors_in
from ...knowledge.names import behaviour_of
from ...model.finding import listing
from ...model.machine import ACCELERATORS, Machine, kind_of
from ...model.problem import Problem, quoted
from ...source import syntax
from ...source.site import Site
from .context import caller_of, is_in_a_loop


class Training(NamedTuple):
    backward: Call
    models: list[str]  # the variables that hold them, if any do
    cause: str  # empty if the author has chosen the CPU
    site: Site  # of the cause, or else of the training

    @property
    def subject(self) -> str:
        return listing(map(quoted, self.models)) or "A model"


def cpu_training(analysis: Analysis) -> Iterator[Problem]:
    unwanted = [one for one in on_cpu(analysis) if one.cause] if analysis.machine.accelerators else []
    for first in unwanted[:1]:  # one port mends them all
        models = {name: None for one in unwanted if one.cause == first.cause for name in one.models}
        subject = f"{first._replace(models=[*models]).subject} {'train' if len(models) > 1 else 'trains'}"
        summary = f"{subject} on the CPU while {kind_of(analysis.machine.best)} is free: {first.cause}"
        caller = caller_of(first.site, first.backward.frame) if first.site == first.backward.site else None
        yield Problem("on-cpu", "warning", first.site, summary, caller=caller)


def on_cpu(analysis: Analysis) -> Iterator[Training]:
    """Each training loop that runs on the CPU, with the reason."""
    flow = analysis.flow
    loops = [call for call, devices in backwards(flow) if devices == {"cpu"}]
    elsewhere = _on_other_machines(analysis) if loops else {}
    is_default = any(device_of(call.value(0)) == "cpu" for call in flow.calls_of("torch.set_default_device"))
    for call in loops:
        models = _trained_after(flow, call)
        names = [name for model in models for name in _names_of(model, call)[:1]]
        move = _last_move(flow, models, call.time)
        if questions := elsewhere.get(call.site):
            yield Training(call, names, *_asks_only_for(questions, move.argument(1, "device") if move else None))
        else:
            yield Training(call, names, "" if move or is_default else "no line moves the weights", call.site)


def backwards(flow: Flow) -> Iterator[tuple[Call, set[str | None]]]:
    """Each backward pass in a loop, with the devices that its loss may be on."""
    for call in flow.calls:
        if behaviour_of(call.name) == "backward" and not call.is_dormant and is_in_a_loop(call.site, call.frame):
            yield call, {one.device for one in tensors_in(call.value(0) or UNKNOWN)}


def _on_other_machines(analysis: Analysis) -> dict[Site, list[Call]]:
    """The training that another accelerator would get, with the questions about it that this machine said no to."""
    found: dict[Site, list[Call]] = {}
    questions = (one for one in analysis.flow.calls if behaviour_of(one.name) in ("is-available", "device-count"))
    refused = [one for one in questions if not constant(one.result)]
    for kind in reversed(ACCELERATORS):
        if asked := [one for one in refused if _kind_asked(one) == kind]:
            flow = Analysis.of(analysis.program, Machine((f"{kind}:0",))).flow
            found |= {call.site: asked for call, devices in backwards(flow) if devices - {"cpu"}}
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
    steps = (one for one in flow.calls if one.time > backward.time and behaviour_of(one.name) == "optimizer-step")
    step = next(steps, None)
    return [model for one in step.arguments[:2] for model in models_of(one.value)] if step else []


def models_of(optimizer: Value) -> list[Object]:
    given = optimizer.attributes.get("parameters") if type(optimizer) is Object else None
    return owners(given.value) if given else []


def _names_of(model: Object, call: Call) -> list[str]:
    """The outermost first."""
    frames = reversed(list(call.frame.stack()))
    return [name for frame in frames for name, slot, _ in visible(frame, call.time) if slot.value is model]


def _last_move(flow: Flow, models: list[Object], time: int) -> Call | None:
    """Of these models, or of one that they are parts of; and of any, if they are not known."""
    sites = {one.site for one in flow.transfers if one.device == "cpu"}
    for call in reversed(flow.calls):
        if call.time < time and behaviour_of(call.name) == "move" and call.site in sites:
            moved = call.value(0)
            if type(moved) is Object and is_module(moved) and (not models or {*models} & {*submodules(moved)}):
                return call
    return None
