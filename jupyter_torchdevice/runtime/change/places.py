"""Where a value is kept, so that a step can find it later without holding on to it."""

import gc
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ...model.evidence import Attribute, Local, Path, spelled
from .. import private, suspended
from ..observe import read
from ..observe.read import Field
from .transaction import Journal, Refusal

Namespace = dict[str, Any]


class Place:
    """An attribute of `owner`, if `step` is a Field; or else an item, as a variable is of its namespace.

    A list or a dict takes no weak reference. To avoid keeping one alive, give its own Place as the owner.
    """

    def __init__(self, owner: object, step: str | int | Field, name: str = "") -> None:
        self.step = step
        self.name = name or (step.name if isinstance(step, Field) else str(step))
        self.key: tuple[object, object] = owner.key if type(owner) is Place else id(owner), step
        self._owner = owner.get if type(owner) is Place else _reference_to(owner)
        self._seen = self._identity()
        # A new object may get the old one's id. Not for tensors: `swap_tensors` refuses one with a weak reference.
        self._model = weakref.ref(model) if read.is_a(model := self.get(), torch.nn.Module) else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def get(self) -> Any:
        if (owner := self._owner()) is None:
            return read.UNKNOWN
        return read.attribute(owner, self.step.name) if isinstance(self.step, Field) else read.item(owner, self.step)

    def set(self, value: object, journal: Journal) -> None:
        if (owner := self._owner()) is not None:  # a call's variables are gone by the time of an Undo
            assign(owner, self.step, value, journal)

    def _identity(self) -> tuple[int, int]:
        return id(value := self.get()), id(type(value))

    def check(self) -> None:
        if self._identity() != self._seen or (self._model and self._model() is None):
            change = "is gone" if self.get() is read.UNKNOWN else "has been replaced"
            raise Refusal(f"`{self.name}` {change} since the error. Run the cell again.")


def place_at(path: Path, namespace: Namespace) -> Place:
    root = path[0]
    place = Place(suspended.at(root.level), root.name) if isinstance(root, Local) else Place(namespace, str(root))
    for step in path[1:]:
        place = Place(place, Field(step.name) if isinstance(step, Attribute) else step, spelled(path))
    return place


def values_at(path: Path, function: str, namespace: Namespace) -> list[Any]:
    """What a path leads to in each call of a function on the last traceback; with no function, among the globals."""
    frames = (frame for frame, _ in traceback.walk_tb(getattr(sys, "last_traceback", None)))
    scopes = (frame.f_globals | dict(frame.f_locals) for frame in frames if frame.f_code.co_name == function)
    return [place_at(path, scope).get() for scope in (scopes if function else [namespace])]


class Itself(Place):
    """For an object that is changed in place, and that no variable need hold."""

    def __init__(self, obj: object) -> None:
        super().__init__(obj, 0, read.type_name(obj))

    def get(self) -> Any:
        return read.UNKNOWN if (obj := self._owner()) is None else obj


def _reference_to(owner: object) -> Callable[[], Any]:
    try:
        return weakref.ref(owner)
    except TypeError:
        return lambda: owner


def assign(holder: Any, step: Any, value: object, journal: Journal) -> None:
    """Store `value` where `read` finds it, past any `__setattr__` or `__setitem__`. UNKNOWN deletes."""
    if type(step) is Field and (cell := read.closure(holder).get(step.name)):
        journal.set_attribute(cell, "cell_contents", value)
        return
    if type(step) is Field:
        slot = next((slot for slot in read.slots(type(holder)) if slot.__name__ == step.name), None)
        if slot is not None:
            old = slot.__get__(holder)
            journal.on_rollback(lambda: slot.__set__(holder, old))
            slot.__set__(holder, value)
            return
        tables = [read.fields(holder).get(name) for name in private.MODULE_TABLES if read.is_a(holder, torch.nn.Module)]
        table = next((table for table in tables if table is not None and step.name in table), read.fields(holder))
        step = step.name
    else:
        table = read.backing(holder)
    if type(table) is dict:  # a namespace or an object's fields, where a name may be new or be deleted
        journal.keep_item(table, step)
        if value is read.UNKNOWN:
            table.pop(step, None)
        else:
            table[step] = value
        return
    base = read.base_of(table) if read.backing(table) is table else type(table)
    previous = base.__getitem__(table, step)
    journal.on_rollback(lambda: base.__setitem__(table, step, previous))
    base.__setitem__(table, step, value)


def everything(wanted: Callable[[Any], bool]) -> list[Any]:
    """All live objects that pass a test of their type, wherever they are held: in a closure, say, or a Trainer."""
    verdicts: dict[int, bool] = {}
    found = []
    for obj in gc.get_objects():
        if (verdict := verdicts.get(id(type(obj)))) is None:
            verdict = verdicts[id(type(obj))] = wanted(obj)
        if verdict:
            found.append(obj)
    return found
