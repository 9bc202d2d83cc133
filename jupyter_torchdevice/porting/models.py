"""Move the models that a program leaves on the CPU, where each is made."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ..flow.graph import Call, Crossing, Flow
from ..flow.library.training import given_to, owners
from ..flow.values import (
    Constant,
    Device,
    Object,
    Symbol,
    Tensor,
    Value,
    is_module,
    options_of,
    placed,
    submodules,
    tensors_in,
    weights,
)
from ..libraries.pytorch import METRICS
from ..model.machine import is_accelerator
from ..placement import draws
from ..placement.destination import Occasion, device_text
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from .mentions import branches_around
from .speller import Speller

_ACCELERATOR = re.compile(r"\b(?:cuda|mps|xpu|gpu|accelerator)\b", re.IGNORECASE)


class ModelOnCpu(NamedTuple):
    """A model, or a tensor that is trained by itself, that never leaves the CPU."""

    subject: Object | Tensor
    making: Crossing

    @property
    def name(self) -> str:
        """Its variable, or else the call that makes it."""
        site, line = self.making.site, self.making.site.statement
        value = line.value if isinstance(line, ast.Assign) else None
        while value and value is not site.node:
            value = syntax.receiver(value)
        return site.at(line.targets[0]).text if value and isinstance(line, ast.Assign) else site.text


def models_on_cpu(flow: Flow) -> list[ModelOnCpu]:
    """What is trained. If nothing is, the models that are run; a lone layer is only being looked at."""
    given = list(map(given_to, flow.optimizers))
    trained = {module for one in given for module in owners(one)}
    made = _models(flow)
    if trained:
        wanted = [one for one in made if not trained.isdisjoint(submodules(one))]
    elif any(one.was_away or one.moved_by for one in made):
        wanted = []
    else:
        run = _run(flow)
        wanted = [one for one in made if one in run and (one.of_class or one.behaviour in ("model", "sequential"))]
        wanted = [one for one in wanted if not one.type_name.startswith(METRICS)]
    found = [ModelOnCpu(one, made[one]) for one in wanted if _stays_on_cpu(flow, one)]
    loose = [tensor for one in given if not owners(one) for tensor in tensors_in(one) if tensor.device == "cpu"]
    return found + list(_leaves(flow, loose))


def _run(flow: Flow) -> set[Value | None]:
    return {call.value(0) for call in flow.calls if call.behaviour == "forward" and not call.is_dormant}


def run_out_of_sight(flow: Flow, model: ModelOnCpu) -> Call | None:
    """The unread call that would go on giving a model CPU tensors: it alone runs it, or it joins other processes."""
    if joining := [call for call in flow.calls if call.name.startswith("torch.distributed.") and "init_" in call.name]:
        return joining[0]
    if type(model.subject) is not Object or not _run(flow).isdisjoint(submodules(model.subject)):
        return None
    unread = (call for call in flow.calls_that("unknown") if call.time > model.making.time)
    return next((call for call in unread if any(one.value is model.subject for one in call.all)), None)


def _models(flow: Flow) -> dict[Object, Crossing]:
    """The modules that are part of no other, each with the outermost call that makes it."""
    made: dict[Object, Crossing] = {}
    for crossing in flow.crossings:
        if crossing.way == "construction" and type(module := crossing.subject) is Object and crossing.site.call:
            is_chained = module in made and made[module].site.document is crossing.site.document
            if not (is_chained and made[module].site.node is syntax.receiver(crossing.site.node)):
                made[module] = crossing
    parts = {part for module in made for part in submodules(module)[1:]}
    return {one: at for one, at in made.items() if one not in parts and not is_module(at.frame.owner)}


def _stays_on_cpu(flow: Flow, module: Object) -> bool:
    """One that the program sends to a device which is not known is taken to get there."""
    devices = {one.device for one in weights(module)}
    is_sent = module.was_away or module.moved_by or (devices == {None} and placings(flow, module))
    return not is_sent and not any(map(is_accelerator, devices))


def placings(flow: Flow, subject: Object | Tensor) -> list[Call]:
    """The moves with which the program itself puts a model somewhere. A `.cpu()` once it has run is only a habit."""
    own = [call for call in flow.calls if call.is_method and call.value(0) is subject and not call.is_dormant]
    before_use = list(takewhile(lambda call: call.behaviour != "forward", own))
    moves = (call for call in own if call.behaviour == "move" and (call.last_name != "to" or _names_a_device(call)))
    return [call for call in moves if call in before_use or not _is_to_cpu_outright(call)]


def _is_to_cpu_outright(move: Call) -> bool:
    return move.last_name == "cpu" or any(one.site and "cpu" in one.site.text for one in move.device_arguments)


def _names_a_device(move: Call) -> bool:
    return any(type(one.value) is not Symbol for one in move.device_arguments)


def _leaves(flow: Flow, tensors: list[Tensor]) -> Iterator[ModelOnCpu]:
    making = {one.source.storage: one for one in flow.crossings if one.way == "factory"} if tensors else {}
    return (ModelOnCpu(one, making[one.storage]) for one in tensors if one.storage in making)


def cpu_settings(flow: Flow, idle: list[ModelOnCpu]) -> list[Site]:
    """The `device = "cpu"` that keeps these there, in a program that knows of no other device and so chose none."""
    moves = (call for one in idle for call in placings(flow, one.subject))
    given = (option for call in moves for one in call.device_arguments for option in options_of(one.value))
    sites = dict.fromkeys(one.site for one in given if (type(one) is Constant or type(one) is Device) and one.site)
    settings = [one for one in sites if isinstance(one.parent, ast.Assign | ast.AnnAssign | ast.Dict)]
    knows_better = any(_ACCELERATOR.search(one.document.text) or any(branches_around(one)) for one in settings)
    return [] if knows_better or any(_ACCELERATOR.search(one.site.text) for one in flow.calls) else settings


def move(speller: Speller, flow: Flow, idle: list[ModelOnCpu], device: str) -> None:
    by_site: dict[Site, list[ModelOnCpu]] = {}
    for one in idle:
        by_site.setdefault(one.making.site, []).append(one)
    for site, made in by_site.items():
        text = device_text(flow, [Occasion(one.making.frame, one.making.time, device) for one in made])
        if not text or not syntax.is_path(ast.parse(text, mode="eval").body):
            text = speller.variable(site, list(by_site)).name
        speller.changes += _moved(flow, made[0], text)


def _moved(flow: Flow, model: ModelOnCpu, device: str) -> list[Change]:
    site = model.making.site
    assert site.call
    if model.making.way != "factory":
        if (line := _last_initialiser(flow, model)) and model.name != site.text:
            return changes.insert_after(line.document, line.statement, f"{model.name}.to({device})")
        return changes.append(site.document, site.call, f".to({device})")
    if draws.is_drawn_on_cpu(flow, model.making):
        return draws.then_moved(site, f".to({device})")
    return changes.set_keyword(site.document, site.call, "device", device)


def _last_initialiser(flow: Flow, model: ModelOnCpu) -> Site | None:
    """The last statement that draws a model's first weights once it is made. On the CPU, it draws what it drew."""
    making, own = model.making, {weight.storage for weight in placed(model.subject)}
    later = takewhile(lambda call: call.behaviour != "forward", (one for one in flow.calls if one.time > making.time))
    fills = [call for call in later if draws.is_a_draw(call) and getattr(call.value(0), "storage", None) in own]
    if not fills:
        return None
    block = making.site.document.block_of(making.site.statement)
    is_on_top = block is making.site.document.statements
    for site in filter(None, (fills[-1].site, *(frame.call for frame in reversed(list(fills[-1].frame.stack()))))):
        for part in site.document.lineage(site.node):
            is_beside = part in block or (is_on_top and part in site.document.statements)
            if is_beside and isinstance(part, ast.stmt) and not isinstance(part, ast.FunctionDef | ast.ClassDef):
                return site.at(part)
    return None
