"""The steps for a change of the whole program's device."""

import pkgutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ..model.choices import MakeAgain, SetDefaultDevice, SetValue, SwitchFrameworkToCpu
from .actions import place_at, steps_for
from .apply import steps
from .apply.places import Place
from .apply.transaction import Journal, Step
from .libraries import fastai
from .live import read

_MAKERS: dict[str, Callable[[str], object]] = {"device": torch.device, "library": pkgutil.resolve_name}


@steps_for.register
def _set_value(action: SetValue, namespace: dict[str, Any]) -> list[Step]:
    made = _MAKERS.get(action.sort)
    value = made(str(action.value)) if made else action.value
    tables = _globals_of(action.file) if action.file else [namespace]
    return [steps.Assign(place_at(action.path, table), value) for table in tables]


def _globals_of(file: str) -> list[dict[str, Any]]:
    tables, path = map(read.fields, list(sys.modules.values())), Path(file).resolve()
    named = (one for one in tables if type(one.get("__file__")) is str and one["__file__"].endswith(path.name))
    return [one for one in named if Path(one["__file__"]).resolve() == path]


@steps_for.register
def _set_default_device(action: SetDefaultDevice, namespace: dict[str, Any]) -> list[Step]:
    return [steps.SetDefaultDevice(action.device)]


@steps_for.register
def _switch_framework(action: SwitchFrameworkToCpu, namespace: dict[str, Any]) -> list[Step]:
    return [steps.Assign(fastai.default_device_setting(), False)]


@dataclass(frozen=True)
class _Evaluate(Step):
    place: Place
    expression: str
    namespace: dict[str, Any] = field(repr=False)

    def check(self) -> None:
        self.place.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        return steps.Assign(self.place, eval(self.expression, self.namespace)).apply(journal)


@steps_for.register
def _make_again(action: MakeAgain, namespace: dict[str, Any]) -> list[Step]:
    return [_Evaluate(Place(namespace, action.name), action.expression, namespace)]
