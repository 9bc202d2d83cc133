"""The steps that change the kernel as a whole: PyTorch's defaults, and IPython's history."""

import torch

from ...model.actions import ReleaseHistory, SetDefaultDevice, UseDtype
from ..change import steps
from ..change.places import Namespace
from ..change.release import Release
from ..change.transaction import Step


def set_default_device(action: SetDefaultDevice, namespace: Namespace) -> list[Step]:
    return [steps.SetDefaultDevice(action.device)]


def use_dtype(action: UseDtype, namespace: Namespace) -> list[Step]:
    return [steps.SetDefaultDtype(getattr(torch, action.dtype))]


def release_history(action: ReleaseHistory, namespace: Namespace) -> list[Step]:
    return [Release(action.outputs)]
