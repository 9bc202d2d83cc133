"""Make a plain attribute a buffer or a ModuleList of live modules, as an edit to `__init__` does for new ones."""

import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ...model.actions import RegisterAttribute
from ...model.evidence import Attribute, spelled
from ..observe import read, tensors
from ..observe.walk import each_once
from .move import Move
from .places import Namespace, Place, PlaceStep, keep_fields, live_objects, place_at
from .transaction import Journal, Step


def register_attribute(action: RegisterAttribute, namespace: Namespace) -> list[Step]:
    owner, step = place_at(action.path, namespace).get(), Attribute(action.name)
    return [_Register(Place(owner, step, spelled((*action.path, step))), weakref.ref(type(owner)), action)]


@dataclass(frozen=True)
class _Register(PlaceStep):
    """Register the attribute in every instance of a class, and move it to the device of that instance's model.

    `place` is the attribute of the instance that failed.
    """

    owner_class: "weakref.ref[type]"
    action: RegisterAttribute

    def apply(self, journal: Journal) -> Iterable[Step]:
        models, owner_class = _Models(), self.owner_class()
        instances = (module for module in models.modules if owner_class and read.is_a(module, owner_class))
        owners = [module for module in instances if read.fields(module).get(self.action.name) is not None]
        for owner in owners:
            models.adopt(owner, _layers_in(read.fields(owner)[self.action.name]))
        # Both are worked out before anything is registered, which would change the weights of each model.
        destinations = self._destinations(owners, models)
        trained = [(owner, models.optimizers_of(owner)) for owner in owners]

        undo = [self._register(owner, optimizers, journal) for owner, optimizers in trained]
        added = ((read.attribute(owner, self._new_name), optimizers) for owner, optimizers in trained)
        _join_optimizers((pair for pair in added if read.is_a(pair[0], torch.nn.Module)), journal)
        for device, modules in destinations.items():
            undo += Move(tuple(Place(module, Attribute(self._new_name)) for module in modules), device).apply(journal)
        return reversed(undo)

    @property
    def _new_name(self) -> str:
        return self.action.beside or self.action.name

    def _destinations(self, owners: list[torch.nn.Module], models: "_Models") -> dict[str, list[torch.nn.Module]]:
        """Group the owners by where their attribute goes. One that is inside another's attribute goes with that."""
        values = [read.fields(owner)[self.action.name] for owner in owners]
        failed = (owner for owner, value in zip(owners, values, strict=True) if value is self.place.get())
        failed_models = {id(model) for owner in failed for model in models.around(owner)}
        moving, carried = [], set[int]()
        for owner, value in zip(owners, values, strict=True):
            around = set(map(id, models.around(owner)))
            if device := models.device_of(owner) or (self.action.device if around & failed_models else None):
                moving.append((owner, device, around))
                carried.update(map(id, _layers_in(value)))
        destinations = defaultdict(list)
        for owner, device, around in moving:
            if not around & carried:
                destinations[device].append(owner)
        return destinations

    def _register(self, module: torch.nn.Module, optimizers: list[Any], journal: Journal) -> Step:
        value, name = read.fields(module)[self.action.name], self._new_name
        keep_fields(module, journal)
        read.fields(module).pop(name, None)
        if read.is_a(value, torch.Tensor):
            module.register_buffer(name, value, persistent=False)
        else:
            layers = [part for _, part in read.entries(value) if read.is_a(part, torch.nn.Module)]
            _add_layers(module, name, _wrapped(layers if self.action.beside else value), journal)
        container_types = None if self.action.beside else _container_types(value)
        return _Unregister(weakref.ref(module), name, container_types, list(map(weakref.ref, optimizers)))


class _Models:
    """All live modules and optimizers, and which module is a part of which. Each model is read only once."""

    def __init__(self) -> None:
        found = live_objects(lambda obj: read.is_a(obj, torch.nn.Module) or read.is_a(obj, torch.optim.Optimizer))
        self.modules = [obj for obj in found if read.is_a(obj, torch.nn.Module)]
        optimizers = (obj for obj in found if read.is_a(obj, torch.optim.Optimizer))
        self._trained = [(optimizer, set(map(id, tensors.trained_by(optimizer)))) for optimizer in optimizers]
        self._parents: defaultdict[int, list[torch.nn.Module]] = defaultdict(list)
        self._devices: dict[int, str | None] = {}
        self._optimizers: dict[int, list[Any]] = {}
        for module in self.modules:
            self.adopt(module, tensors.children(module).values())

    def adopt(self, parent: torch.nn.Module, children: Iterable[torch.nn.Module]) -> None:
        for child in children:
            self._parents[id(child)].append(parent)

    def around(self, module: torch.nn.Module) -> Iterator[torch.nn.Module]:
        """Yield a module and each model that it is a part of, nearest first."""
        for model in each_once([module], lambda part: self._parents[id(part)]):
            if id(model) not in self._devices:
                self._read(model)
            yield model

    def device_of(self, module: torch.nn.Module) -> str | None:
        """Return the device of a module's weights, or of the nearest model around it that has some."""
        return next(filter(None, (self._devices[id(model)] for model in self.around(module))), None)

    def optimizers_of(self, module: torch.nn.Module) -> list[Any]:
        """Return the optimizers that were given every parameter of a module, or of a model around it."""
        found = (optimizer for model in self.around(module) for optimizer in self._optimizers[id(model)])
        return list({id(optimizer): optimizer for optimizer in found}.values())

    def _read(self, model: torch.nn.Module) -> None:
        trainable = {id(weight) for _, weight in tensors.weights(model) if tensors.fact(weight, "requires_grad")}
        self._devices[id(model)] = tensors.device_of_model(model)
        self._optimizers[id(model)] = [optimizer for optimizer, ids in self._trained if trainable and trainable <= ids]


