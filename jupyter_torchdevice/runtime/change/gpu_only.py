"""Settings that work only on a GPU. They are switched off while the weights are on the CPU, and on when they return."""

import weakref
from collections.abc import Iterable
from typing import Any

import torch

from ...model.machine import is_accelerator, kind_of
from ..observe import read, tensors
from .transaction import Journal

# The CPU has had fused optimizers since PyTorch 2.4.
_OPTIONS = ("capturable",) if torch.__version__ >= "2.4" else ("capturable", "fused")

_wrappers: "weakref.WeakKeyDictionary[Any, list[int]]" = weakref.WeakKeyDictionary()
_options: "weakref.WeakKeyDictionary[Any, set[tuple[int, str]]]" = weakref.WeakKeyDictionary()


def adapt_wrapper(wrapper: "torch.nn.DataParallel[Any]", journal: Journal) -> None:
    """With no devices, a DataParallel calls its module as it is. That is how it is made on a machine with no GPU."""
    own = read.fields(wrapper)
    home = next((tensors.device_of(tensor) for _, tensor in tensors.weights(wrapper)), None)
    journal.keep_item(_wrappers, wrapper)
    if home == "cpu" and (ids := own.get("device_ids")):
        _wrappers[wrapper] = ids
        journal.set_item(own, "device_ids", [])
    elif home and is_accelerator(home) and wrapper in _wrappers:
        journal.set_item(own, "device_ids", _wrappers.pop(wrapper))
        journal.set_item(own, "src_device_obj", torch.device(kind_of(home), own["device_ids"][0]))


def resume_options(optimizer: object, journal: Journal) -> None:
    """Call it before the optimizer's state is moved, since these options decide where its step counts live."""
    for index, group in _groups(optimizer, on_cpu=False):
        for option in _OPTIONS:
            if (index, option) in (suspended := _options.get(optimizer, set())):
                journal.set_item(_options, optimizer, suspended - {(index, option)})
                journal.set_item(group, option, True)


def suspend_options(optimizer: object, journal: Journal) -> None:
    """Call it after the optimizer's state is moved."""
    for index, group in _groups(optimizer, on_cpu=True):
        for option in filter(group.get, _OPTIONS):
            journal.set_item(_options, optimizer, _options.get(optimizer, set()) | {(index, option)})
            journal.set_item(group, option, False)
        if read.is_a(rate := group.get("lr"), torch.Tensor):  # a capturable optimizer may keep it on the GPU
            journal.set_item(group, "lr", rate.cpu())


def _groups(optimizer: object, on_cpu: bool) -> Iterable[tuple[int, dict[str, Any]]]:
    for index, group in enumerate(read.fields(optimizer).get("param_groups", [])):
        if group["params"] and all((tensors.device_of(one) == "cpu") == on_cpu for one in group["params"]):
            yield index, group
