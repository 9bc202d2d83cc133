"""Make a plain attribute part of live modules, and take that back."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from ..live import read, tensors
from ..live.read import Field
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

    def check(self) -> None:
        self.example.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        undo: list[Step] = []
        kind = self.owner()
        models = everything(lambda obj: read.is_a(obj, torch.nn.Module))
        for module in [one for one in models if kind and read.is_a(one, kind)]:
            if (value := read.fields(module).get(self.name)) is None:
                continue
            fallback = self.device if value is self.example.get() else None
            wholes = _wholes(module, models)
            home = next((tensors.device_of(tensor) for whole in wholes for _, tensor in tensors.weights(whole)), None)
            optimizers, own = _optimizers_of(wholes), list(module.parameters())
            _keep_tables(module, journal)
            del read.fields(module)[self.name]
            if read.is_a(value, torch.Tensor):
                module.register_buffer(self.name, value, persistent=False)
            else:
                module.add_module(self.name, _wrapped(value))
                if own and not any(parameter.requires_grad for parameter in own):  # a frozen copy
                    for parameter in read.attribute(module, self.name).parameters():
                        journal.set_attribute(parameter, "requires_grad", False)
                _enlist(read.attribute(module, self.name), optimizers, journal)
            place = Place(module, Field(self.name))
            undo.insert(0, _Unregister(weakref.ref(module), self.name, [weakref.ref(one) for one in optimizers]))
            if device := home or fallback:
                undo[:0] = Move((place,), device).apply(journal)
        return undo


def _wrapped(layers: Any) -> torch.nn.Module:
    if read.is_a(layers, dict):
        return torch.nn.ModuleDict(layers)
    return torch.nn.ParameterList(layers) if read.is_a(layers[0], torch.Tensor) else torch.nn.ModuleList(layers)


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


def _enlist(layers: torch.nn.Module, optimizers: list[Any], journal: Journal) -> None:
    """Without this, layers that have just joined a model would never train."""
    for optimizer in optimizers:
        known = set(map(id, tensors.trained_by(optimizer)))
        journal.keep_contents(group := optimizer.param_groups[0]["params"])
        group += [parameter for parameter in layers.parameters() if id(parameter) not in known]


@dataclass(frozen=True)
class _Unregister(Step):
    module: "weakref.ref[torch.nn.Module]"
    name: str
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
            value = dict(value.items()) if read.is_a(value, torch.nn.ModuleDict) else list(value)  # type: ignore[call-overload]
        read.fields(module)[self.name] = value
        return ()
