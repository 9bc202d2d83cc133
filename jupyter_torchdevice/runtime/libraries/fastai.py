"""fastai's default device, and what a failed `Learner.export` takes with it."""

import weakref
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from .. import private
from ..change.places import Place
from ..change.transaction import Journal, Step
from ..observe import read, tensors
from ..observe.tensors import is_learner
from .fastai_device import DefaultDevice


def loaders_of(value: object) -> list[object]:
    """The training and validation loaders of a `DataLoaders`."""
    return [one for _, one in read.entries(read.attribute(value, "loaders"))] if tensors.is_loader_group(value) else []


def worker_settings(loader: object) -> object:
    """What holds a loader's `num_workers`: for fastai's, a stand-in that it shows to PyTorch."""
    return read.fields(loader).get(private.FASTAI_WORKERS, loader)


def default_device_setting() -> Place:
    """None for the best device, False for the CPU. Every Learner follows an assignment to it."""
    return DefaultDevice()


def uses_the_cpu() -> bool:
    """Whether `default_device(False)` is in force."""
    return read.attribute(read.library("fastai.torch_core.defaults"), "use_cuda") is False


def accumulating(metric: Any) -> object:
    """The same metric, given CPU copies of all the predictions and targets at once."""
    from fastai.metrics import AccumMetric

    return AccumMetric(metric.func, flatten=False)


def transform_tensors(learner: object) -> Iterator[object]:
    """What `dls.to()` moves: the attributes that each batch transform lists as its `parameters`."""
    for loader in loaders_of(read.attribute(learner, "dls")):
        for _, transform in read.entries(read.attribute(read.attribute(loader, "after_batch"), "fs")):
            for _, name in read.entries(read.attribute(transform, "parameters")):
                yield read.attribute(transform, name)


# ---- export() sets the data and the optimizer aside, and does not put them back when saving fails (fastai 2.8.12)


@dataclass
class _Salvage:
    dls: object
    optimizer_state: object
    stand_in: "weakref.ref[Any]"  # the empty DataLoaders that export left in their place


_salvaged: "weakref.WeakKeyDictionary[Any, _Salvage]" = weakref.WeakKeyDictionary()
_stubs: dict[Path, tuple[int, int]] = {}  # the files that were cut short, each with its size and time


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
            _note_stub(read.attribute(learner, "path"), variables.get("fname"))
            return learner
    return None


def _note_stub(folder: object, name: object) -> None:
    """torch.save closes its archive even when pickling fails, so the file is a zip that lacks the pickle."""
    if isinstance(folder, Path) and isinstance(name, str | Path):
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path := (folder / name).resolve()) as archive:
            if not any(entry.endswith("/data.pkl") for entry in archive.namelist()):
                _stubs[path] = _stamp(path)


def _stamp(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_size, status.st_mtime_ns


def _remove_stubs() -> None:
    """A file that has been written again since is no stub."""
    while _stubs:
        path, stamp = _stubs.popitem()
        with suppress(OSError):
            if _stamp(path) == stamp:
                path.unlink()


def forget_salvage() -> None:
    _salvaged.clear()
    _stubs.clear()


@dataclass(frozen=True)
class Restore(Step):
    """Give each gutted Learner its data and its optimizer back, and delete the file that was cut short.

    Undo does not take that back.
    """

    def apply(self, journal: Journal) -> Iterable[Step]:
        journal.on_commit(_remove_stubs)
        for learner, kept in list(_salvaged.items()):
            journal.keep_contents(read.fields(learner))
            journal.keep_item(_salvaged, learner)
            if learner.dls is kept.stand_in():
                learner.dls = kept.dls
            if read.attribute(learner, "opt") is None and kept.optimizer_state is not None:
                learner.create_opt()
                learner.opt.load_state_dict(kept.optimizer_state)
                for parameter, state, key in tensors.optimizer_state(learner.opt):  # the model may have moved since
                    state[key] = state[key].to(tensors.device_of(parameter))
            del _salvaged[learner]
        return ()
