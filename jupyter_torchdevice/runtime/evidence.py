"""Write down what a live kernel shows, as plain facts. Nothing here runs the user's code."""

import re
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import torch

from ..model.evidence import Observed
from ..model.machine import ACCELERATORS, Machine
from ..source.document import Document
from ..source.files import is_installed
from . import private
from .libraries import arrays
from .live import devices, read, tensors
from .live.walk import Sort, Walk

_BUDGET, _ITEMS, _MEMBERS, _DEEPEST = 4000, 12, 60, 8
_WORD = re.compile(r"[^\W\d]\w*")
_CALLABLES = (FunctionType, BuiltinFunctionType)


def machine() -> Machine:
    return Machine(tuple(f"{kind}:{index}" for kind in ACCELERATORS for index in range(devices.count(kind))))


def names_in(cells: Iterable[Document]) -> list[str]:
    return list(dict.fromkeys(word for cell in cells for word in _WORD.findall(cell.text)))


class Observer:
    """It looks at the nearest objects first, until its budget is spent. Call `finish` before reading what it gave."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[object, Observed]] = {}
        self._pending: deque[tuple[Any, Observed, int]] = deque()
        self._later: list[tuple[Mapping[str, object], dict[str, Observed]]] = []
        self._walk = Walk(0)

    def each(self, variables: Mapping[Any, object], depth: int = 0) -> dict[Any, Observed]:
        return {name: self.of(value, depth) for name, value in variables.items()}

    def later(self, variables: Mapping[str, object]) -> dict[str, Observed]:
        """For what matters least. The result is filled in by `finish`."""
        self._later.append((variables, seen := dict[str, Observed]()))
        return seen

    def of(self, obj: object, depth: int = 0) -> Observed:
        if id(obj) not in self._seen:
            self._seen[id(obj)] = obj, (seen := self._glance(obj))
            if seen.sort in ("module", "object", "list", "tuple", "dict") and depth < _DEEPEST:
                self._pending.append((obj, seen, depth + 1))
        return self._seen[id(obj)][1]

    def finish(self) -> None:
        for variables, filled in self._later:
            filled.update(self.each(variables, depth=_DEEPEST - 3))
        self._later.clear()
        while self._pending and len(self._seen) < _BUDGET:
            self._open(*self._pending.popleft())
        for obj, seen, _ in self._pending:
            if seen.sort == "module":
                seen.device = next((tensors.device_of(weight) for _, weight in tensors.weights(obj)), None)
        self._seen.clear()
        self._pending.clear()

    def _glance(self, obj: Any) -> Observed:
        kind: Any = type(obj)
        if kind in read.ATOMS:
            return Observed("constant", value=obj if kind is not str and kind is not bytes else obj[:200])
        if kind is torch.device:
            return Observed("device", device=devices.device_named(obj))
        if kind is torch.dtype:
            return Observed("library", value=str(obj))
        if read.is_a(obj, ModuleType) or kind in _CALLABLES or read.is_a(obj, type):
            return Observed("library", value=name) if (name := _public_name(obj)) else Observed("other")
        types = _types(kind)
        if read.is_a(obj, torch.Tensor):
            shape = () if tensors.fact(obj, "is_nested") else tuple(tensors.fact(obj, "shape"))
            facts = (tensors.fact(obj, "requires_grad"), tensors.fact(obj, "is_leaf"), tensors.size_of(obj))
            return Observed("tensor", types, tensors.device_of(obj), tensors.dtype_of(obj), shape, *facts)
        if "numpy.ndarray" in types:
            return Observed(
                "array", types, dtype=tensors.array_dtype(obj), shape=read.library("numpy.ndarray").shape.__get__(obj)
            )
        if (typed := arrays.observed(obj, types)) is not None:
            return typed
        if read.package_of(kind) in ("pandas", "numpy"):
            return Observed("array", types, shape=(0,) if read.package_of(kind) == "pandas" else ())
        own = _is_the_users(kind)
        if read.is_a(obj, torch.nn.Module):
            return Observed("module", types, is_users=own)
        if (store := read.backing(obj)) is not None:
            sort: Any = "dict" if read.is_a(store, dict) else "tuple" if read.is_a(store, tuple) else "list"
            has_to = read.class_attribute(kind, "to") is not read.UNKNOWN
            return Observed(sort, types, size=read.length(obj), has_to=has_to)
        if kind is torch.Generator:
            return Observed(
                "object", types, members={"device": Observed("device", device=devices.device_named(obj.device))}
            )
        if (
            not own
            and read.class_attribute(kind, "to") is not read.UNKNOWN
            and not tensors.is_loader(obj)
            and not tensors.is_loader_group(obj)
        ):
            homes = set(map(tensors.device_of, Walk(_MEMBERS).tensors(obj)))  # a batch, such as one of graphs
            if len(homes) == 1:
                return Observed("object", types, homes.pop(), has_to=True)
        if read.is_a(obj, torch.distributions.Distribution):
            homes = set(map(tensors.device_of, Walk(_MEMBERS).tensors(obj)))
            return Observed("object", types, homes.pop() if len(homes) == 1 else None)
        is_plot = read.package_of(kind) in ("matplotlib", "mpl_toolkits")
        return Observed("object" if self._walk.sort(obj) is Sort.OBJECT or is_plot else "other", types, is_users=own)

    def _open(self, obj: Any, seen: Observed, depth: int) -> None:
        if seen.sort in ("list", "tuple", "dict"):
            entries = islice(read.entries(obj), _ITEMS if seen.size > 2 * _ITEMS else None)
            seen.items = {key: self.of(item, depth) for key, item in entries if type(key) in (str, int)}
        if seen.sort == "module":
            self._open_module(obj, seen, depth)
        elif tensors.is_optimizer(obj):
            homes = (tensors.device_of(state[key]) for _, state, key in tensors.optimizer_state(obj))
            seen.device = min(homes, key=lambda device: device != "cpu", default=None)
        elif (seen.sort == "object" and self._walk.sort(obj) is Sort.OBJECT) or seen.sort == "tuple":
            names = read.class_attribute(type(obj), "_fields") if seen.sort == "tuple" else None
            fields = (
                zip(names, obj, strict=False)
                if type(names) is tuple
                else ((step.name, one) for step, one in read.members(obj))
            )
            seen.members = self.each(dict(islice(fields, _MEMBERS)), depth)

    def _open_module(self, module: torch.nn.Module, seen: Observed, depth: int) -> None:
        """A library's model that is all on one device needs no closer look."""
        parts = [part for _, part in tensors.submodules(module)]
        weights = [weight for _, weight in tensors.weights(module)]
        homes = set(map(tensors.device_of, weights))
        seen.size = sum(map(tensors.size_of, weights))
        seen.dtype = next(map(tensors.dtype_of, weights), None)
        if (
            len(homes) <= 1
            and not any(_is_the_users(type(part)) or _plain_tensors(part) for part in parts)
            and not seen.types[0].startswith("torch.nn.Module")
        ):
            seen.device = next(iter(homes), None)
            return
        members = {step.name: value for step, value in read.members(module) if value is not None or seen.is_users}
        seen.buffers = frozenset(read.table(module, private.BUFFERS))
        own = [*read.table(module, private.PARAMETERS).values(), *read.table(module, private.BUFFERS).values()]
        seen.device = None if seen.is_users else next((tensors.device_of(one) for one in own if one is not None), None)
        seen.members = self.each(members, depth)


