"""Where a value is kept, so that a step can find it later without holding on to it."""

import gc
import sys
import traceback
import weakref
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ...model.evidence import Attribute, Local, Path, spelled
from .. import private, suspended
from ..observe import read
from .transaction import Journal, Refusal, Step

Namespace = dict[str, Any]


class Place:
    """An attribute or an item of `owner`. A variable is an item of its namespace.

    A list or a dict takes no weak reference. To avoid keeping one alive, give its own Place as the owner.
    """

    def __init__(self, owner: object, step: str | int | Attribute, name: str = "") -> None:
        self.step = step
        self.name = name or (step.name if isinstance(step, Attribute) else str(step))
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
        """Return the value that is here now, or UNKNOWN."""
        if (owner := self._owner()) is None:
            return read.UNKNOWN
        step = self.step
        return read.attribute(owner, step.name) if isinstance(step, Attribute) else read.item(owner, step)

    def set(self, value: object, journal: Journal) -> None:
        if (owner := self._owner()) is not None:  # a call's variables are gone by the time of an Undo
            assign(owner, self.step, value, journal)

    def check(self) -> None:
        """Raise `Refusal` if this is no longer the value that was here when the Place was made."""
        if self._identity() != self._seen or (self._model and self._model() is None):
            change = "is gone" if self.get() is read.UNKNOWN else "has been replaced"
            raise Refusal(f"`{self.name}` {change} since the error. Run the cell again.")

    def _identity(self) -> tuple[int, int]:
        return id(value := self.get()), id(type(value))


class ObjectItself(Place):
    """The place of an object that is changed in place, and that no variable need hold."""

    def __init__(self, obj: object) -> None:
        super().__init__(obj, 0, read.type_name(obj))

    def get(self) -> Any:
        return read.UNKNOWN if (obj := self._owner()) is None else obj


@dataclass(frozen=True)
class PlaceStep(Step):
    """A step that changes the value in one place, and is refused if that value has been replaced."""

    place: Place

    def check(self) -> None:
        self.place.check()


def place_at(path: Path, namespace: Namespace) -> Place:
    """Return the place that a path leads to, from a global or from a variable of a suspended call."""
    root = path[0]
    place = Place(suspended.at(root.level), root.name) if isinstance(root, Local) else Place(namespace, str(root))
    for step in path[1:]:
        place = Place(place, step, spelled(path))
    return place


def values_at(path: Path, function: str, namespace: Namespace) -> list[Any]:
    """Return what a path leads to in each call of `function` on the last traceback, or with none, in the globals."""
    frames = (frame for frame, _ in traceback.walk_tb(getattr(sys, "last_traceback", None)))
    scopes = (frame.f_globals | dict(frame.f_locals) for frame in frames if frame.f_code.co_name == function)
    return [place_at(path, scope).get() for scope in (scopes if function else [namespace])]


def _reference_to(owner: object) -> Callable[[], Any]:
    try:
        return weakref.ref(owner)
    except TypeError:
        return lambda: owner


def assign(holder: Any, step: Any, value: object, journal: Journal) -> None:
    """Store `value` where `read` finds it, past any `__setattr__` or `__setitem__`. UNKNOWN deletes."""
    if type(step) is not Attribute:
        _assign_item(read.backing(holder), step, value, journal)
    elif cell := read.closure(holder).get(step.name):
        journal.set_attribute(cell, "cell_contents", value)
    elif slot := next((slot for slot in read.slots(type(holder)) if slot.__name__ == step.name), None):
        old = slot.__get__(holder)
        journal.on_rollback(lambda: slot.__set__(holder, old))
        slot.__set__(holder, value)
    else:
        fields = read.fields(holder)
        tables = [fields.get(name) for name in private.MODULE_TABLES if read.is_a(holder, torch.nn.Module)]
        table = next((table for table in tables if table is not None and step.name in table), fields)
        _assign_item(table, step.name, value, journal)


def _assign_item(table: Any, key: object, value: object, journal: Journal) -> None:
    if type(table) is dict:  # a namespace or an object's fields, where a name may be new or be deleted
        journal.keep_item(table, key)
        if value is read.UNKNOWN:
            table.pop(key, None)
        else:
            table[key] = value
        return
    base = read.base_of(table) if read.backing(table) is table else type(table)
    previous = base.__getitem__(table, key)
    journal.on_rollback(lambda: base.__setitem__(table, key, previous))
    base.__setitem__(table, key, value)


def keep_fields(module: torch.nn.Module, journal: Journal) -> None:
    """Have a rollback restore a module's attributes, and the contents of its tables and lists."""
    fields = read.fields(module)
    for table in (fields, *(value for value in fields.values() if type(value) in (dict, OrderedDict, list, set))):
        journal.keep_contents(table)


def live_objects(has_wanted_type: Callable[[Any], bool]) -> list[Any]:
    """Return all objects of the wanted types, wherever they are held: in a closure, say, or a Trainer.

    One object of each type is tested. This goes through the whole heap, so never call it in a loop.
    """
    verdicts: dict[int, bool] = {}  # by the id of the type, since a metaclass may define `__hash__`
    found = []
    for obj in gc.get_objects():
        if (verdict := verdicts.get(id(type(obj)))) is None:
            verdict = verdicts[id(type(obj))] = has_wanted_type(obj)
        if verdict:
            found.append(obj)
    return found
