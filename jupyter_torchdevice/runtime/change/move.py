"""Move live objects between devices, keeping values, identities, ties, gradients and optimizer state."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch

from ...flow.values import sole
from ...model.actions import MoveTo
from ...model.evidence import UNMOVABLE
from .. import private
from ..adapters import traits_of
from ..observe import devices, read, tensors
from . import gpu_only
from .copies import move_tensors
from .places import Namespace, Place, keep_fields, live_objects, place_at
from .references import References, Route, Routes, StoredDevice
from .transaction import Journal, Refusal, Step


def move_to(action: MoveTo, namespace: Namespace) -> list[Step]:
    places = (place_at(path, namespace) for path in action.paths)
    found = tuple(place for place in places if place.get() is not read.UNKNOWN)
    return [Move(found, action.device, action.deep, action.only_from)] if found else []


@dataclass(frozen=True)
class Move(Step):
    """Do what `x = x.to(device)` does for a tensor or a container, and `model.to(device)` for a module.

    A `deep` move also takes what `.to()` skips: plain attributes, and the devices that objects store.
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
        return [_MoveBack(self.places, self.deep, routes, origins)]

    def _destination(self, route: Route, here: str) -> str | None:
        return self.device if here.startswith(self.only_from) else None


@dataclass(frozen=True)
class _MoveBack(Step):
    """Undo a move: send whatever is now at each route to the device that the route's object came from."""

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
    references = References(places, deep, routes)
    origins: dict[Route, str] = {}
    targets: dict[int, str] = {}
    for obj, own_routes in references.found.values():
        here = _device_of(obj)
        there = here and next(filter(None, (destination(route, here) for route in own_routes)), None)
        if here and there and here != there:
            targets[id(obj)] = there
            origins.update(dict.fromkeys(own_routes, here))

    for module in references.of_type(torch.nn.Module):
        _refuse_if_unmovable(module, targets)
    moving = [(tensor, targets[id(tensor)]) for tensor in references.of_type(torch.Tensor) if id(tensor) in targets]
    replacements = move_tensors(moving, journal)
    for stored in references.of_type(StoredDevice):
        there = targets.get(id(stored))
        replacements[id(stored)] = type(stored.value)(there) if there else stored.value
    if not deep:  # the edited source builds a new list or dict, and other names keep the old one
        replacements |= references.fresh_containers()
    references.rewire(replacements, journal)
    for module in references.of_type(torch.nn.Module):
        if device := targets.get(id(module)):
            _finish_moving(module, device, journal)
    _bring_dependants(moving, list(filter(tensors.is_optimizer, references.objects)), journal)
    return origins


def _refuse_if_unmovable(module: torch.nn.Module, targets: Mapping[int, str]) -> None:
    """Raise `Refusal` if a quantized or dispatched module is about to move. A head that was added to it may."""
    for trait in sorted(traits_of(module) & UNMOVABLE):
        if any(id(weight) in targets for _, weight in islice(tensors.weights(module), 1)):
            raise Refusal(f"This {read.type_name(module)} is {trait}, and has to stay where it was loaded.")


def _device_of(obj: object) -> str | None:
    """Return the device of an object that a move has to act on. A plain module has none: only its weights move."""
    if read.is_a(obj, torch.Tensor):
        return tensors.device_of(obj)
    if read.is_a(obj, StoredDevice):
        return devices.device_named(obj.value)
    if read.is_a(obj, torch.nn.Module) and (private.DEVICE_FIELD in read.fields(obj) or _extends_to(obj)):
        return tensors.device_of_model(obj) or devices.device_named(read.attribute(obj, "device"))
    return None


def _extends_to(module: torch.nn.Module) -> bool:
    """Tell whether a module's `.to()` does more than move weights: an RNN packs them, and a metric moves its state."""
    return tensors.moves_plain_attributes(module) or read.is_a(module, torch.nn.RNNBase)


def _finish_moving(module: torch.nn.Module, device: str, journal: Journal) -> None:
    """Do what a module's class adds to `.to()`, after its weights have moved."""
    keep_fields(module, journal)
    if _extends_to(module):
        module.to(device)
    else:
        read.fields(module)[private.DEVICE_FIELD] = torch.device(device)


def _bring_dependants(moved: list[tuple[torch.Tensor, str]], named: list[Any], journal: Journal) -> None:
    """Update each optimizer and DataParallel of the weights that have moved, and the optimizers that were `named`."""
    parameters = {id(tensor) for tensor, _ in moved if tensors.is_trainable(tensor)}
    for dependant in live_objects(_depends_on_weights) if parameters else named:
        if tensors.is_optimizer(dependant):
            _bring_state(dependant, parameters, any(dependant is optimizer for optimizer in named), journal)
        elif any(id(weight) in parameters for _, weight in tensors.weights(dependant)):
            gpu_only.adapt_data_parallel(dependant, journal)


def _depends_on_weights(obj: object) -> bool:
    return tensors.is_optimizer(obj) or read.is_a(obj, torch.nn.DataParallel)


def _bring_state(optimizer: object, moved: set[int], is_named: bool, journal: Journal) -> None:
    """Move an optimizer's state to the parameters that have moved, since `model.to()` leaves it behind."""
    gpu_only.resume_options(optimizer, journal)
    for parameter, state, key in tensors.optimizer_state(optimizer):
        if is_named or id(parameter) in moved:
            journal.set_item(state, key, state[key].to(tensors.device_of(parameter)))
    if moved.intersection(map(id, tensors.trained_by(optimizer))):
        _bring_copies_of_weights(optimizer, journal)
        gpu_only.suspend_options(optimizer, journal)


def _bring_copies_of_weights(optimizer: object, journal: Journal) -> None:
    """Move the copies of weights that an optimizer keeps outside its state, such as Ranger's slow weights."""
    weights = tensors.trained_by(optimizer)
    if not (device := sole(map(tensors.device_of, weights))):
        return
    places = [Place(optimizer, step) for step, _ in read.members(optimizer) if step.name != "state"]
    references, shapes = References(places, False, {}), {weight.shape for weight in weights if weight.dim()}
    kept = (tensor for tensor in references.of_type(torch.Tensor) if not tensors.is_trainable(tensor))
    if moving := [(copy, device) for copy in kept if copy.shape in shapes and tensors.device_of(copy) != device]:
        references.rewire(move_tensors(moving, journal), journal)
