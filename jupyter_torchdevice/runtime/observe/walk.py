"""Find every tensor that can be reached from an object, within a budget."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from itertools import chain
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import torch

from ...model.evidence import Attribute
from . import read

T = TypeVar("T")

# Their objects hold no tensors of the user's, and some lead to the whole interpreter.
_CLOSED_PACKAGES = frozenset(
    "IPython PIL _thread asyncio comm ipykernel ipywidgets jupyter_client jupyter_torchdevice logging matplotlib "
    "multiprocessing numpy pandas pathlib scipy threading tornado traitlets typing zmq".split()
)
_CLOSED_TYPES = (type, ModuleType, FunctionType, BuiltinFunctionType, type(read.UNKNOWN))
# A longer list is passed over when a spread of its items holds nothing but numbers and text.
_LONG, _PROBES = 10_000, 64


def each_once(roots: Iterable[T], parts_of: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Yield the roots and all that `parts_of` leads to, nearest first. Objects are told apart by identity."""
    seen: dict[int, T] = {}  # it holds them, so that no id is used again
    pending = deque([roots])
    while pending:
        for obj in pending.popleft():
            if id(obj) not in seen:
                seen[id(obj)] = obj
                yield obj
                pending.append(parts_of(obj))


class Category(Enum):
    """How a walk treats an object."""

    CLOSED = auto()  # it is not looked into
    TENSOR = auto()
    CONTAINER = auto()
    OBJECT = auto()


class Walk:
    """A search through live objects for tensors. `budget` is how many objects it may examine."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.complete = True
        self._categories: dict[int, Category] = {id(atom): Category.CLOSED for atom in read.ATOMS}

    def category(self, obj: object) -> Category:
        if (category := self._categories.get(id(type(obj)))) is None:
            category = self._categories[id(type(obj))] = _category_of(obj)
        return category

    def spend(self) -> bool:
        """Pay for one more object, if the budget allows."""
        self.complete &= self.budget > 0
        self.budget -= 1
        return self.budget >= 0

    def children(self, obj: object) -> Iterator[tuple[Any, Any]]:
        """Yield the steps that lead out of `obj`, and where they lead, leaving out what cannot hold a tensor."""
        categories, closed = self._categories, Category.CLOSED
        for step, child in self._steps(obj):
            if self.budget <= 0:
                self.complete = False
                return
            self.budget -= 1
            if (categories.get(id(type(child))) or self.category(child)) is not closed:
                yield step, child

    def _steps(self, obj: object) -> Iterable[tuple[Any, Any]]:
        if type(obj) is MethodType:
            return [(Attribute("__self__"), obj.__self__)]
        if self.category(obj) is Category.OBJECT:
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
        """Tell whether a spread of a long container's items holds nothing that could lead to a tensor."""
        if read.is_a(store, dict):
            ends = zip(range(_PROBES), dict.values(store), reversed(dict.values(store)), strict=False)
            probes = [value for _, *pair in ends for value in pair]
        else:
            probes = [read.item(store, index) for index in (*range(0, size, size // _PROBES), -1)]
        rows = (probe[:8] if type(probe) in (tuple, list) else [probe] for probe in probes)
        return all(self.category(part) is Category.CLOSED for row in rows for part in row)

    def tensors(self, root: object) -> list[torch.Tensor]:
        """Return the tensors that `root` leads to, nearest first. A tensor may come twice."""
        found: list[torch.Tensor] = []
        pending: deque[Any] = deque([root])
        seen = {id(root)}
        while pending:
            if self.category(obj := pending.popleft()) is Category.TENSOR:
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
        """Tell whether this is a list of plain tensors: the commonest long container, which is taken in one go."""
        fits = type(obj) is list and 0 < len(obj) <= self.budget
        return fits and all(type(item) is torch.Tensor for item in obj)


def _category_of(obj: object) -> Category:
    if read.is_a(obj, torch.Tensor):
        return Category.TENSOR
    if any(read.is_a(obj, kind) for kind in _CLOSED_TYPES) or read.package_of(type(obj)) in _CLOSED_PACKAGES:
        return Category.CLOSED
    if read.is_a(obj, torch.nn.Module) or type(obj) is MethodType:
        return Category.OBJECT
    if read.backing(obj) is not None or read.is_a(obj, set) or read.is_a(obj, frozenset):
        return Category.CONTAINER
    has_fields = read.class_attribute(type(obj), "__dict__") is not read.UNKNOWN or read.slots(type(obj))
    return Category.OBJECT if has_fields else Category.CLOSED
