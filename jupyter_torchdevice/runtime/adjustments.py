"""The steps for the actions in `model.adjustments`."""

import sys
import traceback
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..model import adjustments
from ..model.evidence import Attribute
from . import private
from .actions import place_at, steps_for
from .apply.files import SaveWeights, Vacant
from .apply.places import Place
from .apply.steps import Assign, Convert, SetDefaultDtype
from .apply.transaction import Journal, Step
from .libraries import fastai
from .live import read, tensors

Namespace = dict[str, Any]


def _tensors_at(place: Place) -> list[torch.Tensor]:
    if read.is_a(value := place.get(), torch.nn.Module):
        weights = [weight for _, weight in tensors.weights(value)]
        return weights + [gradient for gradient in map(tensors.gradient_of, weights) if gradient is not None]
    return [part for _, part in tensors.contents(value) if read.is_a(part, torch.Tensor)]


@dataclass(frozen=True)
class _Retype(Step):
    """In place, since a data set may hold the same tensors."""

    place: Place
    wide: torch.dtype
    narrow: torch.dtype

    def check(self) -> None:
        self.place.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        old = {at: one.data for at, one in enumerate(_tensors_at(self.place)) if one.dtype == self.wide}
        for at, tensor in enumerate(_tensors_at(self.place)):
            if at in old:
                journal.set_attribute(tensor, "data", old[at].to(self.narrow))
        return [_Widen(self.place, old)]


@dataclass(frozen=True)
class _Widen(Step):
    """A tensor gets its lost digits back, unless it has been written to since."""

    place: Place
    old: dict[int, torch.Tensor]

    def apply(self, journal: Journal) -> Iterable[Step]:
        for at, tensor in enumerate(_tensors_at(self.place)):
            if (old := self.old.get(at)) is not None:
                is_same = old.device == tensor.device and torch.equal(old.to(tensor.dtype), tensor)
                journal.set_attribute(tensor, "data", old if is_same else tensor.data.to(old.dtype))
        return ()


@steps_for.register
def _narrow(action: adjustments.Narrow, namespace: Namespace) -> list[Step]:
    place = place_at(action.path, namespace)
    if read.is_from(array := place.get(), "numpy.ndarray"):
        return [Assign(place, array.astype(action.narrow))]
    return [_Retype(place, getattr(torch, action.wide), getattr(torch, action.narrow))]


@steps_for.register
def _use_dtype(action: adjustments.UseDtype, namespace: Namespace) -> list[Step]:
    return [SetDefaultDtype(getattr(torch, action.dtype))]


@dataclass(frozen=True)
class _Detach(Step):
    """In place, since a list of parameters may hold the same tensors. Undo leaves them leaves."""

    place: Place
    takes_gradient: bool
    owner: Place | None  # whose attribute it is; a module registers the Parameter that the edited line gives it
    is_final = True

    def check(self) -> None:
        self.place.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        for copy in _tensors_at(self.place):
            sources = copy.grad_fn.next_functions if copy.grad_fn else ()
            original = getattr(sources[0][0], "variable", None) if len(sources) == 1 else None
            if original is not None and original.device != copy.device:
                copy.detach_().requires_grad_()
                if self.takes_gradient and original.grad is not None:
                    copy.grad = original.grad.to(copy.device, copy.dtype)
                module, step = self.owner and self.owner.get(), self.place.step
                is_weight = read.is_a(original, torch.nn.Parameter) and read.is_a(module, torch.nn.Module)
                if is_weight and isinstance(step, read.Field) and self.place.get() is copy:
                    copy.__class__ = torch.nn.Parameter
                    setattr(module, step.name, copy)
        return ()


@steps_for.register
def _make_leaf(action: adjustments.MakeLeaf, namespace: Namespace) -> list[Step]:
    *way, last = action.path
    owner = place_at(tuple(way), namespace) if way and isinstance(last, Attribute) else None
    return [_Detach(place_at(action.path, namespace), action.takes_gradient, owner)]


def _loaders_at(value: object) -> Iterator[object]:
    for part in (value, *(item for _, item in tensors.contents(value))):
        yield from filter(tensors.is_loader, (part, *fastai.loaders_of(part)))


@steps_for.register
def _set_options(action: adjustments.SetLoaderOptions, namespace: Namespace) -> list[Step]:
    place = place_at(action.path, namespace)
    holders = list(map(fastai.worker_settings, _loaders_at(place.get())))
    steps: list[Step] = []
    for name, value in action.options:
        steps += [Assign(Place(one, read.Field(name)), value) for one in holders if name in read.fields(one)]
        if type(options := place.get()) is dict and name in options:
            steps.append(Assign(Place(place, name), value))
    return steps


@steps_for.register
def _give_generator(action: adjustments.GiveGenerator, namespace: Namespace) -> list[Step]:
    loaders = _loaders_at(place_at(action.path, namespace).get())
    holders = (one for loader in loaders for one in (loader, read.attribute(loader, "sampler")))
    return [Convert(Place(one, read.Field("generator")), lambda _: torch.Generator(action.device)) for one in holders]


@steps_for.register
def _accumulate(action: adjustments.AccumulateMetric, namespace: Namespace) -> list[Step]:
    metrics = read.attribute(place_at(action.path, namespace).get(), private.FASTAI_METRICS)
    plain = ((at, one) for at, one in read.entries(metrics) if read.type_name(one) == "AvgMetric")
    named = (at for at, one in plain if getattr(read.attribute(one, "func"), "__name__", "") == action.function)
    return [Convert(Place(metrics, at, "the metric"), fastai.accumulating) for at in named]


@steps_for.register
def _write_weights(action: adjustments.WriteWeights, namespace: Namespace) -> list[Step]:
    """A model that only a function has a name for lives as long as the last traceback does."""
    frames = (frame for frame, _ in traceback.walk_tb(getattr(sys, "last_traceback", None)))
    scopes = (dict(frame.f_locals) for frame in frames if frame.f_code.co_name == action.function)
    found = (place_at(action.path, scope).get() for scope in (scopes if action.function else [namespace]))
    model = next((one for one in found if read.is_a(one, torch.nn.Module)), None)
    return [SaveWeights(Path.cwd() / action.file, (lambda: None) if model is None else weakref.ref(model))]


@steps_for.register
def _keep_vacant(action: adjustments.KeepVacant, namespace: Namespace) -> list[Step]:
    return [Vacant(Path.cwd() / action.file)]


@steps_for.register
def _restore(action: adjustments.RestoreLearners, namespace: Namespace) -> list[Step]:
    return [fastai.Restore()]
