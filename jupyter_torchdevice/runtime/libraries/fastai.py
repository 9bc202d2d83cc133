"""All that needs a live fastai: its classes, its default device, its callbacks and metrics, and a failed export."""

import gc
import weakref
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from types import FrameType, FunctionType
from typing import Any, ClassVar

import torch

from ...model.actions import AccumulateMetric, AddCallback, RestoreLearners, SwitchFrameworkToCpu
from ...model.evidence import Attribute, Failure
from ...model.export import FailedExport
from ...model.machine import is_accelerator
from ..adapters import Adapter, PlannedMove
from ..change.move import Move
from ..change.places import Namespace, ObjectItself, Place, PlaceStep, live_objects, place_at
from ..change.transaction import Journal, Step, transact_or_refuse
from ..change.variables import Assign, Convert
from ..map_button import MapButton
from ..observe import devices, read, tensors
from ..observe.reach import globals_of, reachable
from ..observe.walk import Walk

_LEARNER, _DATA_LOADERS = "fastai.learner.Learner", "fastai.data.core.DataLoaders"
_DATA_LOADER, _DEFAULTS = "fastai.data.load.DataLoader", "fastai.torch_core.defaults"

# Names that fastai has not promised to keep. As with those in `runtime.private`, each is read with a fallback.
# Names the attribute that an object delegates to. Without it `learn.model` is read, but not `learn.fc`.
DELEGATE = "_default"
# Where a loader keeps its worker settings. Without it `no-workers` edits the source and not the live loader.
WORKERS = "fake_l"
# Behind `Learner.metrics`. Without it a metric that reads host memory gets advice and no fix.
METRICS = "_metrics"
# Locals of `Learner.export`. Without them a failed export's data and optimizer cannot be given back.
EXPORT_DLS, EXPORT_OPTIMIZER_STATE = "old_dbunch", "state"

_EXPORT_WALK_BUDGET = 50_000
_SWITCH = "Have fastai use the CPU"


def _is_learner(obj: object) -> bool:
    return read.is_from(obj, _LEARNER)


def _loaders_in(obj: object) -> list[object]:
    """Return the training and validation loaders of a `DataLoaders`."""
    loaders = read.attribute(obj, "loaders") if read.is_from(obj, _DATA_LOADERS) else ()
    return [loader for _, loader in read.entries(loaders)]


def _device_of_batches(obj: object) -> str | None:
    """Return the device that a Learner or a loader puts its batches on."""
    loaders = read.attribute(obj, "dls") if _is_learner(obj) else obj
    return devices.device_named(read.attribute(loaders, "device"))


# ---- The default device. Alone, a change to it would break each Learner that exists, so they follow it.

_FOLLOWERS = (_LEARNER, _DATA_LOADERS, _DATA_LOADER)


def _uses_the_cpu() -> bool:
    """Tell whether `default_device(False)` is in force."""
    return read.attribute(read.library(_DEFAULTS), "use_cuda") is False


def switch_default_device(cpu: bool) -> None:
    """Have fastai use the CPU, or the best device again, as the switch under the map does."""
    transact_or_refuse([Assign(_DefaultDevice(), False if cpu else None)])


def _switch_to_cpu(action: SwitchFrameworkToCpu, namespace: Namespace) -> list[Step]:
    return [Assign(_DefaultDevice(), False)]


class _DefaultDevice(Place):
    """The setting: None for the best device, False for the CPU. Assigning to it takes every Learner along."""

    def __init__(self) -> None:
        super().__init__(read.library(_DEFAULTS), Attribute("use_cuda"), "default_device")

    def set(self, value: object, journal: Journal) -> None:
        was_on_cpu = self.get() is False
        super().set(value, journal)
        if value is False:
            _follow_to_cpu(was_on_cpu, journal)
        elif was_on_cpu:
            _follow_to_accelerator(devices.best(), journal)


@dataclass
class _MovedToCpu:
    """The Learners and loaders that existed when fastai went to the CPU, and the steps that bring back what moved."""

    followers: "weakref.WeakValueDictionary[int, Any]" = field(default_factory=weakref.WeakValueDictionary)
    undo: list[Step] = field(default_factory=list)


