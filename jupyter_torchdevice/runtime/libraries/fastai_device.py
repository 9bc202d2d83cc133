"""fastai's default device. Alone, a change to it breaks each Learner that exists, so they follow it."""

import gc
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import torch

from ...model.machine import is_accelerator
from ..apply.move import Move
from ..apply.places import Itself, Place, everything
from ..apply.steps import Assign
from ..apply.transaction import Journal, Step, transact_or_refuse
from ..live import devices, read, tensors
from ..live.reach import globals_of, reachable
from ..live.read import Field

_FOLLOWERS = ("fastai.learner.Learner", "fastai.data.core.DataLoaders", "fastai.data.load.DataLoader")


@dataclass
class _Departures:
    """What was there when fastai went to the CPU, and the steps that bring back just what was taken."""

    known: "weakref.WeakValueDictionary[int, Any]" = field(default_factory=weakref.WeakValueDictionary)
    way_back: list[Step] = field(default_factory=list)


_departures = _Departures()


class DefaultDevice(Place):
    """None for the best device, False for the CPU. Setting it takes every Learner along, wherever that is kept."""

    def __init__(self) -> None:
        super().__init__(read.library("fastai.torch_core.defaults"), Field("use_cuda"), "default_device")

    def set(self, value: object, journal: Journal) -> None:
        was_on_cpu = self.get() is False
        super().set(value, journal)
        if value is False:
            _leave_for_cpu(was_on_cpu, journal)
        elif was_on_cpu:
            _come_back(devices.best(), journal)


def switch_default_device(cpu: bool) -> None:
    """The map's switch."""
    transact_or_refuse([Assign(DefaultDevice(), False if cpu else None)])


def _followers() -> list[Any]:
    gc.collect()  # a deleted Learner is part of a cycle, and should not take up room on the device
    return everything(lambda obj: read.is_from(obj, *_FOLLOWERS))


def _leave_for_cpu(is_again: bool, journal: Journal) -> None:
    followers = _followers()
    borrowed = (place for one in filter(tensors.is_learner, followers) for place in _borrowed_by(one))
    places = (*map(Itself, followers), *dict.fromkeys(borrowed))
    way_back = [*Move(places, "cpu", deep=True).apply(journal), *_departures.way_back]
    journal.set_attribute(_departures, "way_back", way_back)
    if not is_again:
        journal.set_attribute(_departures, "known", weakref.WeakValueDictionary({id(one): one for one in followers}))


def _come_back(device: str, journal: Journal) -> None:
    followers = [one for one in _followers() if _device_of(one)]
    for step in _departures.way_back:
        step.apply(journal)
    # A deep move of a whole newcomer would also take what belongs on the CPU, such as its data and recorded losses.
    for loaders in followers:
        if not tensors.is_learner(loaders) and id(loaders) not in _departures.known and _device_of(loaders) == "cpu":
            _redirect(loaders, device, journal)
    for learner in filter(tensors.is_learner, followers):
        if (home := _device_of(learner)) and is_accelerator(home):
            # Even a model that was on the CPU goes: fastai would move it for the next fit, and leave its state behind.
            parts = (Place(learner, Field("model")), Place(learner, Field("loss_func")))
            if is_new := id(learner) not in _departures.known:
                Move(tuple(_borrowed_by(learner)), home, only_from="cpu").apply(journal)
            Move(parts, home, deep=is_new, only_from="cpu").apply(journal)
    journal.set_attribute(_departures, "way_back", [])
    journal.set_attribute(_departures, "known", weakref.WeakValueDictionary())


def _device_of(follower: object) -> str | None:
    """Where its batches go."""
    loaders = read.attribute(follower, "dls") if tensors.is_learner(follower) else follower
    return devices.device_named(read.attribute(loaders, "device"))


def _redirect(loaders: Any, device: str, journal: Journal) -> None:
    old = loaders.device
    journal.on_rollback(lambda: loaders.to(old))
    loaders.to(torch.device(device))


def _borrowed_by(learner: object) -> Iterator[Place]:
    """The variables outside a Learner that its model and its loss use, such as class weights."""
    parts = [read.attribute(learner, name) for name in ("model", "loss_func")]
    functions = (one for one in reachable(parts, through_code=True) if type(one) is FunctionType)
    for function in (one for one in functions if one.__name__ != "__init__"):
        places = [Place(function.__globals__, name) for name in globals_of(function)]
        places += [Place(function, Field(name)) for name in read.closure(function)]
        values = ((place, place.get()) for place in places)
        yield from (place for place, one in values if read.is_a(one, torch.Tensor) or read.is_a(one, torch.nn.Module))
