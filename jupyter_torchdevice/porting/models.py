"""Move the models that a program leaves on the CPU, where each is made."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ..flow.graph import Call, Flow
from ..flow.library.training import given_to, owners
from ..flow.values import (
    Crossing,
    Object,
    Slot,
    Symbol,
    Tensor,
    Value,
    class_of,
    is_module,
    placed,
    submodules,
    tensors_in,
    weights,
)
from ..model.machine import is_accelerator
from ..placement import draws
from ..placement.destination import Occasion, device_text
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from .mentions import branches_around, origins_of
from .trained_tensors import trained_on_cpu
from .writer import PortWriter

_WHOLE_MODELS = ("model", "sequential")
_ACCELERATOR = re.compile(r"\b(?:cuda|mps|xpu|gpu|accelerator)\b", re.IGNORECASE)


class ModelOnCpu(NamedTuple):
    """A model, or a tensor that is trained by itself, that never leaves the CPU."""

    subject: Object | Tensor
    creation: Crossing

    @property
    def name(self) -> str:
        """The model's variable, or else the text of the call that makes it."""
        if self.creation.name:
            return self.creation.name
        site, line = self.creation.site, self.creation.site.statement
        value = line.value if isinstance(line, ast.Assign) else None
        while value and value is not site.node:
            value = syntax.receiver(value)
        return site.at(line.targets[0]).text if value and isinstance(line, ast.Assign) else site.text


def models_on_cpu(flow: Flow) -> list[ModelOnCpu]:
    """Find what is trained on the CPU and the libraries' models that serve it, or else the models that are run there.

    Beside a whole model, a lone layer that is run and not trained is only being looked at, and is left out.
    """
    given = list(map(given_to, flow.optimizers))
    trained = {module for parameters in given for module in owners(parameters)}
    made, run = _models(flow), _called_modules(flow)
    is_placed = any(module.was_away or module.moved_by for module in made)
    used = [module for module in made if not module.facts.only_scores and not run.isdisjoint(submodules(module))]
    if trained:
        pretrained = [] if is_placed else [module for module in used if module.stub]
        wanted = [module for module in made if module in pretrained or not trained.isdisjoint(submodules(module))]
    elif is_placed:
        wanted = []
    else:
        wanted = [module for module in used if class_of(module) or module.behaviour in _WHOLE_MODELS] or used
    found = [ModelOnCpu(module, made[module]) for module in wanted if _stays_on_cpu(flow, module)]
    return found + [ModelOnCpu(*trained) for trained in trained_on_cpu(flow)]


def _called_modules(flow: Flow) -> set[Value | None]:
    """Return the modules that the program calls. A library's attribute counts as one only if it is given tensors."""
    calls = (call for call in flow.calls_that("forward") if not call.is_dormant)
    return {call.value(0) for call in calls if not getattr(call.value(0), "is_guessed", False) or _has_inputs(call)}


def _has_inputs(call: Call) -> bool:
    return any(tensors_in(argument.value) for argument in call.all)


def unread_runner(flow: Flow, model: ModelOnCpu) -> Call | None:
    """Find an unread call that would go on giving the model CPU tensors.

    Such a call is the only one to run the model, or it joins other processes.
    """
    if joining := [call for call in flow.calls if call.name.startswith("torch.distributed.") and "init_" in call.name]:
        return joining[0]
    if type(model.subject) is not Object or not _called_modules(flow).isdisjoint(submodules(model.subject)):
        return None
    unread = (call for call in flow.calls_that("unknown") if call.time > model.creation.time)
    return next((call for call in unread if any(argument.value is model.subject for argument in call.all)), None)


def _models(flow: Flow) -> dict[Object, Crossing]:
    """Find the modules that are part of no other, each with the outermost call that makes it."""
    made: dict[Object, Crossing] = {}
    for crossing in flow.crossings:
        if crossing.way == "construction" and type(module := crossing.subject) is Object and crossing.site.call:
            is_chained = module in made and made[module].site.document is crossing.site.document
            if not (is_chained and made[module].site.node is syntax.receiver(crossing.site.node)):
                made[module] = crossing
    first_runs = {call.value(0): call.time for call in reversed(flow.calls_that("forward"))}
    parts = {
        part
        for module, creation in made.items()
        for part in submodules(module)[1:]
        if first_runs.get(part, creation.time + 1) > creation.time  # a later wrapper would move it too late
    }
    made |= dict(_made_by_trainers(flow, made))
    whole = [module for module, call in made.items() if module not in parts and not is_module(call.frame.owner)]
    return {module: made[module] for module in whole if not _only_wraps(module, whole)}


def _only_wraps(wrapper: Object, models: list[Object]) -> bool:
    """Whether all of a module's weights are those of other models, which move by themselves."""
    inner = {weight.storage for part in submodules(wrapper)[1:] if part in models for weight in weights(part)}
    return bool(inner) and all(weight.storage in inner for weight in weights(wrapper))