_moved = _MovedToCpu()


def _followers() -> list[Any]:
    gc.collect()  # a deleted Learner is part of a cycle, and should not take up room on the device
    return live_objects(lambda obj: read.is_from(obj, *_FOLLOWERS))


def _follow_to_cpu(was_on_cpu: bool, journal: Journal) -> None:
    followers = _followers()
    used = (place for learner in filter(_is_learner, followers) for place in _outer_variables(learner))
    places = (*map(ObjectItself, followers), *dict.fromkeys(place for place in used if _holds_tensors(place.get())))
    journal.set_attribute(_moved, "undo", [*Move(places, "cpu", deep=True).apply(journal), *_moved.undo])
    if not was_on_cpu:
        by_id = weakref.WeakValueDictionary({id(follower): follower for follower in followers})
        journal.set_attribute(_moved, "followers", by_id)


def _follow_to_accelerator(device: str, journal: Journal) -> None:
    """Bring back what went to the CPU, and with it the Learners and loaders that have been made there since."""
    followers = _followers()
    for step in _moved.undo:
        step.apply(journal)
    # A deep move of a whole new Learner would also take what belongs on the CPU, such as its data and recorded losses.
    for loaders in followers:
        if not _is_learner(loaders) and id(loaders) not in _moved.followers and _device_of_batches(loaders) == "cpu":
            _send_batches_to(device, loaders, journal)
    for learner in filter(_is_learner, followers):
        if is_accelerator(target := _device_of_batches(learner) or _device_with_plain_loaders(learner, device)):
            if is_new := id(learner) not in _moved.followers:
                used = (*_outer_variables(learner), *_attributes_of_callbacks(learner))
                Move(tuple(place for place in used if _is_input(place.get())), target, only_from="cpu").apply(journal)
            # Even a model that was on the CPU goes: fastai would move it for the next fit, and leave its state behind.
            parts = (Place(learner, Attribute("model")), Place(learner, Attribute("loss_func")))
            Move(parts, target, deep=is_new, only_from="cpu").apply(journal)
    journal.set_attribute(_moved, "undo", [])
    journal.set_attribute(_moved, "followers", weakref.WeakValueDictionary())


def _device_with_plain_loaders(learner: object, default: str) -> str:
    """Return where a fit with PyTorch's own loaders runs: on the default device, unless their `device` is None."""
    if read.attribute(read.attribute(learner, "dls"), "device") is not None:
        return default
    return tensors.device_of_model(read.attribute(learner, "model")) or "cpu"


def _send_batches_to(device: str, loaders: Any, journal: Journal) -> None:
    old = loaders.device
    journal.on_rollback(lambda: loaders.to(old))
    loaders.to(torch.device(device))


def _used_in_fit(learner: object) -> Iterator[Any]:
    """Yield all that a fit runs on its batches: the model, the loss, the metrics, the callbacks and what they use."""
    loaders = read.attribute(learner, "dls")
    parts = [member for _, member in read.members(learner) if member is not loaders]
    return reachable(parts, through_code=True, barred=_FOLLOWERS)


def _outer_variables(learner: object) -> Iterator[Place]:
    """Yield the variables outside a Learner that its functions use, such as class weights or a teacher."""
    for function in _used_in_fit(learner):
        if type(function) is FunctionType and function.__name__ != "__init__":
            yield from (Place(function.__globals__, name) for name in globals_of(function))
            yield from (Place(function, Attribute(name)) for name in read.closure(function))


def _attributes_of_callbacks(learner: object) -> Iterator[Place]:
    """Yield the attributes of the user's own callbacks and metrics."""
    for obj in _used_in_fit(learner):
        if read.is_the_users(type(obj)) and not read.is_a(obj, torch.nn.Module):
            yield from (Place(obj, step) for step, _ in read.members(obj))


def _has_device(value: object) -> bool:
    return read.is_a(value, torch.Tensor) or read.is_a(value, torch.nn.Module)


def _is_input(value: object) -> bool:
    """Tell whether a value is a tensor, a module or a dict of those. A list collects results, and stays on the CPU."""
    return _has_device(value) or (type(value) is dict and bool(value) and all(map(_has_device, value.values())))


