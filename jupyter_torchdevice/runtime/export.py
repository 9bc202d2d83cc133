"""Keep what a Learner's failed export has set aside, and write down what its card needs to know."""

from types import FrameType

from ..model.evidence import Failure
from ..model.export import FailedExport
from ..model.machine import is_accelerator
from .libraries import fastai
from .observe import read, tensors
from .observe.walk import Walk

_WALK_BUDGET = 50_000


def salvaged(failure: Failure, frames: list[FrameType]) -> Failure:
    if failure.kind != "save" or (learner := fastai.salvage(frames)) is None:
        return failure
    weights = [weight for _, weight in tensors.weights(read.attribute(learner, "model"))]
    movable = set(map(id, [*weights, *fastai.transform_tensors(learner), read.attribute(learner, "loss_grad")]))
    away = (one for one in Walk(_WALK_BUDGET).tensors(learner) if is_accelerator(tensors.device_of(one)))
    can_leave = movable.issuperset(map(id, away)) and len(set(map(tensors.device_of, weights))) == 1
    return FailedExport(**vars(failure), can_leave=can_leave)
