"""Give variables and attributes new values."""

import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType
from typing import Any

import torch

from ...model.actions import Forget, MakeAgain, Renumber, SetValue, StepOneByOne
from ...model.evidence import Attribute
from ..observe import read
from .places import Namespace, Place, PlaceStep, place_at, values_at
from .transaction import Journal, Step

_MAKERS: dict[str, Callable[[str], object]] = {"device": torch.device, "library": pkgutil.resolve_name}
# How far to look for the copies of a setting: this many levels, and into containers shorter than this.
_DEEPEST, _FEW = 4, 10


@dataclass(frozen=True)
class Assign(PlaceStep):
    """Give a variable or an attribute a plain value, such as a device or a batch size."""

    value: object

    def apply(self, journal: Journal) -> Iterable[Step]:
        old = self.place.get()
        self.place.set(self.value, journal)
        return [_AssignBack(self.place, old)]


class _AssignBack(Assign):
    """Undo an `Assign`."""

    def check(self) -> None:
        """Accept that the value has been replaced, since the fix did that."""


@dataclass(frozen=True)
class Convert(PlaceStep):
    """Replace a value with something made from it, in a way that Undo leaves alone."""

    conversion: Callable[[Any], object]

    def apply(self, journal: Journal) -> Iterable[Step]:
        self.place.set(self.conversion(self.place.get()), journal)
        return ()


def set_value(action: SetValue, namespace: Namespace) -> list[Step]:
    make = _MAKERS.get(action.sort)
    value = make(str(action.value)) if make else action.value
    scopes = _globals_of(action.file) if action.file else [namespace]
    return [Assign(place_at(action.path, scope), value) for scope in scopes]


def _globals_of(file: str) -> list[Namespace]:
    """Return the globals of each module that was imported from a file."""
    scopes, path = map(read.fields, list(sys.modules.values())), Path(file).resolve()
    sources = ((scope, source) for scope in scopes if type(source := scope.get("__file__")) is str)
    return [scope for scope, source in sources if source.endswith(path.name) and Path(source).resolve() == path]


def forget(action: Forget, namespace: Namespace) -> list[Step]:
    return [Convert(Place(namespace, action.name), lambda _: None)]


def make_again(action: MakeAgain, namespace: Namespace) -> list[Step]:
    return [_Evaluate(Place(namespace, action.name), action.expression, namespace)]


@dataclass(frozen=True)
class _Evaluate(PlaceStep):
    """Assign the value of an expression, which is evaluated after the steps before this one."""

    expression: str
    namespace: Namespace = field(repr=False)

    def apply(self, journal: Journal) -> Iterable[Step]:
        if read.is_from(schedule := self.place.get(), "torch.optim.lr_scheduler.LRScheduler"):
            for group in schedule.optimizer.param_groups:  # making a schedule has scaled the rate once
                journal.keep_contents(group)
                group["lr"] = group.pop("initial_lr")
        return Assign(self.place, eval(self.expression, self.namespace)).apply(journal)


def renumber(action: Renumber, namespace: Namespace) -> list[Step]:
    places = {}  # by owner and step, since two paths may lead to one attribute
    for path in action.paths:
        place = place_at(path, namespace)
        places[id(place_at(path[:-1], namespace).get() if path[1:] else namespace), place.step] = place
    for owner in (part for path in action.owners for part in _with_parts(place_at(path, namespace).get(), _DEEPEST)):
        for step in (Attribute(name) for name in action.fields if name in read.fields(owner)):
            places[id(owner), step] = Place(owner, step)
    numbers = ((place, old) for place in places.values() if type(old := place.get()) in (int, NoneType))
    return [Assign(place, action.new[old]) for place, old in numbers if old in action.new]


def _with_parts(obj: object, depth: int) -> Iterator[object]:
    """Yield an object and the parts that may repeat its settings, as a loader's sampler repeats its batch size."""
    yield obj
    if depth and not read.is_a(obj, torch.nn.Module) and not read.is_a(obj, torch.Tensor):
        items = read.entries(obj) if read.length(obj) < _FEW else ()
        for _, part in (*read.members(obj), *items):
            yield from _with_parts(part, depth - 1) if type(part) not in read.ATOMS else ()


def step_one_by_one(action: StepOneByOne, namespace: Namespace) -> list[Step]:
    receivers = values_at(("self",), "step", namespace)
    optimizer = next(receiver for receiver in receivers if read.is_a(receiver, torch.optim.Optimizer))
    groups = Place(optimizer, Attribute("param_groups"))
    return [Assign(Place(Place(groups, index), "foreach"), False) for index in range(len(groups.get()))]
