"""The steps that write files of weights."""

import weakref
from pathlib import Path

import torch

from ...model.actions import KeepVacant, WriteWeights
from ..change.files import SaveWeights, Vacant
from ..change.places import Namespace, values_at
from ..change.transaction import Step
from ..observe import read


def write_weights(action: WriteWeights, namespace: Namespace) -> list[Step]:
    """A model that only a function has a name for lives as long as the last traceback does."""
    found = values_at(action.path, action.function, namespace)
    model = next((one for one in found if read.is_a(one, torch.nn.Module)), None)
    return [SaveWeights(Path.cwd() / action.file, (lambda: None) if model is None else weakref.ref(model))]


def keep_vacant(action: KeepVacant, namespace: Namespace) -> list[Step]:
    return [Vacant(Path.cwd() / action.file)]