def _plain_tensors(module: torch.nn.Module) -> bool:
    return not tensors.moves_its_own(module) and any(
        type(value) is torch.Tensor for value in read.fields(module).values()
    )


@lru_cache(maxsize=1024)
def _types(kind: type) -> tuple[str, ...]:
    return tuple(_public_name(base) or f"__main__.{base.__name__}" for base in type.mro(kind)[:-1]) or (
        "builtins.object",
    )


def _is_the_users(obj: Any) -> bool:
    module = read.fields(sys.modules.get(_module_of(obj)))
    return _module_of(obj) == "__main__" or (type(file := module.get("__file__")) is str and not is_installed(file))


def _module_of(obj: Any) -> str:
    name = (
        read.fields(obj).get("__name__")
        if read.is_a(obj, ModuleType)
        else vars(type)["__module__"].__get__(obj)
        if read.is_a(obj, type)
        else obj.__module__
    )
    return name if type(name) is str else ""


def _public_name(obj: Any) -> str | None:
    """The shortest name under which a library offers it: `torch.nn.Linear`, and not where that is defined."""
    if not (module := _module_of(obj)) or _is_the_users(obj):
        return None
    if read.is_a(obj, ModuleType):
        return module
    name, parts = vars(type)["__name__"].__get__(obj) if read.is_a(obj, type) else obj.__name__, module.split(".")
    packages = (".".join(parts[:depth]) for depth in range(1, len(parts)))
    return f"{next((one for one in packages if read.fields(sys.modules.get(one)).get(name) is obj), module)}.{name}"
