"""Change what autograd holds: make tensors leaves, drop their graphs, or clear their gradients. Undo reverses none."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from ...model.actions import ClearGradients, DropGraphs, MakeLeaf
from ...model.evidence import Attribute
from ..observe import read, tensors
from .places import Namespace, ObjectItself, Place, PlaceStep, place_at
from .transaction import Journal, Step
from .variables import Convert


def make_leaf(action: MakeLeaf, namespace: Namespace) -> list[Step]:
    owner = place_at(action.path[:-1], namespace) if isinstance(action.path[-1], Attribute) else None
    return [_DetachCopies(place_at(action.path, namespace), action.takes_gradient, owner)]


@dataclass(frozen=True)
class _DetachCopies(PlaceStep):
    """Make leaves of the moved copies of trainable tensors, in place, since a list of parameters may hold them too."""

    takes_gradient: bool
    owner: Place | None  # whose attribute it is; a module registers the Parameter that the edited line gives it
    is_final = True

    def apply(self, journal: Journal) -> Iterable[Step]:
        for copy in tensors.held_by(self.place.get()):
            sources = copy.grad_fn.next_functions if copy.grad_fn else ()
            original = getattr(sources[0][0], "variable", None) if len(sources) == 1 else None
            if original is not None and original.device != copy.device:
                copy.detach_().requires_grad_()
                if self.takes_gradient and original.grad is not None:
                    copy.grad = original.grad.to(copy.device, copy.dtype)
                module = self.owner and self.owner.get()
                is_weight = read.is_a(original, torch.nn.Parameter) and read.is_a(module, torch.nn.Module)
                if is_weight and isinstance(step := self.place.step, Attribute) and self.place.get() is copy:
                    copy.__class__ = torch.nn.Parameter
                    setattr(module, step.name, copy)
        return ()


def drop_graphs(action: DropGraphs, namespace: Namespace) -> list[Step]:
    return [Convert(place_at(action.path, namespace), partial(_detached, as_numbers=action.as_numbers))]


def _detached(value: Any, as_numbers: bool) -> Any:
    """Return a tensor without its graph, or a copy of a container in which no tensor has one."""
    if type(value) in (dict, defaultdict, OrderedDict):
        copy = value.copy()
        copy.update((key, _detached(part, as_numbers)) for key, part in value.items())
        return copy
    if type(value) in (list, tuple, deque):
        parts = (_detached(part, as_numbers) for part in value)
        return deque(parts, value.maxlen) if type(value) is deque else type(value)(parts)
    if not read.is_a(value, torch.Tensor):
        return value
    return value.item() if as_numbers and value.numel() == 1 else value.detach()


def clear_gradients(action: ClearGradients, namespace: Namespace) -> list[Step]:
    return [_ZeroGrad(ObjectItself(place_at(action.path, namespace).get()))]


@dataclass(frozen=True)
class _ZeroGrad(Step):
    """Call `zero_grad` on a model or an optimizer, if it still exists, once every other step has succeeded."""

    owner: Place

    def apply(self, journal: Journal) -> Iterable[Step]:
        if (owner := self.owner.get()) is not read.UNKNOWN:
            journal.on_commit(owner.zero_grad)
        return ()
