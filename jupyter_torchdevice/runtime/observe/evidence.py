"""Write down what a live kernel shows, as plain facts. Nothing here runs the user's code."""

import re
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import torch

from ...flow.values import sole
from ...model.evidence import Evidence, Observed, Trait
from ...model.machine import ACCELERATORS, Machine
from ...source.document import Document
from .. import private
from ..adapters import adapters, traits_of
from . import devices, read, tensors
from .walk import Category, Walk

_BUDGET, _ITEMS, _MEMBERS, _DEEPEST = 4000, 12, 60, 8
_WORD = re.compile(r"[^\W\d]\w*")
_SORTS_WITH_PARTS = ("module", "object", "list", "tuple", "dict")
_CALLABLES = (FunctionType, BuiltinFunctionType)


def machine() -> Machine:
    """Return the machine that this kernel runs on."""
    return Machine(tuple(f"{kind}:{index}" for kind in ACCELERATORS for index in range(devices.count(kind))))


def default_device() -> str:
    return devices.device_named(private.default_device()) or "cpu"


def snapshot(namespace: Mapping[str, object]) -> Evidence:
    """Return the evidence for all the variables of a namespace, with no failure."""
    observer = Observer()
    seen = observer.each({name: value for name, value in dict(namespace).items() if str(name)[:1] != "_"})
    observer.finish()
    return Evidence(seen, default_device=default_device())


def names_in(cells: Iterable[Document]) -> list[str]:
    """Return every word of some cells that could be a name, in order."""
    return list(dict.fromkeys(word for cell in cells for word in _WORD.findall(cell.text)))


@dataclass
class _Summary:
    """The weights of a module and of all its submodules."""

    sizes: dict[int, int]  # of the weights, by id, since two layers may share one
    devices: set[str]
    dtype: str | None  # of the first weight
    is_plain: bool  # it has no class of the user's, and no tensor that `.to()` would skip
    trained: set[int]  # the ids of the weights that take a gradient
    traits: set[Trait]

    @classmethod
    def of_own_weights(cls, module: torch.nn.Module) -> "_Summary":
        """Sum up a module without its submodules."""
        own = list(tensors.own_weights(module).values())
        is_plain = not read.is_the_users(type(module)) and not _has_unregistered_tensors(module)
        dtype = tensors.dtype_of(own[0]) if own else None
        with private.no_torch_function():
            sizes = {id(weight): sum(size for _, size in tensors.storages(weight)) for weight in own}
            homes = set(map(str, set(map(tensors.raw_device, own))))
            trained = set(map(id, filter(tensors.raw_requires_grad, own)))
        return cls(sizes, homes, dtype, is_plain, trained, traits_of(module))

    def add(self, part: "_Summary") -> None:
        self.trained |= part.trained
        self.traits |= part.traits
        self.sizes |= part.sizes
        self.devices |= part.devices
        self.dtype = self.dtype or part.dtype
        self.is_plain &= part.is_plain


