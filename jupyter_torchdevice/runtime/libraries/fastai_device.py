"""fastai's default device. Alone, a change to it breaks each Learner that exists, so they follow it."""

import gc
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import torch

from ...model.machine import is_accelerator
from ..change.move import Move
from ..change.places import Itself, Place, everything
from ..change.steps import Assign
from ..change.transaction import Journal, Step, transact_or_refuse
from ..observe import devices, read, tensors
from ..observe.reach import globals_of, reachable
from ..observe.read import Field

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
    learners = filter(tensors.is_learner, followers)
    borrowed = (place for one in learners for place in _borrowed_by(one) if _holds_tensors(place.get()))
    places = (*map(Itself, followers), *dict.fromkeys(borrowed))
    way_back = [*Move(places, "cpu", deep=True).apply(journal), *_departures.way_back]
    journal.set_attribute(_departures, "way_back", way_back)
    if not is_again:
        journal.set_attribute(_departures, "known", weakref.WeakValueDictionary({id(one): one for one in followers}))


def _come_back(device: str, journal: Journal) -> None:
    followers = _followers()
    for step in _departures.way_back:
        step.apply(journal)
    # A deep move of a whole newcomer would also take what belongs on the CPU, such as its data and recorded losses.
    for loaders in followers:
        if not tensors.is_learner(loaders) and id(loaders) not in _departures.known and _device_of(loaders) == "cpu":
            _redirect(loaders, device, journal)
    for learner in filter(tensors.is_learner, followers):
        if is_accelerator(home := _device_of(learner) or _plain_home(learner, device)):
            # Even a model that was on the CPU goes: fastai would move it for the next fit, and leave its state behind.
            parts = (Place(learner, Field("model")), Place(learner, Field("loss_func")))
            if is_new := id(learner) not in _departures.known:
                used = (*_borrowed_by(learner), *_kept_by_helpers(learner))
                Move(tuple(one for one in used if _is_a_setting(one.get())), home, only_from="cpu").apply(journal)
            Move(parts, home, deep=is_new, only_from="cpu").apply(journal)
    journal.set_attribute(_departures, "way_back", [])
    journal.set_attribute(_departures, "known", weakref.WeakValueDictionary())


def _device_of(follower: object) -> str | None:
    """Where its batches go."""
    loaders = read.attribute(follower, "dls") if tensors.is_learner(follower) else follower
    return devices.device_named(read.attribute(loaders, "device"))


def _plain_home(learner: object, default: str) -> str:
    """With PyTorch's own loaders, a fit takes the model to the default device, unless they are said to have none."""
    has_none = read.attribute(read.attribute(learner, "dls"), "device") is None
    weights = tensors.weights(read.attribute(learner, "model"))
    return next((tensors.device_of(one) for _, one in weights), "cpu") if has_none else default


def _redirect(loaders: Any, device: str, journal: Journal) -> None:
    old = loaders.device
    journal.on_rollback(lambda: loaders.to(old))
    loaders.to(torch.device(device))


def _helpers_of(learner: object) -> list[Any]:
    """All that a fit runs on its batches: the model, the loss, the metrics and the callbacks, with what they use."""
    loaders = read.attribute(learner, "dls")
    parts = [one for _, one in read.members(learner) if one is not loaders]
    return list(reachable(parts, through_code=True, barred=_FOLLOWERS))


def _borrowed_by(learner: object) -> Iterator[Place]:
    """The variables outside a Learner that it uses, such as class weights or a teacher."""
    for function in (one for one in _helpers_of(learner) if type(one) is FunctionType and one.__name__ != "__init__"):
        yield from (Place(function.__globals__, name) for name in globals_of(function))
        yield from (Place(function, Field(name)) for name in read.closure(function))


def _kept_by_helpers(learner: object) -> Iterator[Place]:
    """The attributes of the user's own callbacks and metrics."""
    for helper in _helpers_of(learner):
        is_own = read.is_the_users(sys.modules.get(read.package_of(type(helper))))
        if is_own and not read.is_a(helper, torch.nn.Module):
            yield from (Place(helper, step) for step, _ in read.members(helper))


def _is_placed(value: object) -> bool:
    return read.is_a(value, torch.Tensor) or read.is_a(value, torch.nn.Module)


def _is_a_setting(value: object) -> bool:
    """As opposed to a list, in which results are collected for the CPU."""
    return _is_placed(value) or (type(value) is dict and bool(value) and all(map(_is_placed, value.values())))


def _holds_tensors(value: object) -> bool:
    return _is_placed(value) or any(_is_placed(part) for _, part in tensors.contents(value))
