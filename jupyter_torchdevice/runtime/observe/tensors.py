"""Read facts about tensors, modules and optimizers. Nothing here copies a tensor or waits for a device."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import torch

from ...model.evidence import Attribute
from .. import private
from ..adapters import adapters, classes_with_role
from . import read

Steps = tuple[Any, ...]  # the attributes, keys and indices that lead from an object to one of its parts
_BASE = private.tensor_base()
# For speed on many tensors, these skip `fact`. Call them under `no_torch_function`.
raw_device, raw_gradient, raw_is_leaf, raw_requires_grad = (
    getattr(_BASE, name).__get__ for name in ("device", "grad", "is_leaf", "requires_grad")
)
_untyped_storage = getattr(_BASE, "untyped_storage", None)
_SPARSE_PARTS = {
    "sparse_coo": private.SPARSE_PARTS,
    **dict.fromkeys(("sparse_csr", "sparse_bsr"), ("crow_indices", "col_indices", "values")),
    **dict.fromkeys(("sparse_csc", "sparse_bsc"), ("ccol_indices", "row_indices", "values")),
}
# Enough to tell where a batch or a list of results is, without reading all of a dataset.
_SAMPLE, _DEPTH = 32, 4


# ---- Tensors


def fact(tensor: torch.Tensor, name: str) -> Any:
    """Return a built-in attribute of a tensor, such as `device` or `shape`, without asking its subclass."""
    with private.no_torch_function():
        return getattr(_BASE, name).__get__(tensor)


def device_of(tensor: torch.Tensor) -> str:
    return str(fact(tensor, "device"))


def dtype_of(tensor: torch.Tensor) -> str:
    return str(fact(tensor, "dtype")).removeprefix("torch.")


def is_trainable(tensor: torch.Tensor) -> bool:
    """Tell whether an optimizer may hold a tensor: it is a Parameter, or a leaf that takes a gradient."""
    return read.is_a(tensor, torch.nn.Parameter) or (fact(tensor, "is_leaf") and fact(tensor, "requires_grad"))


def gradient_of(tensor: torch.Tensor) -> torch.Tensor | None:
    gradient: torch.Tensor | None = fact(tensor, "grad") if fact(tensor, "is_leaf") else None
    return gradient


def storages(tensor: torch.Tensor) -> list[tuple[int, int]]:
    """Return the address and size of each block of memory behind a tensor. Call it under `no_torch_function`."""
    try:
        if _untyped_storage:
            storage = _untyped_storage(tensor)
            return [(storage.data_ptr(), storage.nbytes())]
        typed = torch.Tensor.storage(tensor)  # type: ignore[no-untyped-call]  # PyTorch 1.x
        return [(typed.data_ptr(), typed.size() * typed.element_size())]
    except RuntimeError:  # it has no storage of its own
        layout = str(fact(tensor, "layout")).removeprefix("torch.")
        parts = [getattr(_BASE, name)(tensor) for name in _SPARSE_PARTS.get(layout, ()) if hasattr(_BASE, name)]
        return [block for part in parts for block in storages(part)]


def blocks(tensors: list[torch.Tensor]) -> Iterable[tuple[torch.device, int, int]]:
    """Return the `storages` of many tensors, each with its device. It is faster where all have a plain storage."""
    devices = list(map(raw_device, tensors))
    if _untyped_storage:
        with suppress(RuntimeError):
            plain = list(map(_untyped_storage, tensors))
            addresses = list(map(torch.UntypedStorage.data_ptr, plain))
            return zip(devices, addresses, map(torch.UntypedStorage.nbytes, plain), strict=True)
    placed = zip(devices, tensors, strict=True)
    return ((device, *block) for device, tensor in placed for block in storages(tensor) or [(0, 0)])


def size_of(tensor: torch.Tensor) -> int:
    """Return the bytes of a tensor's whole storage."""
    with private.no_torch_function():
        return sum(size for _, size in storages(tensor))


# ---- Modules


def children(module: torch.nn.Module) -> dict[str, torch.nn.Module]:
    return {name: child for name, child in read.table(module, private.SUBMODULES).items() if child is not None}


def submodules(module: torch.nn.Module) -> Iterator[tuple[Steps, torch.nn.Module]]:
    """Yield a module and all that are registered under it, each once."""
    pending: list[tuple[Steps, torch.nn.Module]] = [((), module)]
    seen = {id(module)}
    for steps, current in pending:
        yield steps, current
        for name, child in children(current).items():
            if id(child) not in seen:
                seen.add(id(child))
                pending.append(((*steps, Attribute(name)), child))


