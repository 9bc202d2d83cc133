"""The steps that reverse half an update."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from ...model.actions import TakeBack
from ..apply.places import Namespace, Place, place_at, values_at
from ..apply.steps import Convert
from ..apply.transaction import Journal, Refusal, Step
from ..live import read


def steps(action: TakeBack, namespace: Namespace) -> list[Step]:
    place = _place_of(action, namespace)
    if action.how == "scale":
        return [_Unscale(place.get().data, action.amount)]
    if action.how == "append":
        return [_Unappend(place, len(place.get()))]
    return [Convert(place, lambda now: now - action.amount if action.how == "add" else now / action.amount)]


def _place_of(action: TakeBack, namespace: Namespace) -> Place:
    """A function's own variable goes with the traceback, so what that holds is kept here."""
    name = str(action.path[0])
    root = next(one for one in values_at((name,), action.function, namespace) if one is not read.UNKNOWN)
    return place_at(action.path, namespace if namespace.get(name) is root else {name: root})


@dataclass(frozen=True, eq=False)
class _Unscale(Step):
    data: torch.Tensor
    factor: float

    def apply(self, journal: Journal) -> Iterable[Step]:
        write, old = torch.inference_mode()(self.data.copy_), self.data.clone()  # it may have been made in that mode
        journal.on_rollback(lambda: write(old))
        write(old / self.factor)
        return ()


@dataclass(frozen=True)
class _Unappend(Step):
    place: Place
    size: int  # as the error left it

    def check(self) -> None:
        self.place.check()
        if len(self.place.get()) != self.size:
            raise Refusal(f"`{self.place.name}` has changed since the error. Run the cell again.")

    def apply(self, journal: Journal) -> Iterable[Step]:
        journal.keep_contents(items := self.place.get())
        items.pop()
        return ()
