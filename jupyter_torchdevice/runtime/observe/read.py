"""Read attributes and items from where they are stored: no property, `__getattr__` or `__iter__` runs."""

import sys
from collections import UserDict, UserList, deque
from collections.abc import Iterator, Sequence
from functools import partial
from types import CellType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, TypeGuard, TypeVar

import torch

from ...model.evidence import Attribute
from ...source.files import is_installed
from .. import private
from ..adapters import adapters

T = TypeVar("T")


class _Unreadable:
    """Stands for a value that cannot be had without running code."""


UNKNOWN: Any = _Unreadable()
ATOMS = frozenset({int, float, complex, bool, str, bytes, type(None)})

# Through `type`'s own descriptors, which a metaclass cannot intercept.
mro, class_fields, class_name, _class_module = (
    vars(type)[name].__get__ for name in ("__mro__", "__dict__", "__name__", "__module__")
)


def is_a(obj: object, kind: type[T]) -> TypeGuard[T]:
    """Do as `isinstance` does, without asking a proxy object for its `__class__`."""
    return type.__subclasscheck__(kind, type(obj))


def library(path: str) -> Any:
    """Return what a qualified name such as `numpy.ndarray` names, or UNKNOWN if its module has not been imported."""
    module, _, name = path.rpartition(".")
    return fields(imported).get(name, UNKNOWN) if (imported := sys.modules.get(module)) is not None else UNKNOWN


def is_from(obj: object, *paths: str) -> bool:
    """Tell whether `obj` is an instance of one of these library classes."""
    return any(is_a(kind := library(path), type) and is_a(obj, kind) for path in paths)


def type_name(obj: object) -> str:
    return str(class_name(type(obj)))


def class_attribute(kind: type, name: str) -> Any:
    """Return what a class or one of its bases defines under a name, unbound, or UNKNOWN."""
    for base in mro(kind):
        if name in (table := class_fields(base)):
            return table[name]
    return UNKNOWN


def module_of(definition: Any) -> str:
    """Return the name of the module that defines a class or a function, or a module's own name."""
    if is_a(definition, ModuleType):
        name = fields(definition).get("__name__")
    else:
        name = _class_module(definition) if is_a(definition, type) else definition.__module__
    return name if type(name) is str else ""


def package_of(kind: type) -> str:
    return module_of(kind).partition(".")[0]


def is_the_users(definition: object) -> bool:
    """Tell whether a class, a function or a module is from the notebook or from one of the user's own files."""
    name = module_of(definition)
    file = fields(definition if is_a(definition, ModuleType) else sys.modules.get(name)).get("__file__")
    return name == "__main__" or (type(file) is str and not is_installed(file))


def fields(obj: object) -> dict[str, Any]:
    """Return an object's own `__dict__`, or an empty one."""
    descriptor = class_attribute(type(obj), "__dict__")
    is_built_in = type(descriptor) in (GetSetDescriptorType, MemberDescriptorType)
    return own if is_built_in and type(own := descriptor.__get__(obj)) is dict else {}


def slots(kind: type) -> list[Any]:
    """Return the descriptor of each slot of a class and of its bases."""
    tables = (table for table in map(class_fields, mro(kind)) if "__slots__" in table)
    return [slot for table in tables for slot in table.values() if type(slot) is MemberDescriptorType]


def closure(obj: object) -> dict[str, CellType]:
    """Return the cells of a function's closure by name. A path goes through them as if they were attributes."""
    return dict(zip(obj.__code__.co_freevars, obj.__closure__ or (), strict=True)) if type(obj) is FunctionType else {}


def contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has not been assigned
        return UNKNOWN


def _slot_value(slot: Any, obj: object) -> Any:
    try:
        return slot.__get__(obj)
    except AttributeError:
        return UNKNOWN


def table(module: object, name: str) -> dict[str, Any]:
    """Return a module's parameters, buffers or submodules. A scripted module keeps them behind a wrapper."""
    found = fields(module).get(name)
    if is_a(found, dict):
        return found
    return dict(found.items()) if found is not None and package_of(type(found)) == "torch" else {}


