"""Change PyTorch's default device or dtype, to match an edit to the user's own call that sets it."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from ...model.actions import SetDefaultDevice, UseDtype
from .. import private
from .places import Namespace
from .transaction import Journal, Step


def set_default_device(action: SetDefaultDevice, namespace: Namespace) -> list[Step]:
    return [_SwitchDevice(action.device)]


@dataclass(frozen=True)
class _SwitchDevice(Step):
    """Call `torch.set_default_device`."""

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
        return [_SwitchDevice(old)]


def _set_default_type(name: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it is deprecated
        torch.set_default_tensor_type(name)


def use_dtype(action: UseDtype, namespace: Namespace) -> list[Step]:
    return [_SwitchDtype(getattr(torch, action.dtype))]


@dataclass(frozen=True)
class _SwitchDtype(Step):
    """Call `torch.set_default_dtype`."""

    dtype: torch.dtype

    def apply(self, journal: Journal) -> Iterable[Step]:
        old = torch.get_default_dtype()
        journal.on_rollback(lambda: torch.set_default_dtype(old))
        torch.set_default_dtype(self.dtype)
        return [_SwitchDtype(old)]
