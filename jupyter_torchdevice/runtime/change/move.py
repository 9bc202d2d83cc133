"""Move live objects between devices, keeping values, identities, ties, gradients and optimizer state."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ...flow.values import sole
from .. import private
from ..observe import devices, read, tensors
from . import gpu_only
from .copies import move_tensors
from .graph import Graph, Remembered, Route, Routes
from .places import Place, everything
from .transaction import Journal, Step


@dataclass(frozen=True)
class Move(Step):
    """What `x = x.to(device)` does for a tensor or a container, and `model.to(device)` for a module.

    A `deep` move also takes what `.to()` skips: plain attributes, and the devices that objects remember.
    """

    places: tuple[Place, ...]
    device: str
    deep: bool = False
    only_from: str = ""  # a kind of device, such as cuda, if what is elsewhere is to stay

    def check(self) -> None:
        for place in self.places:
            place.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        routes: Routes = {}
        origins = _relocate(self.places, self.deep, routes, self._destination, journal)
        return [MoveBack(self.places, self.deep, routes, origins)]

    def _destination(self, route: Route, here: str) -> str | None:
        return self.device if here.startswith(self.only_from) else None


@dataclass(frozen=True)
class MoveBack(Step):
    """Return whatever is now in the places that a move emptied."""

    places: tuple[Place, ...]
    deep: bool
    routes: Routes
    origins: Mapping[Route, str]

    def apply(self, journal: Journal) -> Iterable[Step]:
        _relocate(self.places, self.deep, dict(self.routes), lambda route, _: self.origins.get(route), journal)
        return ()


def _relocate(
    places: tuple[Place, ...],
    deep: bool,
    routes: Routes,
    destination: Callable[[Route, str], str | None],
    journal: Journal,
) -> dict[Route, str]:
    """Move what `destination` has a device for, and return where each of those things was."""
    graph = Graph(places, deep, routes)
    origins: dict[Route, str] = {}
    targets: dict[int, str] = {}
    for obj, ways in graph.found.values():
        here = _whereabouts(obj)
        there = here and next(filter(None, (destination(way, here) for way in ways)), None)
        if here and there and here != there:
            targets[id(obj)] = there
            origins.update(dict.fromkeys(ways, here))

    moving = [(tensor, targets[id(tensor)]) for tensor in graph.of_type(torch.Tensor) if id(tensor) in targets]
    replacements = move_tensors(moving, journal)
    for box in graph.of_type(Remembered):
        there = targets.get(id(box))
        replacements[id(box)] = type(box.value)(there) if there else box.value
    if not deep:  # the edited source builds a new list or dict, and other names keep the old one
        replacements |= graph.fresh_containers()
    graph.rewire(replacements, journal)
    for module in graph.of_type(torch.nn.Module):
        _finish(module, targets.get(id(module)), journal)
    _bring_dependants(moving, list(filter(tensors.is_optimizer, graph.objects)), journal)
    return origins


def _whereabouts(obj: object) -> str | None:
    if read.is_a(obj, torch.Tensor):
        return tensors.device_of(obj)
    if read.is_a(obj, Remembered):
        return devices.device_named(obj.value)
    if read.is_a(obj, torch.nn.Module) and _extends_to(obj):
        weight = next((tensors.device_of(tensor) for _, tensor in tensors.weights(obj)), None)
        return weight or devices.device_named(read.attribute(obj, "device"))
    return None


def _extends_to(module: torch.nn.Module) -> bool:
    remembers = private.DEVICE_FIELD in read.fields(module)
    return remembers or tensors.moves_its_own(module) or read.is_a(module, torch.nn.RNNBase)


def _finish(module: torch.nn.Module, device: str | None, journal: Journal) -> None:
    """Let a class do what it adds to `.to()`: an RNN packs its weights, and a metric moves its state."""
    if device is None:
        return
    journal.keep_contents(read.fields(module))
    for value in read.fields(module).values():
        if type(value) in (dict, list):
            journal.keep_contents(value)
    if tensors.moves_its_own(module) or read.is_a(module, torch.nn.RNNBase):
        module.to(device)
    else:
        read.fields(module)[private.DEVICE_FIELD] = torch.device(device)


def _bring_dependants(moved: list[tuple[torch.Tensor, str]], named: list[Any], journal: Journal) -> None:
    """`model.to()` leaves optimizer state behind, and a DataParallel around the model still expects its GPUs."""
    parameters = {id(tensor) for tensor, _ in moved if tensors.is_trainable(tensor)}
    for one in everything(_depends_on_weights) if parameters else named:
        if not tensors.is_optimizer(one):
            if any(id(weight) in parameters for _, weight in tensors.weights(one)):
                gpu_only.adapt_wrapper(one, journal)
            continue
        is_named = any(one is other for other in named)
        gpu_only.resume_options(one, journal)
        for parameter, state, key in tensors.optimizer_state(one):
            if is_named or id(parameter) in parameters:
                journal.set_item(state, key, state[key].to(tensors.device_of(parameter)))
        if parameters.intersection(map(id, tensors.trained_by(one))):
            _bring_copies_of_weights(one, journal)
            gpu_only.suspend_options(one, journal)


def _bring_copies_of_weights(optimizer: object, journal: Journal) -> None:
    """An optimizer may keep more than its state, as Ranger keeps slow weights."""
    weights = tensors.trained_by(optimizer)
    if not (home := sole(map(tensors.device_of, weights))):
        return
    places = [Place(optimizer, step) for step, _ in read.members(optimizer) if step.name != "state"]
    graph, shapes = Graph(places, False, {}), {one.shape for one in weights if one.dim()}
    copies = (one for one in graph.of_type(torch.Tensor) if one.shape in shapes and not tensors.is_trainable(one))
    if moving := [(one, home) for one in copies if tensors.device_of(one) != home]:
        graph.rewire(move_tensors(moving, journal), journal)


def _depends_on_weights(obj: object) -> bool:
    return tensors.is_optimizer(obj) or read.is_a(obj, torch.nn.DataParallel)
