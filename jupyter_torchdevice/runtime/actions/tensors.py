"""The steps that change tensors and modules."""

import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from ...model.actions import ClearGradients, DropGraphs, MakeLeaf, MoveTo, Narrow, RegisterAttribute
from ...model.evidence import Attribute, spelled
from ..change.move import Move
from ..change.places import Itself, Namespace, Place, place_at
from ..change.register import Register
from ..change.steps import Assign, Convert
from ..change.transaction import Journal, Step
from ..observe import read, tensors


def move(action: MoveTo, namespace: Namespace) -> list[Step]:
    places = (place_at(path, namespace) for path in action.paths)
    found = tuple(place for place in places if place.get() is not read.UNKNOWN)
    return [Move(found, action.device, action.deep, action.only_from)] if found else []


def register(action: RegisterAttribute, namespace: Namespace) -> list[Step]:
    owner = place_at(action.path, namespace).get()
    example = Place(owner, read.Field(action.name), spelled((*action.path, Attribute(action.name))))
    return [Register(weakref.ref(type(owner)), action.name, example, action.device, action.beside)]


def narrow(action: Narrow, namespace: Namespace) -> list[Step]:
    place = place_at(action.path, namespace)
    if read.is_from(array := place.get(), "numpy.ndarray"):
        return [Assign(place, array.astype(action.narrow))]
    return [_Retype(place, getattr(torch, action.wide), getattr(torch, action.narrow))]


def make_leaf(action: MakeLeaf, namespace: Namespace) -> list[Step]:
    *way, last = action.path
    owner = place_at(tuple(way), namespace) if way and isinstance(last, Attribute) else None
    return [_Detach(place_at(action.path, namespace), action.takes_gradient, owner)]


def drop_graphs(action: DropGraphs, namespace: Namespace) -> list[Step]:
    def dropped(value: Any) -> Any:
        if type(value) in (dict, defaultdict, OrderedDict):
            twin = value.copy()
            twin.update((key, dropped(part)) for key, part in value.items())
            return twin
        if type(value) is deque:
            return deque(map(dropped, value), value.maxlen)
        if type(value) in (list, tuple):
            return type(value)(map(dropped, value))
        if not read.is_a(value, torch.Tensor):
            return value
        return value.item() if action.as_numbers and value.numel() == 1 else value.detach()

    return [Convert(place_at(action.path, namespace), dropped)]


def clear_gradients(action: ClearGradients, namespace: Namespace) -> list[Step]:
    return [_ClearGradients(Itself(place_at(action.path, namespace).get()))]


@dataclass(frozen=True)
class _ClearGradients(Step):
    owner: Place

    def apply(self, journal: Journal) -> Iterable[Step]:
        if (owner := self.owner.get()) is not read.UNKNOWN:
            journal.on_commit(owner.zero_grad)
        return ()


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
