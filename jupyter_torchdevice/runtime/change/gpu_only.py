"""Switch off the settings that need a GPU while the weights are on the CPU, and switch them on when they return."""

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


def adapt_data_parallel(wrapper: "torch.nn.DataParallel[Any]", journal: Journal) -> None:
    """Take away a DataParallel's devices, or give them back. With none, it calls its module as it is."""
    fields = read.fields(wrapper)
    device = tensors.device_of_model(wrapper)
    journal.keep_item(_wrappers, wrapper)
    if device == "cpu" and (ids := fields.get("device_ids")):
        _wrappers[wrapper] = ids
        journal.set_item(fields, "device_ids", [])
    elif device and is_accelerator(device) and wrapper in _wrappers:
        journal.set_item(fields, "device_ids", _wrappers.pop(wrapper))
        journal.set_item(fields, "src_device_obj", torch.device(kind_of(device), fields["device_ids"][0]))


def resume_options(optimizer: object, journal: Journal) -> None:
    """Switch an optimizer's options on again. Do so before its state moves, as they decide where step counts live."""
    for index, group in _groups(optimizer, on_cpu=False):
        for option in _OPTIONS:
            if (index, option) in (suspended := _options.get(optimizer, set())):
                journal.set_item(_options, optimizer, suspended - {(index, option)})
                journal.set_item(group, option, True)


def suspend_options(optimizer: object, journal: Journal) -> None:
    """Switch off an optimizer's GPU-only options for the groups that are on the CPU. Do so after its state moves."""
    for index, group in _groups(optimizer, on_cpu=True):
        for option in filter(group.get, _OPTIONS):
            journal.set_item(_options, optimizer, _options.get(optimizer, set()) | {(index, option)})
            journal.set_item(group, option, False)
        if read.is_a(rate := group.get("lr"), torch.Tensor):  # a capturable optimizer may keep it on the GPU
            journal.set_item(group, "lr", rate.cpu())


def _groups(optimizer: object, on_cpu: bool) -> Iterable[tuple[int, dict[str, Any]]]:
    for index, group in enumerate(read.fields(optimizer).get("param_groups", [])):
        if group["params"] and all((tensors.device_of(weight) == "cpu") == on_cpu for weight in group["params"]):
            yield index, group