def _layers_in(value: object) -> Iterator[torch.nn.Module]:
    """Yield the modules in a plain container, however it is nested."""
    if read.is_a(value, torch.nn.Module):
        yield value
    else:
        for _, part in read.entries(value):
            yield from _layers_in(part)


def _wrapped(layers: Any) -> torch.nn.Module:
    """Return plain lists and dicts of layers or parameters as PyTorch's own containers."""
    if read.is_a(layers, torch.nn.Module):
        return layers
    is_dict, parts = read.is_a(layers, dict), dict(read.entries(layers))
    if any(read.is_a(part, torch.Tensor) for part in parts.values()):
        return torch.nn.ParameterDict(parts) if is_dict else torch.nn.ParameterList(parts.values())
    modules = {key: _wrapped(part) for key, part in parts.items()}
    return torch.nn.ModuleDict(modules) if is_dict else torch.nn.ModuleList(modules.values())


def _container_types(layers: object) -> tuple[type, ...]:
    """Return the types of nested plain containers, from the outside in."""
    is_plain = not read.is_a(layers, torch.nn.Module) and read.length(layers)
    return (type(layers), *_container_types(next(read.entries(layers))[1])) if is_plain else ()


def _unwrapped(layers: Any, types: tuple[Any, ...]) -> object:
    """Return PyTorch's containers as plain ones of the given types."""
    if not types:
        return layers
    if issubclass(types[0], dict):
        return types[0]((key, _unwrapped(part, types[1:])) for key, part in layers.items())
    return types[0](_unwrapped(part, types[1:]) for part in layers)


def _add_layers(module: torch.nn.Module, name: str, layers: torch.nn.Module, journal: Journal) -> None:
    """Add layers to a module, and freeze them if the rest of it is frozen."""
    if (own := list(module.parameters())) and not any(parameter.requires_grad for parameter in own):
        for parameter in layers.parameters():
            journal.set_attribute(parameter, "requires_grad", False)
    module.add_module(name, layers)


def _join_optimizers(joining: Iterable[tuple[torch.nn.Module, list[Any]]], journal: Journal) -> None:
    """Give the parameters of each new container of layers to its optimizers, or they would never train."""
    additions: defaultdict[torch.optim.Optimizer, dict[int, torch.Tensor]] = defaultdict(dict)
    for layers, optimizers in joining:
        for optimizer in optimizers:
            additions[optimizer] |= {id(parameter): parameter for parameter in layers.parameters()}
    for optimizer, parameters in additions.items():
        known = set(map(id, tensors.trained_by(optimizer)))
        journal.keep_contents(group := optimizer.param_groups[0]["params"])
        group += [parameter for key, parameter in parameters.items() if key not in known]


@dataclass(frozen=True)
class _Unregister(Step):
    """Undo a registration in one module: make the attribute plain again, and take its layers out of the optimizers."""

    module: "weakref.ref[torch.nn.Module]"
    name: str
    container_types: tuple[type, ...] | None  # None if there was no such attribute
    optimizers: "list[weakref.ref[torch.optim.Optimizer]]"

    def apply(self, journal: Journal) -> Iterable[Step]:
        if (module := self.module()) is None or (value := read.attribute(module, self.name)) is read.UNKNOWN:
            return ()
        keep_fields(module, journal)
        delattr(module, self.name)
        if read.is_a(value, torch.nn.Module):
            leaving = set(map(id, value.parameters()))
            for optimizer in filter(None, (reference() for reference in self.optimizers)):
                journal.keep_contents(group := optimizer.param_groups[0]["params"])
                journal.keep_contents(optimizer.state)
                group[:] = [parameter for parameter in group if id(parameter) not in leaving]
                for parameter in value.parameters():
                    optimizer.state.pop(parameter, None)
        if self.container_types is not None:
            read.fields(module)[self.name] = _unwrapped(value, self.container_types)
        return ()
