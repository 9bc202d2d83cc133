"""Have a live model need less memory: turn on a library's setting, or give its weights a smaller dtype."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch

from ...model.actions import CastWeights, Toggle
from .places import Namespace, PlaceStep, place_at
from .transaction import Journal, Step


def toggle(action: Toggle, namespace: Namespace) -> list[Step]:
    return [_CallMethod(place_at(action.path, namespace), action.on, action.off)]


@dataclass(frozen=True)
class _CallMethod(PlaceStep):
    """Make a call such as `enable()` on the object in a place. Undo makes the opposite call."""

    call: str
    opposite: str

    def apply(self, journal: Journal) -> Iterable[Step]:
        scope = {"owner": self.place.get()}
        eval(f"owner.{self.call}", scope)
        journal.on_rollback(lambda: eval(f"owner.{self.opposite}", scope))
        return [replace(self, call=self.opposite, opposite=self.call)]


def cast_weights(action: CastWeights, namespace: Namespace) -> list[Step]:
    return [_CastParameters(place_at(action.path, namespace), torch.float32, getattr(torch, action.dtype))]


@dataclass(frozen=True)
class _CastParameters(PlaceStep):
    """Cast a model's parameters in place, and drop their gradients. Buffers keep their dtype, as they do in a load.

    The device is full, so each old value waits for a rollback on the CPU.
    """

    old: torch.dtype
    new: torch.dtype

    def apply(self, journal: Journal) -> Iterable[Step]:
        for weight in self.place.get().parameters():
            if weight.dtype == self.old:
                self._cast(weight, journal)
        return [replace(self, old=self.new, new=self.old)]

    def _cast(self, weight: torch.Tensor, journal: Journal) -> None:
        device, original = weight.device, weight.data.cpu()
        journal.on_rollback(lambda: setattr(weight, "data", original.to(device)))
        weight.grad, weight.data = None, original.new_empty(0).to(device)
        weight.data = original.to(self.new).to(device)
