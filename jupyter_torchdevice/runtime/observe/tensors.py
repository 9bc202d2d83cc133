"""Facts about tensors and modules. None of them copies a tensor or waits for a device."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import torch

from .. import private
from . import read
from .read import Field

Path = tuple[object, ...]
_BASE = private.tensor_base()
# Enough to tell where a batch or a list of results is, without reading all of a dataset.
_SAMPLE, _DEPTH = 32, 4


def fact(tensor: torch.Tensor, name: str) -> Any:
    """One of a tensor's built-in attributes, such as `device`, `dtype` or `shape`."""
    with private.no_torch_function():
        return getattr(_BASE, name).__get__(tensor)


def device_of(tensor: torch.Tensor) -> str:
    return str(fact(tensor, "device"))


def dtype_of(tensor: torch.Tensor) -> str:
    return dtype_name(fact(tensor, "dtype"))


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def array_dtype(value: object) -> str | None:
    """The dtype of a tensor or of a NumPy array."""
    if read.is_from(value, "numpy.ndarray"):
        return str(read.library("numpy.ndarray").dtype.__get__(value))
    return dtype_of(value) if read.is_a(value, torch.Tensor) else None


def is_trainable(tensor: torch.Tensor) -> bool:
    return read.is_a(tensor, torch.nn.Parameter) or (fact(tensor, "is_leaf") and fact(tensor, "requires_grad"))


def gradient_of(tensor: torch.Tensor) -> torch.Tensor | None:
    gradient: torch.Tensor | None = fact(tensor, "grad") if fact(tensor, "is_leaf") else None
    return gradient


def storages(tensor: torch.Tensor) -> list[tuple[int, int]]:
    """The address and size of each block of memory behind a tensor. Call it under `no_torch_function`."""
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


def blocks(many: list[torch.Tensor]) -> Iterable[tuple[torch.device, int, int]]:
    """`storages` for many tensors, each block with its device. It is faster where all have a plain storage."""
    homes = list(map(_BASE.device.__get__, many))
    if _untyped_storage:
        with suppress(RuntimeError):
            plain = list(map(_untyped_storage, many))
            addresses = list(map(torch.UntypedStorage.data_ptr, plain))
            return zip(homes, addresses, map(torch.UntypedStorage.nbytes, plain), strict=True)
    return ((home, *block) for home, one in zip(homes, many, strict=True) for block in storages(one) or [(0, 0)])


_untyped_storage = getattr(_BASE, "untyped_storage", None)
_SPARSE_PARTS = {
    "sparse_coo": private.SPARSE_PARTS,
    **dict.fromkeys(("sparse_csr", "sparse_bsr"), ("crow_indices", "col_indices", "values")),
    **dict.fromkeys(("sparse_csc", "sparse_bsc"), ("ccol_indices", "row_indices", "values")),
}


def size_of(tensor: torch.Tensor) -> int:
    with private.no_torch_function():
        return sum(size for _, size in storages(tensor))


def submodules(module: torch.nn.Module) -> Iterator[tuple[Path, torch.nn.Module]]:
    """The module and all that are registered under it, each once."""
    pending: list[tuple[Path, torch.nn.Module]] = [((), module)]
    seen = {id(module)}
    for path, current in pending:
        yield path, current
        for name, child in read.table(current, private.SUBMODULES).items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                pending.append(((*path, Field(name)), child))


def moves_its_own(module: torch.nn.Module) -> bool:
    """Whether the module's class extends `.to()` to plain attributes, as a torchmetrics metric does."""
    own, standard = (read.class_attribute(kind, private.MODULE_APPLY) for kind in (type(module), torch.nn.Module))
    return own is not standard and read.package_of(type(module)) != "torch"


def weights(module: torch.nn.Module) -> Iterator[tuple[Path, torch.Tensor]]:
    """The tensors that `module.to()` moves."""
    for path, part in submodules(module):
        yield from (((*path, Field(name)), value) for name, value in own_weights(part).items())


def own_weights(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Those that are in none of its submodules."""
    found = read.table(module, private.PARAMETERS) | read.table(module, private.BUFFERS)
    found = found | read.fields(module) if moves_its_own(module) else found
    return {name: value for name, value in found.items() if read.is_a(value, torch.Tensor)}


def is_optimizer(obj: object) -> bool:
    return read.is_a(obj, torch.optim.Optimizer) or read.is_from(obj, "fastai.optimizer.Optimizer")


def is_learner(obj: object) -> bool:
    return read.is_from(obj, "fastai.learner.Learner")


def is_loader(obj: object) -> bool:
    return read.is_a(obj, torch.utils.data.DataLoader) or read.is_from(obj, "fastai.data.load.DataLoader")


def is_loader_group(obj: object) -> bool:
    return read.is_from(obj, "fastai.data.core.DataLoaders")


def optimizer_state(optimizer: object) -> Iterator[tuple[torch.Tensor, dict[Any, Any], Any]]:
    """Each parameter, its state and a key of it, for the tensors that must live where the parameter does."""
    groups = read.fields(optimizer).get("param_groups", [])
    step_follows = any(group.get("capturable") or group.get("fused") for group in groups)
    for parameter, state in list(read.entries(read.fields(optimizer).get("state"))):
        if read.is_a(parameter, torch.Tensor) and read.is_a(state, dict):
            for key, value in list(read.entries(state)):
                if read.is_a(value, torch.Tensor) and (key != "step" or step_follows):
                    yield parameter, state, key


def trained_by(optimizer: object) -> list[torch.Tensor]:
    own = read.fields(optimizer)
    if wrapped := [one for one in own.values() if is_optimizer(one) and "param_groups" not in own]:
        return trained_by(wrapped[0])
    groups = [group["params"] for group in own.get("param_groups", [])]
    groups += [group for _, group in read.entries(own.get("param_lists"))]  # fastai's
    return [parameter for group in groups for _, parameter in read.entries(group)]


def is_record(obj: object) -> bool:
    """A dataclass, other than the stand-ins that the analysis makes."""
    ours = read.package_of(type(obj)) == __name__.partition(".")[0]
    return not ours and read.class_attribute(type(obj), "__dataclass_fields__") is not read.UNKNOWN


def contents(obj: object, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """What an operation receives when it is given `obj`: the leaves of a container, or the weights of a module."""
    if read.is_a(obj, torch.nn.Module):
        yield from (((*path, *inner), tensor) for inner, tensor in weights(obj))
    elif read.is_a(obj, torch.nn.utils.rnn.PackedSequence):  # its batch sizes belong on the CPU
        yield (*path, Field("data")), read.item(obj, 0)
    elif len(path) < _DEPTH and (read.backing(obj) is not None or is_record(obj)):
        parts = read.entries(obj) if read.backing(obj) is not None else read.members(obj)
        for key, part in islice(parts, _SAMPLE if len(path) < 2 else 4):
            yield from contents(part, (*path, key))
    else:
        yield path, obj


def describe(obj: object) -> str:
    """Such as `Tensor [4, 3]` or `list of 20`."""
    if read.is_a(obj, torch.Tensor):
        return read.type_name(obj) + ("" if fact(obj, "is_nested") else f" {list(fact(obj, 'shape'))}")
    if read.backing(obj) is not None and not read.is_a(obj, torch.nn.Module):
        return f"{read.type_name(obj)} of {read.length(obj):,}"
    return read.type_name(obj)
