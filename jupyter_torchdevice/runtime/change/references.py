"""The objects under some places, with every reference among them, so that some can be swapped for copies."""

import copy
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...model.evidence import Attribute
from .. import private
from ..observe import devices, read, tensors
from ..observe.walk import Category, Walk
from .places import Place, assign
from .transaction import Journal

# Undo holds no object, and knows each by two routes: the path from its place, which survives the object's being made
# anew, and the step from its holder, which survives a change in the shortest path. `Routes` gives each route a number.
Route = int
Routes = dict[tuple[Route, object], Route]


@dataclass(eq=False)
class StoredDevice:
    """A device that an object keeps, such as `self.device`. Equal ones are often one object, so each gets a box."""

    value: str | torch.device


class References:
    """Every object that some places lead to, with its routes and its holders.

    With `deep`, that includes a module's plain attributes, and the devices that objects store.
    """

    def __init__(self, places: Sequence[Place], deep: bool, routes: Routes) -> None:
        self.places = places
        self.found: dict[int, tuple[Any, list[Route]]] = {}
        self._holders: defaultdict[int, list[tuple[Any, Any]]] = defaultdict(list)
        walk = Walk(sys.maxsize)
        pending: deque[tuple[Any, Route, int, Any]] = deque((place.get(), 0, 0, place.key) for place in places)
        while pending:
            obj, parent, holder, step = pending.popleft()
            route, from_holder = (routes.setdefault((start, step), len(routes) + 1) for start in (parent, -holder))
            is_new = id(obj) not in self.found
            self.found.setdefault(id(obj), (obj, []))[1].extend((route, from_holder))
            for step, child in _children(obj, walk, deep) if is_new else ():
                self._holders[id(child)].append((obj, step))
                is_plain = type(step) in read.ATOMS or type(step) is Attribute
                pending.append((child, route, id(obj), step if is_plain else id(step)))

    @property
    def objects(self) -> Iterator[Any]:
        return (obj for obj, _ in self.found.values())

    def of_type(self, kind: type) -> list[Any]:
        return [obj for obj in self.objects if read.is_a(obj, kind)]

    def fresh_containers(self) -> dict[int, Any]:
        """Return a copy of each list or dict that is directly in a place, by the id of the original."""
        return {id(value): copy.copy(value) for place in self.places if type(value := place.get()) in (list, dict)}

    def rewire(self, new: dict[int, Any], journal: Journal) -> None:
        """Point every reference at the `new` objects. A tuple cannot be changed, so it is replaced in its turn."""
        pending = deque(new)
        while pending:
            key = pending.popleft()
            for holder, step in self._holders[key]:
                current = new.get(id(holder), holder)
                if read.is_a(holder, tuple) and type(step) is int:
                    new[id(holder)] = _with_item(current, step, new[key])
                    pending.append(id(holder))
                else:
                    assign(current, step, new[key], journal)
        for place in self.places:
            if id(value := place.get()) in new:
                place.set(new[id(value)], journal)


def _with_item(old: tuple[Any, ...], index: int, item: object) -> tuple[Any, ...]:
    parts = [item if position == index else part for position, part in read.entries(old)]
    is_struct = hasattr(type(old), "n_sequence_fields")  # such as the result of torch.max
    return type(old)(parts) if is_struct else tuple.__new__(type(old), parts)


def _children(obj: Any, walk: Walk, deep: bool) -> Iterator[tuple[Any, Any]]:
    """Yield each step that a move follows out of an object, with where it leads."""
    if walk.category(obj) in (Category.CLOSED, Category.TENSOR) or tensors.is_optimizer(obj):
        return
    if read.is_a(obj, torch.nn.Module) and not deep:
        for name in private.MODULE_TABLES:
            yield from ((Attribute(key), value) for key, value in read.table(obj, name).items() if value is not None)
        return
    # A set's members cannot be replaced by position.
    yield from ((step, child) for step, child in walk.children(obj) if step is not ...)
    if deep and read.length(obj) < 1000:
        for step, value in (*read.members(obj), *(read.entries(obj) if read.is_a(obj, dict) else ())):
            label = step.name if type(step) is Attribute else step
            if type(label) is str and devices.device_variable(label, value):
                yield step, StoredDevice(value)
