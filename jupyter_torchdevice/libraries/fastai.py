"""fastai's default device, and what a failed `Learner.export` takes with it."""

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .. import private
from ..apply.places import Place
from ..apply.transaction import Journal, Step
from ..live import devices, read
from ..live.read import Field

LEARNER = "fastai.learner.Learner"
LOADERS = ("fastai.data.core.DataLoaders", "fastai.data.load.DataLoader")


def is_learner(value: object) -> bool:
    return read.is_from(value, LEARNER)


def follows_default_device(value: object) -> bool:
    return read.is_from(value, LEARNER, *LOADERS)


def is_at_work(frames: Iterable[FrameType], values: Iterable[object]) -> bool:
    if read.library("fastai.torch_core.defaults") is read.UNKNOWN:
        return False
    return any(str(frame.f_globals.get("__name__")).startswith("fastai.") for frame in frames) or any(
        map(follows_default_device, values)
    )


def default_device_setting() -> Place:
    """None for the best device, False for the CPU."""
    return Place(read.library("fastai.torch_core.defaults"), Field("use_cuda"), "default_device")


def uses_the_cpu() -> bool:
    """Whether `default_device(False)` is in force."""
    return read.attribute(read.library("fastai.torch_core.defaults"), "use_cuda") is False


def is_left_behind(value: object) -> bool:
    if not is_learner(value) or not uses_the_cpu():
        return False
    return devices.is_accelerator(devices.device_named(read.attribute(read.attribute(value, "dls"), "device")) or "cpu")


def failing_metric(frames: Iterable[FrameType]) -> object:
    selves = (frame.f_locals.get("self") for frame in frames if frame.f_code.co_name == "accumulate")
    return next((one for one in selves if read.is_from(one, "fastai.learner.AvgMetric")), None)


def transform_tensors(learner: object) -> Iterator[object]:
    """What `dls.to()` moves: the attributes that each batch transform lists as its `parameters`."""
    for _, loader in read.entries(read.attribute(read.attribute(learner, "dls"), "loaders")):
        for _, transform in read.entries(read.attribute(read.attribute(loader, "after_batch"), "fs")):
            yield from (
                read.attribute(transform, name) for _, name in read.entries(read.attribute(transform, "parameters"))
            )


# ---- export() sets the data and the optimizer aside, and does not put them back when saving fails (fastai 2.8.12)


@dataclass
class _Salvage:
    dls: object
    optimizer_state: object
    stand_in: "weakref.ref[Any]"  # the empty DataLoaders that export left in their place


_salvaged: "weakref.WeakKeyDictionary[Any, _Salvage]" = weakref.WeakKeyDictionary()


def salvage(frames: Iterable[FrameType]) -> Any:
    """If these frames are of a failed export, keep what it set aside, and return its Learner."""
    for frame in frames:
        variables = frame.f_locals if frame.f_code.co_name == "export" else {}
        if is_learner(learner := variables.get("self")) and private.EXPORT_DLS in variables:
            dls, state = variables[private.EXPORT_DLS], variables.get(private.EXPORT_OPTIMIZER_STATE)
            if earlier := _salvaged.get(learner):  # a second attempt has only the first one's leavings
                dls = earlier.dls if dls is earlier.stand_in() else dls
                state = earlier.optimizer_state if state is None else state
            _salvaged[learner] = _Salvage(dls, state, weakref.ref(read.attribute(learner, "dls")))
            return learner
    return None


def forget_salvage() -> None:
    _salvaged.clear()


@dataclass(frozen=True)
class Restore(Step):
    """Give each gutted Learner its data and its optimizer back. Undo does not take them away again."""

    def apply(self, journal: Journal) -> Iterable[Step]:
        for learner, kept in list(_salvaged.items()):
            journal.keep_contents(read.fields(learner))
            journal.keep_item(_salvaged, learner)
            if learner.dls is kept.stand_in():
                learner.dls = kept.dls
            if read.attribute(learner, "opt") is None and kept.optimizer_state is not None:
                learner.create_opt()
                learner.opt.load_state_dict(kept.optimizer_state)
            del _salvaged[learner]
        return ()
