"""Make a plain attribute part of live modules, and take that back."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from ..observe import read, tensors
from ..observe.read import Field
from .move import Move
from .places import Place, everything
from .transaction import Journal, Step


@dataclass(frozen=True)
class Register(Step):
    """Make a plain attribute part of each module of a class, as an edit to its `__init__` does for new ones."""

    owner: "weakref.ref[type]"
    name: str
    example: Place
    device: str  # for the example, if it has no weights to tell where it is
    beside: str = ""  # the name of a new ModuleList, if the attribute itself is to stay plain

    def check(self) -> None:
        self.example.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        undo: list[Step] = []
        kind, name = self.owner(), self.beside or self.name
        models = everything(lambda obj: read.is_a(obj, torch.nn.Module))
        for module in [one for one in models if kind and read.is_a(one, kind)]:
            if (value := read.fields(module).get(self.name)) is None:
                continue
            fallback = self.device if value is self.example.get() else None
            wholes = _wholes(module, models)
            home = next((tensors.device_of(tensor) for whole in wholes for _, tensor in tensors.weights(whole)), None)
            optimizers = _optimizers_of(wholes)
            _keep_tables(module, journal)
            read.fields(module).pop(name, None)
            if read.is_a(value, torch.Tensor):
                module.register_buffer(name, value, persistent=False)
            else:
                layers = [one for _, one in read.entries(value) if read.is_a(one, torch.nn.Module)]
                _add_layers(module, name, _wrapped(layers if self.beside else value), optimizers, journal)
            shape = None if self.beside else _shape_of(value)
            undo.insert(0, _Unregister(weakref.ref(module), name, shape, [weakref.ref(one) for one in optimizers]))
            if device := home or fallback:
                undo[:0] = Move((Place(module, Field(name)),), device).apply(journal)
        return undo


def _wrapped(layers: Any) -> torch.nn.Module:
    if read.is_a(layers, torch.nn.Module):
        return layers
    is_dict, parts = read.is_a(layers, dict), dict(read.entries(layers))
    if any(read.is_a(part, torch.Tensor) for part in parts.values()):
        return torch.nn.ParameterDict(parts) if is_dict else torch.nn.ParameterList(parts.values())
    modules = {key: _wrapped(part) for key, part in parts.items()}
    return torch.nn.ModuleDict(modules) if is_dict else torch.nn.ModuleList(modules.values())


def _shape_of(layers: object) -> tuple[type, ...]:
    """The types of the plain containers, from the outside in."""
    is_plain = not read.is_a(layers, torch.nn.Module) and read.length(layers)
    return (type(layers), *_shape_of(next(read.entries(layers))[1])) if is_plain else ()


def _unwrapped(layers: Any, shape: tuple[Any, ...]) -> object:
    if not shape:
        return layers
    if issubclass(shape[0], dict):
        return shape[0]((key, _unwrapped(part, shape[1:])) for key, part in layers.items())
    return shape[0](_unwrapped(part, shape[1:]) for part in layers)


def _keep_tables(module: torch.nn.Module, journal: Journal) -> None:
    own = read.fields(module)
    for table in (own, *(value for value in own.values() if read.is_a(value, dict) or read.is_a(value, set))):
        journal.keep_contents(table)


def _wholes(module: torch.nn.Module, models: list[torch.nn.Module]) -> list[torch.nn.Module]:
    """The module, and each model that it is a part of."""
    return [module, *(one for one in models if any(part is module for _, part in tensors.submodules(one)))]


def _optimizers_of(wholes: list[torch.nn.Module]) -> list[Any]:
    """The optimizers that were given every parameter of one of these."""
    wanted = [{id(one) for _, one in tensors.weights(whole) if tensors.fact(one, "requires_grad")} for whole in wholes]
    optimizers = everything(lambda obj: read.is_a(obj, torch.optim.Optimizer))
    return [one for one in optimizers if any(ids and ids <= set(map(id, tensors.trained_by(one))) for ids in wanted)]


def _add_layers(
    module: torch.nn.Module, name: str, layers: torch.nn.Module, optimizers: list[Any], journal: Journal
) -> None:
    """They join its optimizers too, or they would never train; and they are frozen if the rest of it is."""
    if (own := list(module.parameters())) and not any(parameter.requires_grad for parameter in own):
        for parameter in layers.parameters():
            journal.set_attribute(parameter, "requires_grad", False)
    module.add_module(name, layers)
    for optimizer in optimizers:
        known = set(map(id, tensors.trained_by(optimizer)))
        journal.keep_contents(group := optimizer.param_groups[0]["params"])
        group += [parameter for parameter in layers.parameters() if id(parameter) not in known]


@dataclass(frozen=True)
class _Unregister(Step):
    module: "weakref.ref[torch.nn.Module]"
    name: str
    shape: tuple[type, ...] | None  # None if there was no such attribute
    optimizers: "list[weakref.ref[torch.optim.Optimizer]]"

    def apply(self, journal: Journal) -> Iterable[Step]:
        if (module := self.module()) is None or (value := read.attribute(module, self.name)) is read.UNKNOWN:
            return ()
        _keep_tables(module, journal)
        delattr(module, self.name)
        if read.is_a(value, torch.nn.Module):
            leaving = set(map(id, value.parameters()))
            for optimizer in filter(None, (reference() for reference in self.optimizers)):
                journal.keep_contents(group := optimizer.param_groups[0]["params"])
                journal.keep_contents(optimizer.state)
                group[:] = [parameter for parameter in group if id(parameter) not in leaving]
                for parameter in value.parameters():
                    optimizer.state.pop(parameter, None)
        if self.shape is not None:
            read.fields(module)[self.name] = _unwrapped(value, self.shape)
        return ()