class Observer:
    """Turns live objects into `Observed` ones, nearest first, until its budget is spent.

    What it returns is complete only after `finish`.
    """

    def __init__(self) -> None:
        self._seen: dict[int, tuple[object, Observed]] = {}
        self._pending: deque[tuple[Any, Observed, int]] = deque()
        self._later: list[tuple[Mapping[str, object], dict[str, Observed]]] = []
        self._summaries: dict[int, _Summary] = {}
        self._walk = Walk(0)

    def each(self, variables: Mapping[Any, object], depth: int = 0) -> dict[Any, Observed]:
        """Describe each variable, by name."""
        return {name: self.of(value, depth) for name, value in variables.items()}

    def later(self, variables: Mapping[str, object]) -> dict[str, Observed]:
        """Observe variables that matter least, after all others. The result is filled in by `finish`."""
        self._later.append((variables, seen := dict[str, Observed]()))
        return seen

    def of(self, obj: object, depth: int = 0) -> Observed:
        """Describe an object, and queue it so that `finish` describes its parts."""
        if id(obj) not in self._seen:
            self._seen[id(obj)] = obj, (seen := self._glance(obj))
            is_opaque = seen.sort in ("object", "other", "array")
            seen.is_iterator = is_opaque and read.class_attribute(type(obj), "__next__") is not read.UNKNOWN
            has_parts = seen.sort in _SORTS_WITH_PARTS or (seen.sort == "other" and read.closure(obj))
            if has_parts and depth < _DEEPEST:
                self._pending.append((obj, seen, depth + 1))
        return self._seen[id(obj)][1]

    def finish(self) -> None:
        """Describe the parts of the queued objects as far as the budget goes, and let go of every live object."""
        for variables, filled in self._later:
            filled.update(self.each(variables, depth=_DEEPEST - 3))
        self._later.clear()
        while self._pending and len(self._seen) < _BUDGET:
            self._open(*self._pending.popleft())
        for obj, seen, _ in self._pending:
            if seen.sort == "module":
                seen.device = tensors.device_of_model(obj)
        self._seen.clear()
        self._summaries.clear()
        self._pending.clear()

    def _glance(self, obj: Any) -> Observed:
        """Describe an object without its parts."""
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
        if read.is_a(obj, torch.nn.Module):
            return Observed("module", types, is_users=read.is_the_users(kind))
        descriptions = filter(None, (adapter.observe(obj, types) for adapter in adapters()))
        return next(descriptions, None) or self._glance_at_object(obj, types)

    def _glance_at_object(self, obj: Any, types: tuple[str, ...]) -> Observed:
        kind = type(obj)
        has_to = read.class_attribute(kind, "to") is not read.UNKNOWN
        if (store := read.backing(obj)) is not None:
            sort: Any = "dict" if read.is_a(store, dict) else "tuple" if read.is_a(store, tuple) else "list"
            return Observed(sort, types, size=read.length(obj), has_to=has_to)
        if kind is torch.Generator:
            return Observed("object", types, members={"device": self._glance(obj.device)})
        is_users = read.is_the_users(kind)
        if has_to and not is_users and not tensors.is_loader(obj) and (device := _sole_device(obj)):
            return Observed("object", types, device, has_to=True)  # a batch, such as one of graphs
        if read.is_a(obj, torch.distributions.Distribution):
            return Observed("object", types, _sole_device(obj))
        is_open = self._walk.category(obj) is Category.OBJECT
        return Observed("object" if is_open else "other", types, is_users=is_users)

    def _open(self, obj: Any, seen: Observed, depth: int) -> None:
        """Fill in an object's items and members."""
        if seen.sort in ("list", "tuple", "dict"):
            for key, item in islice(read.entries(obj), _ITEMS if seen.size > 2 * _ITEMS else None):
                if type(key) in (str, int):
                    seen.items[key] = self.of(item, depth)
                else:
                    seen.unnamed.append(self.of(item, depth))
        if seen.sort == "module":
            self._open_module(obj, seen, depth)
        elif tensors.is_optimizer(obj):
            placed = (tensors.device_of(state[key]) for _, state, key in tensors.optimizer_state(obj))
            seen.device = min(placed, key=lambda device: device != "cpu", default=None)
        else:
            seen.members = self.each(dict(islice(self._members(obj, seen), _MEMBERS)), depth)

    def _members(self, obj: Any, seen: Observed) -> Iterable[tuple[str, object]]:
        if type(obj) is FunctionType:
            return ((name, read.contents_of(cell)) for name, cell in read.closure(obj).items())
        if seen.sort == "tuple" and type(names := read.class_attribute(type(obj), "_fields")) is tuple:
            return zip(names, obj, strict=False)
        has_fields = seen.sort == "tuple" or (seen.sort == "object" and self._walk.category(obj) is Category.OBJECT)
        return ((step.name, member) for step, member in read.members(obj)) if has_fields else ()

    def _open_module(self, module: torch.nn.Module, seen: Observed, depth: int) -> None:
        """Fill in a module's members, unless it is a library's model that is all on one device."""
        summary = self._summary(module)
        seen.size, seen.dtype = sum(summary.sizes.values()), summary.dtype
        seen.trained_size, seen.traits = sum(map(summary.sizes.__getitem__, summary.trained)), frozenset(summary.traits)
        if len(summary.devices) <= 1 and summary.is_plain and not seen.types[0].startswith("torch.nn.Module"):
            seen.device = next(iter(summary.devices), None)
            return
        members = {step.name: value for step, value in read.members(module) if value is not None or seen.is_users}
        seen.buffers = frozenset(read.table(module, private.BUFFERS))
        seen.device = (
            None if seen.is_users else next(map(tensors.device_of, tensors.own_weights(module).values()), None)
        )
        seen.members = self.each(members, depth)

    def _summary(self, module: torch.nn.Module) -> _Summary:
        """Sum up a module's weights. Each submodule is read once, however many models and frames lead to it."""
        if id(module) not in self._summaries:
            whole = self._summaries[id(module)] = _Summary.of_own_weights(module)
            for child in tensors.children(module).values():
                whole.add(self._summary(child))
        return self._summaries[id(module)]


def _sole_device(obj: object) -> str | None:
    """Return the one device of the models in an object, such as a pipeline, or else of its tensors."""
    if models := [part for part in read.fields(obj).values() if read.is_a(part, torch.nn.Module)]:
        return sole(filter(None, map(tensors.device_of_model, models)))
    return sole(map(tensors.device_of, Walk(_MEMBERS).tensors(obj)))


def _has_unregistered_tensors(module: torch.nn.Module) -> bool:
    has_any = id(torch.Tensor) in map(id, map(type, read.fields(module).values()))  # a metaclass may define `==`
    return has_any and not tensors.moves_plain_attributes(module)


@lru_cache(maxsize=1024)
def _types(kind: type) -> tuple[str, ...]:
    """Return the qualified names of a class and of its bases."""
    bases = type.mro(kind)[:-1] or [object]
    return tuple(_public_name(base) or f"__main__.{base.__name__}" for base in bases)


def _public_name(definition: Any) -> str | None:
    """Return the shortest name under which a library offers a class, a function or a module: `torch.nn.Linear`."""
    if not (module := read.module_of(definition)) or read.is_the_users(definition):
        return None
    if read.is_a(definition, ModuleType):
        return module
    name = read.class_name(definition) if read.is_a(definition, type) else definition.__name__
    packages = accumulate(module.split("."), "{}.{}".format)
    offering = (package for package in packages if read.library(f"{package}.{name}") is definition)
    return f"{next(offering, module)}.{name}"