def attribute(obj: object, name: str, _hops: int = 4) -> Any:
    """Return what `obj.name` would give, or UNKNOWN."""
    if is_a(obj, type):
        return _bound(class_attribute(obj, name), None, obj)
    if cell := closure(obj).get(name):
        return contents_of(cell)
    if name in (own := fields(obj)):
        return own[name]
    if obj is UNKNOWN or is_a(obj, ModuleType):
        return UNKNOWN
    if is_a(obj, torch.nn.Module):
        for entries in (table(obj, table_name) for table_name in private.MODULE_TABLES):
            if name in entries:
                return entries[name]
    if name == "device" and private.DEVICE_FIELD in own:
        return own[private.DEVICE_FIELD]
    if is_a(obj, tuple) and type(names := class_attribute(type(obj), "_fields")) is tuple and name in names:
        return item(obj, names.index(name))
    if (found := class_attribute(type(obj), name)) is not UNKNOWN:
        return _bound(found, obj, type(obj))
    if class_attribute(type(obj), "__getattr__") is UNKNOWN or not _hops:
        return UNKNOWN
    # The usual work of a `__getattr__`: to look in a mapping, or to ask a wrapped object.
    if is_a(backing(obj), dict):
        return item(obj, name)
    delegates = (class_attribute(type(obj), adapter.delegate) for adapter in adapters())
    wrapped = next((member for member in delegates if type(member) is str), private.COMPILED_ORIGINAL)
    return UNKNOWN if wrapped == name else attribute(attribute(obj, wrapped, _hops - 1), name, _hops - 1)


def _bound(found: Any, obj: object, kind: type) -> Any:
    """Bind a class attribute as Python would, or return UNKNOWN if that takes a descriptor that runs code."""
    if type(found) is FunctionType:
        return found if obj is None else MethodType(found, obj)
    if type(found) is staticmethod:
        return found.__func__
    if type(found) is classmethod:
        return MethodType(found.__func__, kind)
    if type(found) is MemberDescriptorType and obj is not None:
        return _slot_value(found, obj)
    return found if class_attribute(type(found), "__get__") is UNKNOWN else UNKNOWN


_SEQUENCES: tuple[Any, ...] = (list, tuple, deque)


def backing(obj: object) -> Any:
    """Return the built-in container that holds an object's items, or None."""
    if is_a(obj, dict) or any(is_a(obj, kind) for kind in _SEQUENCES):
        return obj
    if is_a(obj, UserDict) or is_a(obj, UserList):
        return fields(obj).get("data")
    for adapter in adapters():
        for list_class, name in adapter.lists.items():
            if is_from(obj, list_class):
                return found if type(found := fields(obj).get(name)) is list else None
    if is_a(obj, torch.nn.ModuleDict):
        return table(obj, private.SUBMODULES)
    if is_a(obj, torch.nn.ModuleList) or is_a(obj, torch.nn.Sequential):
        return list(table(obj, private.SUBMODULES).values())
    return None


def base_of(container: object) -> Any:
    """Return the built-in type whose methods read a container without asking its subclass."""
    return next(kind for kind in (dict, *_SEQUENCES, set, frozenset) if is_a(container, kind))


def length(obj: object) -> int:
    return 0 if (store := backing(obj)) is None else int(base_of(store).__len__(store))


def entries(obj: object) -> Iterator[tuple[Any, Any]]:
    """Yield a container's keys or indices, with their values."""
    if (store := backing(obj)) is None:
        return iter(())
    return iter(dict.items(store)) if is_a(store, dict) else enumerate(base_of(store).__iter__(store))


def item(obj: object, key: object) -> Any:
    """Return what `obj[key]` would give, or UNKNOWN."""
    store = backing(obj)
    if is_a(store, dict):
        return dict.get(store, key, UNKNOWN) if type(key) in ATOMS else UNKNOWN
    if store is not None and type(key) is int and -length(store) <= key < length(store):
        return base_of(store).__getitem__(store, key)
    return UNKNOWN


def members(obj: object) -> Iterator[tuple[Attribute, Any]]:
    """Yield an object's attributes. A module's parameters, buffers and children come under their own names."""
    own = fields(obj)
    if is_a(obj, torch.nn.Module) and all(name in own for name in private.MODULE_TABLES):
        tables: Sequence[dict[str, Any]] = [table(obj, name) for name in private.MODULE_TABLES]
        own = {name: value for name, value in own.items() if name not in _MODULE_INTERNALS}
    else:
        tables = ()
    if is_a(obj, partial):
        own = {"keywords": attribute(obj, "keywords"), **own}
    for entries in (*tables, own):
        yield from ((Attribute(name), value) for name, value in list(entries.items()) if type(name) is str)
    yield from ((Attribute(slot.__name__), _slot_value(slot, obj)) for slot in slots(type(obj)))


_MODULE_INTERNALS = frozenset(vars(torch.nn.Module()))
