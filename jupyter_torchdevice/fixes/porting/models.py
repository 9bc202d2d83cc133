"""Move the models that a program leaves on the CPU, where each is made."""

import ast
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ...flow.graph import Call, Crossing, Flow
from ...flow.library.training import given_to, owners
from ...flow.values import (
    Constant,
    Device,
    Object,
    Symbol,
    Tensor,
    is_module,
    options_of,
    submodules,
    tensors_in,
    weights,
)
from ...model.machine import is_accelerator
from ...source import changes, syntax
from ...source.changes import Change
from ...source.site import Site
from ..destination import Occasion, device_text
from .speller import Speller, is_loose


class Idler(NamedTuple):
    """A model, or a tensor that is trained by itself, that never leaves the CPU."""

    subject: Object | Tensor
    making: Crossing


def idlers(flow: Flow) -> list[Idler]:
    """What is trained. If nothing is, the models that are run; a lone layer is only being looked at."""
    given = list(map(given_to, flow.optimizers))
    trained = {module for one in given for module in owners(one)}
    made = _models(flow)
    is_at_work = any(one.was_away or one.moved_by for one in made)
    run = {call.value(0) for call in flow.calls if call.behaviour == "forward" and not call.is_dormant}
    if trained:
        # Code that cannot be read would go on giving it CPU tensors.
        lent = {one.value for call in flow.calls if call.behaviour == "unknown" for one in call.all}
        in_sight = (one for one in made if one not in lent or not run.isdisjoint(submodules(one)))
        wanted = [one for one in in_sight if not trained.isdisjoint(submodules(one))]
    else:
        wanted = [one for one in made if one in run and (one.of_class or one.behaviour in ("model", "sequential"))]
        wanted = [] if is_at_work else wanted
    found = [Idler(one, made[one]) for one in wanted if _stays_on_cpu(one)]
    loose = [tensor for one in given if not owners(one) for tensor in tensors_in(one) if tensor.device == "cpu"]
    return found + list(_leaves(flow, loose))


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


def _stays_on_cpu(module: Object) -> bool:
    return (
        not module.was_away and not module.moved_by and not any(is_accelerator(one.device) for one in weights(module))
    )


def _placings(flow: Flow, subject: Object | Tensor) -> list[Call]:
    """The moves with which the program itself puts a model somewhere, before it first runs it."""
    own = (call for call in flow.calls if call.is_method and call.value(0) is subject)
    before_use = takewhile(lambda call: call.behaviour != "forward", own)
    return [
        call for call in before_use if call.behaviour == "move" and (call.last_name != "to" or _names_a_device(call))
    ]


def _names_a_device(move: Call) -> bool:
    return any(type(one.value) is not Symbol for one in move.device_arguments)


def _leaves(flow: Flow, tensors: list[Tensor]) -> Iterator[Idler]:
    making = {one.source.storage: one for one in flow.crossings if one.way == "factory"} if tensors else {}
    return (Idler(one, making[one.storage]) for one in tensors if one.storage in making)


def cpu_variables(flow: Flow, idle: list[Idler]) -> list[Site]:
    """The settings, such as `device = "cpu"`, through which these are kept there."""
    moves = (call for one in idle for call in _placings(flow, one.subject))
    given = (option for call in moves for one in call.device_arguments for option in options_of(one.value))
    sites = (one.site for one in given if (type(one) is Constant or type(one) is Device) and one.site)
    return list(dict.fromkeys(one for one in sites if is_loose(one) and syntax.called_name(one.parent) != "to"))


def move(speller: Speller, flow: Flow, idle: list[Idler], device: str) -> None:
    by_site: dict[Site, list[Crossing]] = {}
    for one in (one for one in idle if not _placings(flow, one.subject)):
        by_site.setdefault(one.making.site, []).append(one.making)
    for site, crossings in by_site.items():
        text = device_text(flow, [Occasion(one.frame, one.time, device) for one in crossings])
        if not text or not syntax.is_path(ast.parse(text, mode="eval").body):
            text = speller.variable(site, list(by_site)).name
        speller.changes += _moved(site, crossings[0], text)


def _moved(site: Site, making: Crossing, device: str) -> list[Change]:
    assert site.call
    if making.way == "factory":
        return changes.set_keyword(site.document, site.call, "device", device)
    return changes.append(site.document, site.call, f".to({device})")
