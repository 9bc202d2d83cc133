"""Turn a fix's actions into steps on the live objects. Each sort of action registers how."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import torch

from ..model.actions import Action, DropGraphs, MoveTo, RegisterAttribute, Unscale
from ..model.evidence import Attribute, Path, spelled
from .apply.move import Move
from .apply.places import Place
from .apply.register import Register
from .apply.steps import Convert
from .apply.transaction import Journal, Step
from .live import read


def place_at(path: Path, namespace: dict[str, Any]) -> Place:
    place = Place(namespace, str(path[0]))
    for step in path[1:]:
        place = Place(place, read.Field(step.name) if isinstance(step, Attribute) else step, spelled(path))
    return place


@singledispatch
def steps_for(action: Action, namespace: dict[str, Any]) -> list[Step]:
    raise NotImplementedError(action)


@steps_for.register
def _move(action: MoveTo, namespace: dict[str, Any]) -> list[Step]:
    places = (place_at(path, namespace) for path in action.paths)
    found = tuple(place for place in places if place.get() is not read.UNKNOWN)
    return [Move(found, action.device, action.deep, action.only_from)] if found else []


@steps_for.register
def _drop_graphs(action: DropGraphs, namespace: dict[str, Any]) -> list[Step]:
    def dropped(value: Any) -> Any:
        if type(value) is dict:
            return {key: dropped(part) for key, part in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(dropped, value))
        if not read.is_a(value, torch.Tensor):
            return value
        return value.item() if action.as_numbers and value.numel() == 1 else value.detach()

    return [Convert(place_at(action.path, namespace), dropped)]


@steps_for.register
def _register(action: RegisterAttribute, namespace: dict[str, Any]) -> list[Step]:
    owner = place_at(action.path, namespace).get()
    example = Place(owner, read.Field(action.name), spelled((*action.path, Attribute(action.name))))
    return [Register(weakref.ref(type(owner)), action.name, example, action.device, action.beside)]


@steps_for.register
def _unscale(action: Unscale, namespace: dict[str, Any]) -> list[Step]:
    return [_Unscale(place_at(action.path, namespace), action.factor)]


@dataclass(frozen=True)
class _Unscale(Step):
    place: Place
    factor: float

    def check(self) -> None:
        self.place.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        data = self.place.get().data
        old = data.clone()
        journal.on_rollback(lambda: data.copy_(old))
        data.div_(self.factor)
        return ()
