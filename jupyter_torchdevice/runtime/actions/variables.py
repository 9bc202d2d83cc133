"""The steps that give variables and attributes new values."""

import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType
from typing import Any

import torch

from ...model.actions import (
    Forget,
    MakeAgain,
    Renumber,
    SetValue,
    StepOneByOne,
)
from ..change.places import Namespace, Place, place_at, values_at
from ..change.steps import Assign, Convert
from ..change.transaction import Journal, Step
from ..observe import read

_MAKERS: dict[str, Callable[[str], object]] = {"device": torch.device, "library": pkgutil.resolve_name}
_DEEPEST, _FEW = 4, 10


def set_value(action: SetValue, namespace: Namespace) -> list[Step]:
    made = _MAKERS.get(action.sort)
    value = made(str(action.value)) if made else action.value
    tables = _globals_of(action.file) if action.file else [namespace]
    return [Assign(place_at(action.path, table), value) for table in tables]


def make_again(action: MakeAgain, namespace: Namespace) -> list[Step]:
    return [_Evaluate(Place(namespace, action.name), action.expression, namespace)]


def renumber(action: Renumber, namespace: Namespace) -> list[Step]:
    places = {}  # by owner and step, since two ways may lead to one attribute
    for path in action.paths:
        place = place_at(path, namespace)
        places[id(place_at(path[:-1], namespace).get() if path[1:] else namespace), place.step] = place
    for owner in (part for path in action.owners for part in _parts(place_at(path, namespace).get(), _DEEPEST)):
        for step in (read.Field(name) for name in action.fields if name in read.fields(owner)):
            places[id(owner), step] = Place(owner, step)
    numbers = ((place, old) for place in places.values() if type(old := place.get()) in (int, NoneType))
    return [Assign(place, action.new[old]) for place, old in numbers if old in action.new]


def step_one_by_one(_: StepOneByOne, namespace: Namespace) -> list[Step]:
    optimizer = next(one for one in values_at(("self",), "step", namespace) if read.is_a(one, torch.optim.Optimizer))
    groups = Place(optimizer, read.Field("param_groups"))
    return [Assign(Place(Place(groups, index), "foreach"), False) for index in range(len(groups.get()))]


def forget(action: Forget, namespace: Namespace) -> list[Step]:
    return [Convert(Place(namespace, action.name), lambda _: None)]


def _globals_of(file: str) -> list[dict[str, Any]]:
    tables, path = map(read.fields, list(sys.modules.values())), Path(file).resolve()
    named = (one for one in tables if type(one.get("__file__")) is str and one["__file__"].endswith(path.name))
    return [one for one in named if Path(one["__file__"]).resolve() == path]


def _parts(obj: object, depth: int) -> Iterator[object]:
    """A loader repeats its batch size in its sampler, and a Trainer in its arguments."""
    yield obj
    if depth and not read.is_a(obj, torch.nn.Module) and not read.is_a(obj, torch.Tensor):
        items = read.entries(obj) if read.length(obj) < _FEW else ()
        for _, part in (*read.members(obj), *items):
            yield from _parts(part, depth - 1) if type(part) not in read.ATOMS else ()


@dataclass(frozen=True)
class _Evaluate(Step):
    place: Place
    expression: str
    namespace: Namespace = field(repr=False)

    def check(self) -> None:
        self.place.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        if read.is_from(schedule := self.place.get(), "torch.optim.lr_scheduler.LRScheduler"):
            for group in schedule.optimizer.param_groups:  # making a schedule has scaled the rate once
                journal.keep_contents(group)
                group["lr"] = group.pop("initial_lr")
        return Assign(self.place, eval(self.expression, self.namespace)).apply(journal)