def _made_by_trainers(flow: Flow, known: dict[Object, Crossing]) -> Iterator[tuple[Object, Crossing]]:
    """Yield the models that a library has made for a trainer, each with a line that could follow its making."""
    for call in flow.calls_that("trainer"):
        match call.site.parent, call.result:
            case ast.Assign([ast.Name(name)]), Object(attributes={"model": Slot(Object(role="module") as model)}):
                for weight in weights(model)[:1] if model not in known else ():
                    place = call.site, call.frame, call.time, 0
                    yield model, Crossing("before", *place, weight, weight.node, model, f"{name}.model")


def _stays_on_cpu(flow: Flow, module: Object) -> bool:
    """Whether nothing sends the module away. A move to a device that is not known counts as sending it."""
    devices = {weight.device for weight in weights(module)}
    is_sent = module.was_away or module.moved_by or (devices == {None} and own_moves(flow, module))
    return not is_sent and not any(map(is_accelerator, devices))


def own_moves(flow: Flow, subject: Object | Tensor) -> list[Call]:
    """Find the calls with which the program places a model. A `.cpu()` after it has run does not count."""
    own = [call for call in flow.calls if call.is_method and call.value(0) is subject and not call.is_dormant]
    before_use = list(takewhile(lambda call: call.behaviour != "forward", own))
    moves = (call for call in own if call.behaviour == "move" and (call.last_name != "to" or _names_a_device(call)))
    return [call for call in moves if call in before_use or not _is_to_cpu_outright(call)]


def _is_to_cpu_outright(move: Call) -> bool:
    return move.last_name == "cpu" or any(
        argument.site and "cpu" in argument.site.text for argument in move.device_arguments
    )


def _names_a_device(move: Call) -> bool:
    return any(type(argument.value) is not Symbol for argument in move.device_arguments)


def cpu_settings(flow: Flow, models: list[ModelOnCpu]) -> list[Site]:
    """Find the `device = "cpu"` that keeps these models there, in a program that knows no other device."""
    moves = (call for model in models for call in own_moves(flow, model.subject))
    sites = dict.fromkeys(site for call in moves for given in call.device_arguments for site in origins_of(given.value))
    settings = [site for site in sites if isinstance(site.parent, ast.Assign | ast.AnnAssign | ast.Dict)]
    is_a_choice = any(_ACCELERATOR.search(site.document.text) or any(branches_around(site)) for site in settings)
    return [] if is_a_choice or any(_ACCELERATOR.search(call.site.text) for call in flow.calls) else settings


def move(writer: PortWriter, flow: Flow, models: list[ModelOnCpu], device: str) -> None:
    """Write the move of each model to `device`, where the model is made."""
    by_site: dict[Site, list[ModelOnCpu]] = {}
    for model in models:
        by_site.setdefault(model.creation.site, []).append(model)
    for site, made in by_site.items():
        text = device_text(flow, [Occasion(model.creation.frame, model.creation.time, device) for model in made])
        if not text or not syntax.is_path(ast.parse(text, mode="eval").body):
            text = writer.variable(site, list(by_site)).name
        writer.changes += _moved(flow, made[0], text)


def _moved(flow: Flow, model: ModelOnCpu, device: str) -> list[Change]:
    """Return the changes that move one model. `device` is an expression."""
    site = model.creation.site
    assert isinstance(site.node, ast.expr)
    if model.creation.way == "before":
        return changes.insert_after(site.document, site.statement, f"{model.name}.to({device})")
    if model.creation.way != "factory" or not site.call:
        if type(model.subject) is Object and (line := _last_initialiser(flow, model)) and model.name != site.text:
            return changes.insert_after(line.document, line.statement, f"{model.name}.to({device})")
        return changes.append(site.document, site.node, f".to({device})")
    if draws.is_drawn_on_cpu(flow, model.creation):
        return draws.then_moved(site, f".to({device})")
    return changes.set_keyword(site.document, site.call, "device", device)


def _last_initialiser(flow: Flow, model: ModelOnCpu) -> Site | None:
    """Find the last statement that draws a model's initial weights after it is made.

    The move goes after that statement, so that a seeded program draws the same numbers. One that also runs the model
    does not count, since the move would be too late.
    """
    creation, own = model.creation, {weight.storage for weight in placed(model.subject)}
    later = [call for call in flow.calls if call.time > creation.time]
    first_run = next((call for call in later if call.behaviour == "forward"), None)
    early = takewhile(lambda call: call is not first_run, later)
    fills = [call for call in early if draws.is_a_draw(call) and getattr(call.value(0), "storage", None) in own]
    if not fills:
        return None
    block = creation.site.document.block_of(creation.site.statement)
    is_on_top = block is creation.site.document.statements
    for line in _lines_running(fills[-1]):
        if line.node in block or (is_on_top and line.node in line.document.statements):
            return None if first_run and line in _lines_running(first_run) else line
    return None


def _lines_running(call: Call) -> Iterator[Site]:
    """Yield each statement that is under way during a call, innermost first."""
    for site in filter(None, (call.site, *(frame.call for frame in reversed(list(call.frame.stack()))))):
        for part in site.document.lineage(site.node):
            if isinstance(part, ast.stmt) and not isinstance(part, ast.FunctionDef | ast.ClassDef):
                yield site.at(part)
