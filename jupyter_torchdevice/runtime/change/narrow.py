"""Give tensors, weights or an array a narrower dtype, such as float32 for float64."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from ...model.actions import Narrow
from ..observe import read, tensors
from .places import Namespace, Place, PlaceStep, place_at
from .transaction import Journal, Step
from .variables import Assign


def narrow(action: Narrow, namespace: Namespace) -> list[Step]:
    place = place_at(action.path, namespace)
    if read.is_from(array := place.get(), "numpy.ndarray"):
        return [Assign(place, array.astype(action.narrow))]
    return [_NarrowTensors(place, getattr(torch, action.wide), getattr(torch, action.narrow))]


@dataclass(frozen=True)
class _NarrowTensors(PlaceStep):
    """Convert the `wide` tensors in place, since a dataset may hold the same ones."""

    wide: torch.dtype
    narrow: torch.dtype

    def apply(self, journal: Journal) -> Iterable[Step]:
        found = tensors.held_by(self.place.get())
        originals = {index: tensor.data for index, tensor in enumerate(found) if tensor.dtype == self.wide}
        for index, original in originals.items():
            journal.set_attribute(found[index], "data", original.to(self.narrow))
        return [_WidenTensors(self.place, originals)]


@dataclass(frozen=True)
class _WidenTensors(Step):
    """Undo a narrowing. A tensor gets its lost digits back, unless it has been written to since."""

    place: Place
    originals: dict[int, torch.Tensor]

    def apply(self, journal: Journal) -> Iterable[Step]:
        for index, tensor in enumerate(tensors.held_by(self.place.get())):
            if (original := self.originals.get(index)) is not None:
                is_same = original.device == tensor.device and torch.equal(original.to(tensor.dtype), tensor)
                journal.set_attribute(tensor, "data", original if is_same else tensor.data.to(original.dtype))
        return ()
