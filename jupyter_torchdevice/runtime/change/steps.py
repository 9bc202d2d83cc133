"""Give a variable, an attribute or one of PyTorch's defaults a new value."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch

from .. import private
from .places import Place
from .transaction import Journal, Step


@dataclass(frozen=True)
class Assign(Step):
    """Give a variable or an attribute a plain value, such as a device or a batch size."""

    place: Place
    value: object

    def check(self) -> None:
        self.place.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        old = self.place.get()
        self.place.set(self.value, journal)
        return [_Restore(self.place, old)]


class _Restore(Assign):
    def check(self) -> None:
        """The place has changed since the diagnosis: that was the fix."""


@dataclass(frozen=True)
class Convert(Step):
    """Replace a value with something made from it, in a way that Undo leaves alone."""

    place: Place
    conversion: Callable[[Any], object]

    def check(self) -> None:
        self.place.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        self.place.set(self.conversion(self.place.get()), journal)
        return ()


@dataclass(frozen=True)
class SetDefaultDevice(Step):
    """For an edit to the user's own call of `torch.set_default_device`."""

    device: str

    def apply(self, journal: Journal) -> Iterable[Step]:
        old = private.default_device()
        if private.default_types_device() == "cuda":  # it would overrule the new default; Undo need not bring it back
            journal.on_rollback(lambda: _set_default_type("torch.cuda.FloatTensor"))
            _set_default_type("torch.FloatTensor")
        if not hasattr(torch, "set_default_device"):  # before PyTorch 2.0, the type was all that there was
            return ()
        journal.on_rollback(lambda: torch.set_default_device(old))
        torch.set_default_device(self.device)
        return [SetDefaultDevice(old)]


def _set_default_type(name: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it is deprecated
        torch.set_default_tensor_type(name)


@dataclass(frozen=True)
class SetDefaultDtype(Step):
    """For an edit to the user's own call of `torch.set_default_dtype`."""

    dtype: torch.dtype

    def apply(self, journal: Journal) -> Iterable[Step]:
        old = torch.get_default_dtype()
        journal.on_rollback(lambda: torch.set_default_dtype(old))
        torch.set_default_dtype(self.dtype)
        return [SetDefaultDtype(old)]