def _holds_tensors(value: object) -> bool:
    return _has_device(value) or any(_has_device(part) for _, part in tensors.contents(value))


# ---- Callbacks and metrics


def _add_callback(action: AddCallback, namespace: Namespace) -> list[Step]:
    return [_AttachCallback(place_at(action.path, namespace), action)]


@dataclass(frozen=True)
class _AttachCallback(PlaceStep):
    """Make a callback, and give it to the Learner in a place."""

    action: AddCallback

    def apply(self, journal: Journal) -> Iterable[Step]:
        learner, callback = self.place.get(), resolve_name(self.action.callback)(self.action.argument)
        learner.add_cb(callback)
        journal.on_rollback(lambda: learner.remove_cb(callback))
        return [_DetachCallback(weakref.ref(callback))]


@dataclass(frozen=True)
class _DetachCallback(Step):
    """Take a callback off its Learner, if both still exist."""

    callback: "weakref.ref[Any]"

    def apply(self, journal: Journal) -> Iterable[Step]:
        if (callback := self.callback()) and (learner := callback.learn):
            learner.remove_cb(callback)
            journal.on_rollback(lambda: learner.add_cb(callback))
        return ()


def _accumulate_metric(action: AccumulateMetric, namespace: Namespace) -> list[Step]:
    metrics = read.attribute(place_at(action.path, namespace).get(), METRICS)
    return [
        Convert(Place(metrics, index, "the metric"), _accumulating)
        for index, metric in read.entries(metrics)
        if read.type_name(metric) == "AvgMetric"
        and getattr(read.attribute(metric, "func"), "__name__", "") == action.function
    ]


def _accumulating(metric: Any) -> object:
    """Return a metric of the same function that is given CPU copies of all the predictions and targets at once."""
    from fastai.metrics import AccumMetric

    return AccumMetric(metric.func, flatten=False)


# ---- export() sets the data and the optimizer aside, and does not put them back when saving fails (fastai 2.8.12)


@dataclass
class _SetAside:
    """What a failed export has taken from its Learner."""

    dls: object
    optimizer_state: object
    empty_dls: "weakref.ref[Any]"  # what export left in their place


_set_aside: "weakref.WeakKeyDictionary[Any, _SetAside]" = weakref.WeakKeyDictionary()
_broken_files: dict[Path, tuple[int, int]] = {}  # the files that were cut short, each with its size and time


def _keep_what_export_took(frames: Iterable[FrameType]) -> Any:
    """If these frames are of a failed export, keep what it set aside, and return its Learner."""
    for frame in frames:
        variables = frame.f_locals if frame.f_code.co_name == "export" else {}
        if _is_learner(learner := variables.get("self")) and EXPORT_DLS in variables:
            dls, state = variables[EXPORT_DLS], variables.get(EXPORT_OPTIMIZER_STATE)
            if earlier := _set_aside.get(learner):  # a second attempt has only what the first one left
                dls = earlier.dls if dls is earlier.empty_dls() else dls
                state = earlier.optimizer_state if state is None else state
            _set_aside[learner] = _SetAside(dls, state, weakref.ref(read.attribute(learner, "dls")))
            _note_broken_file(read.attribute(learner, "path"), variables.get("fname"))
            return learner
    return None


def _can_leave_accelerator(learner: object) -> bool:
    """Tell whether a Learner's model, loaders and last loss are all that it has on the accelerator."""
    weights = [weight for _, weight in tensors.weights(read.attribute(learner, "model"))]
    movable = set(map(id, [*weights, *_tensors_of_transforms(learner), read.attribute(learner, "loss_grad")]))
    held = Walk(_EXPORT_WALK_BUDGET).tensors(learner)
    on_accelerator = {id(tensor) for tensor in held if is_accelerator(tensors.device_of(tensor))}
    return on_accelerator <= movable and len(set(map(tensors.device_of, weights))) == 1