def moves_plain_attributes(module: torch.nn.Module) -> bool:
    """Tell whether a module's class extends `.to()` to plain attributes, as that of a metric may."""
    own, standard = (read.class_attribute(kind, private.MODULE_APPLY) for kind in (type(module), torch.nn.Module))
    return own is not standard and read.package_of(type(module)) != "torch"


def weights(module: torch.nn.Module) -> Iterator[tuple[Steps, torch.Tensor]]:
    """Yield the tensors that `module.to()` moves."""
    for steps, part in submodules(module):
        yield from (((*steps, Attribute(name)), weight) for name, weight in own_weights(part).items())


def own_weights(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Return the weights of a module that are in none of its submodules."""
    found = read.table(module, private.PARAMETERS) | read.table(module, private.BUFFERS)
    found = found | read.fields(module) if moves_plain_attributes(module) else found
    return {name: value for name, value in found.items() if read.is_a(value, torch.Tensor)}


def device_of_model(module: torch.nn.Module) -> str | None:
    """Return the device of a module's first weight, or None if it has no weights."""
    return next((device_of(weight) for _, weight in weights(module)), None)


# ---- Optimizers and loaders


def is_optimizer(obj: object) -> bool:
    return read.is_a(obj, torch.optim.Optimizer) or read.is_from(obj, *classes_with_role("optimizer"))


def is_loader(obj: object) -> bool:
    return read.is_a(obj, torch.utils.data.DataLoader) or read.is_from(obj, *classes_with_role("loader"))


def optimizer_state(optimizer: object) -> Iterator[tuple[torch.Tensor, dict[Any, Any], Any]]:
    """Yield a parameter, its state and a key, for each tensor of state that must live where its parameter does."""
    groups = read.fields(optimizer).get("param_groups", [])
    step_follows = any(group.get("capturable") or group.get("fused") for group in groups)
    for parameter, state in list(read.entries(read.fields(optimizer).get("state"))):
        if read.is_a(parameter, torch.Tensor) and read.is_a(state, dict):
            for key, value in list(read.entries(state)):
                if read.is_a(value, torch.Tensor) and (key != "step" or step_follows):
                    yield parameter, state, key


def trained_by(optimizer: object) -> list[torch.Tensor]:
    """Return the parameters of an optimizer, or of the one that it wraps."""
    fields = read.fields(optimizer)
    if "param_groups" not in fields and (wrapped := list(filter(is_optimizer, fields.values()))):
        return trained_by(wrapped[0])
    groups = [read.item(group, "params") for _, group in read.entries(fields.get("param_groups"))]
    groups += [group for adapter in adapters() for _, group in read.entries(fields.get(adapter.parameter_lists))]
    return [parameter for group in groups for _, parameter in read.entries(group)]


# ---- Containers


def contents(obj: object, steps: Steps = (), *, whole: bool = False) -> Iterator[tuple[Steps, Any]]:
    """Yield what an operation receives when given `obj`: a container's leaves, or a module's weights.

    A long container is only sampled, unless the `whole` of it is wanted, as it is for a change.
    """
    if read.is_a(obj, torch.nn.Module):
        yield from (((*steps, *inner), weight) for inner, weight in weights(obj))
    elif read.is_a(obj, torch.nn.utils.rnn.PackedSequence):  # its batch sizes belong on the CPU
        yield (*steps, Attribute("data")), read.item(obj, 0)
    elif len(steps) < _DEPTH and (read.backing(obj) is not None or _is_dataclass(obj)):
        parts = read.entries(obj) if read.backing(obj) is not None else read.members(obj)
        for key, part in parts if whole else islice(parts, _SAMPLE if len(steps) < 2 else 4):
            yield from contents(part, (*steps, key), whole=whole)
    else:
        yield steps, obj


def held_by(obj: object) -> list[torch.Tensor]:
    """Return all the tensors among an object's `contents`, and for a module, their gradients too."""
    found = [part for _, part in contents(obj, whole=True) if read.is_a(part, torch.Tensor)]
    gradients = map(gradient_of, found) if read.is_a(obj, torch.nn.Module) else ()
    return found + [gradient for gradient in gradients if gradient is not None]


def _is_dataclass(obj: object) -> bool:
    """Tell whether an object is of a dataclass, other than one of this package's own."""
    is_ours = read.package_of(type(obj)) == __name__.partition(".")[0]
    return not is_ours and read.class_attribute(type(obj), "__dataclass_fields__") is not read.UNKNOWN
