"""Find every tensor that can be reached from an object, within a budget."""

from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from . import read

# Their objects hold no tensors of the user's, and some lead to the whole interpreter.
_CLOSED_PACKAGES = frozenset(
    "IPython PIL _thread asyncio comm ipykernel ipywidgets jupyter_client jupyter_torchdevice logging matplotlib "
    "multiprocessing numpy pandas pathlib scipy threading tornado traitlets typing zmq".split()
)
_CLOSED_TYPES = (type, ModuleType, FunctionType, BuiltinFunctionType, type(read.UNKNOWN))
# A longer list is passed over when a spread of its items holds nothing but numbers and text.
_LONG, _PROBES = 10_000, 64


class Sort(Enum):
    CLOSED = auto()
    TENSOR = auto()
    CONTAINER = auto()
    OBJECT = auto()


class Walk:
    """One look at the namespace. `budget` is how many objects it may examine."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.complete = True
        self._sorts: dict[int, Sort] = {id(atom): Sort.CLOSED for atom in read.ATOMS}

    def sort(self, obj: object) -> Sort:
        if (sort := self._sorts.get(id(type(obj)))) is None:
            sort = self._sorts[id(type(obj))] = _sort_of(obj)
        return sort

    def spend(self) -> bool:
        """Pay for one more object, if the budget allows."""
        self.complete &= self.budget > 0
        self.budget -= 1
        return self.budget >= 0

    def children(self, obj: object) -> Iterator[tuple[Any, Any]]:
        """The steps that lead out of `obj`, and where they lead, leaving out what cannot hold a tensor."""
        sorts, closed = self._sorts, Sort.CLOSED
        for step, child in self._steps(obj):
            if self.budget <= 0:
                self.complete = False
                return
            self.budget -= 1
            if (sorts.get(id(type(child))) or self.sort(child)) is not closed:
                yield step, child

    def _steps(self, obj: object) -> Iterable[tuple[Any, Any]]:
        if type(obj) is MethodType:
            return [(read.Field("__self__"), obj.__self__)]
        if self.sort(obj) is Sort.OBJECT:
            return read.members(obj)
        if read.is_a(obj, set) or read.is_a(obj, frozenset):
            return ((..., part) for part in read.base_of(obj).__iter__(obj))
        store = read.backing(obj)
        if (size := read.length(store)) > _LONG and self._only_plain_data(store, size):
            return ()
        if type(obj) in (list, tuple, dict):
            return read.entries(store)
        return chain(read.entries(store), (pair for pair in read.members(obj) if pair[1] is not store))

    def _only_plain_data(self, store: Any, size: int) -> bool:
        if read.is_a(store, dict):
            ends = zip(range(_PROBES), dict.values(store), reversed(dict.values(store)), strict=False)
            probes = [value for _, *pair in ends for value in pair]
        else:
            probes = [read.item(store, index) for index in (*range(0, size, size // _PROBES), -1)]
        rows = (probe[:8] if type(probe) in (tuple, list) else [probe] for probe in probes)
        return all(self.sort(part) is Sort.CLOSED for row in rows for part in row)

    def tensors(self, root: object) -> list[torch.Tensor]:
        """The tensors that `root` leads to, nearest first. One may come twice."""
        found: list[torch.Tensor] = []
        pending: deque[Any] = deque([root])
        seen = {id(root)}
        while pending:
            if self.sort(obj := pending.popleft()) is Sort.TENSOR:
                found.append(obj)
            elif self._is_all_tensors(obj):
                self.budget -= len(obj)
                found += obj
            else:
                for _, child in self.children(obj):
                    if id(child) not in seen:
                        seen.add(id(child))
                        pending.append(child)
        return found

    def _is_all_tensors(self, obj: Any) -> bool:
        """The commonest long container, which can be taken in one go."""
        fits = type(obj) is list and 0 < len(obj) <= self.budget
        return fits and all(type(item) is torch.Tensor for item in obj)


def _sort_of(obj: object) -> Sort:
    if read.is_a(obj, torch.Tensor):
        return Sort.TENSOR
    if any(read.is_a(obj, kind) for kind in _CLOSED_TYPES) or read.package_of(type(obj)) in _CLOSED_PACKAGES:
        return Sort.CLOSED
    if read.is_a(obj, torch.nn.Module) or type(obj) is MethodType:
        return Sort.OBJECT
    if read.backing(obj) is not None or read.is_a(obj, set) or read.is_a(obj, frozenset):
        return Sort.CONTAINER
    has_fields = read.class_attribute(type(obj), "__dict__") is not read.UNKNOWN or read.slots(type(obj))
    return Sort.OBJECT if has_fields else Sort.CLOSED