def _tensors_of_transforms(learner: object) -> Iterator[object]:
    """Yield what `dls.to()` moves: the attributes that each batch transform lists as its `parameters`."""
    for loader in _loaders_in(read.attribute(learner, "dls")):
        for _, transform in read.entries(read.attribute(read.attribute(loader, "after_batch"), "fs")):
            for _, name in read.entries(read.attribute(transform, "parameters")):
                yield read.attribute(transform, name)


def _note_broken_file(folder: object, name: object) -> None:
    """Remember the export's file if it is a zip that lacks the pickle, which is what a failed `torch.save` leaves."""
    if isinstance(folder, Path) and isinstance(name, str | Path):
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path := (folder / name).resolve()) as archive:
            if not any(entry.endswith("/data.pkl") for entry in archive.namelist()):
                _broken_files[path] = _size_and_time(path)


def _size_and_time(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_size, status.st_mtime_ns


def _remove_broken_files() -> None:
    """Delete each file that was cut short, unless it has been written again since."""
    while _broken_files:
        path, stamp = _broken_files.popitem()
        with suppress(OSError):
            if _size_and_time(path) == stamp:
                path.unlink()


def _restore_learners(action: RestoreLearners, namespace: Namespace) -> list[Step]:
    return [_GiveBack()]


class _GiveBack(Step):
    """Give each Learner the data and the optimizer that its export took, and delete the file that was cut short.

    Undo does not reverse this.
    """

    def apply(self, journal: Journal) -> Iterable[Step]:
        journal.on_commit(_remove_broken_files)
        for learner, kept in list(_set_aside.items()):
            journal.keep_contents(read.fields(learner))
            journal.keep_item(_set_aside, learner)
            if learner.dls is kept.empty_dls():
                learner.dls = kept.dls
            if read.attribute(learner, "opt") is None and kept.optimizer_state is not None:
                learner.create_opt()
                learner.opt.load_state_dict(kept.optimizer_state)
                for parameter, state, key in tensors.optimizer_state(learner.opt):  # the model may have moved since
                    state[key] = state[key].to(tensors.device_of(parameter))
            del _set_aside[learner]
        return ()


# ---- What the rest of the runtime asks


class _Fastai(Adapter):
    roles: ClassVar = {
        "learner": (_LEARNER,),
        "optimizer": ("fastai.optimizer.Optimizer",),
        "loader": (_DATA_LOADER, _DATA_LOADERS),
    }
    lists: ClassVar = {"fastcore.foundation.L": "items"}
    delegate = DELEGATE
    parameter_lists = "param_lists"
    worker_settings = WORKERS
    loader_modules = ("fastai.data.load",)
    steps: ClassVar = {
        SwitchFrameworkToCpu: _switch_to_cpu,
        AddCallback: _add_callback,
        AccumulateMetric: _accumulate_metric,
        RestoreLearners: _restore_learners,
    }

    def loaders_in(self, obj: object) -> list[object]:
        return _loaders_in(obj)

    def why_on_cpu(self) -> str:
        if not _uses_the_cpu():
            return ""
        return (
            f'fastai stays on the CPU while `default_device(False)` is in force. Turn off "{_SWITCH}" in '
            "the device map, or run `default_device(None)` and make the DataLoaders and the Learner again."
        )

    def planned_move(self, name: str, learner: object) -> PlannedMove | None:
        if (device := _device_of_batches(learner)) and is_accelerator(device):
            return PlannedMove(device, f"fastai moves `{name}` to {device} when it trains or predicts.")
        return None

    def switches(self) -> Iterator[MapButton]:
        if read.library(_DEFAULTS) is not read.UNKNOWN:
            tooltip = "Sets default_device in this kernel, and takes each Learner along. No cell is edited."
            yield MapButton("fastai-on-cpu", _SWITCH, tooltip, switch_default_device, _uses_the_cpu())

    def after_failure(self, failure: Failure, frames: Sequence[FrameType]) -> Failure:
        if failure.kind != "save" or (learner := _keep_what_export_took(frames)) is None:
            return failure
        return FailedExport(**vars(failure), can_leave=_can_leave_accelerator(learner))

    def unload(self) -> None:
        _set_aside.clear()
        _broken_files.clear()


ADAPTER = _Fastai()
