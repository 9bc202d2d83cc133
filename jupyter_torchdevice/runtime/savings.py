"""The steps for the actions in `model.savings`, and the map that a shortage of memory is judged by."""

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import torch

from ..model import savings
from ..model.devicemap import DeviceMap, Row
from ..source import syntax
from ..source.document import Document
from . import namespace
from .actions import place_at, steps_for
from .apply.places import Place
from .apply.release import Release
from .apply.steps import Assign, Convert
from .apply.transaction import Journal, Step
from .live import read

_DEEPEST, _FEW = 4, 10


def map_at_failure(shell: Any, cell: Document | None, held_before: dict[str, int]) -> DeviceMap:
    """The error before this one held its frames while the cell ran, though IPython has let go of them by now."""
    found = namespace.map_of(shell, first=sorted(syntax.names_in(cell.parsed)) if cell and cell.parsed else ())
    previous = [Row("the previous traceback", "frames", "other", held_before, is_history=True)] if held_before else []
    return replace(found, rows=(*found.rows, *previous))


@steps_for.register
def _release(action: savings.ReleaseHistory, namespace: dict[str, Any]) -> list[Step]:
    return [Release(action.outputs)]


@steps_for.register
def _forget(action: savings.Forget, namespace: dict[str, Any]) -> list[Step]:
    return [Convert(Place(namespace, action.name), lambda _: None)]


@steps_for.register
def _renumber(action: savings.Renumber, namespace: dict[str, Any]) -> list[Step]:
    places = {}  # by owner and step, since two ways may lead to one attribute
    for path in action.paths:
        place = place_at(path, namespace)
        places[id(place_at(path[:-1], namespace).get() if path[1:] else namespace), place.step] = place
    for owner in (part for path in action.owners for part in _parts(place_at(path, namespace).get(), _DEEPEST)):
        for step in (read.Field(name) for name in action.fields if name in read.fields(owner)):
            places[id(owner), step] = Place(owner, step)
    numbers = ((place, old) for place in places.values() if type(old := place.get()) is int)
    return [Assign(place, action.new[old]) for place, old in numbers if old in action.new]


def _parts(obj: object, depth: int) -> Iterator[object]:
    """A loader repeats its batch size in its sampler, and a Trainer in its arguments."""
    yield obj
    if depth and not read.is_a(obj, torch.nn.Module) and not read.is_a(obj, torch.Tensor):
        items = read.entries(obj) if read.length(obj) < _FEW else ()
        for _, part in (*read.members(obj), *items):
            yield from _parts(part, depth - 1) if type(part) not in read.ATOMS else ()


@dataclass(frozen=True)
class _AddCallback(Step):
    learner: Place
    callback: str
    argument: int

    def check(self) -> None:
        self.learner.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        module, _, name = self.callback.rpartition(".")
        learner, callback = self.learner.get(), getattr(import_module(module), name)(self.argument)
        learner.add_cb(callback)
        journal.on_rollback(lambda: learner.remove_cb(callback))
        return [_RemoveCallback(weakref.ref(callback))]


@dataclass(frozen=True)
class _RemoveCallback(Step):
    callback: "weakref.ref[Any]"

    def apply(self, journal: Journal) -> Iterable[Step]:
        if (callback := self.callback()) and (learner := callback.learn):
            learner.remove_cb(callback)
            journal.on_rollback(lambda: learner.add_cb(callback))
        return ()


@steps_for.register
def _add_callback(action: savings.AddCallback, namespace: dict[str, Any]) -> list[Step]:
    return [_AddCallback(place_at(action.path, namespace), action.callback, action.argument)]
