"""The steps that change fastai's Learners."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ...model.actions import AccumulateMetric, AddCallback, RestoreLearners, SwitchFrameworkToCpu
from .. import private
from ..change.places import Namespace, Place, place_at
from ..change.steps import Assign, Convert
from ..change.transaction import Journal, Step
from ..libraries import fastai
from ..observe import read


def switch_to_cpu(action: SwitchFrameworkToCpu, namespace: Namespace) -> list[Step]:
    return [Assign(fastai.default_device_setting(), False)]


def add_callback(action: AddCallback, namespace: Namespace) -> list[Step]:
    return [_AddCallback(place_at(action.path, namespace), action.callback, action.argument)]


def accumulate_metric(action: AccumulateMetric, namespace: Namespace) -> list[Step]:
    metrics = read.attribute(place_at(action.path, namespace).get(), private.FASTAI_METRICS)
    plain = ((at, one) for at, one in read.entries(metrics) if read.type_name(one) == "AvgMetric")
    named = (at for at, one in plain if getattr(read.attribute(one, "func"), "__name__", "") == action.function)
    return [Convert(Place(metrics, at, "the metric"), fastai.accumulating) for at in named]


def restore(action: RestoreLearners, namespace: Namespace) -> list[Step]:
    return [fastai.Restore()]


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
