"""What code can get at from an object: its parts, and the variables that its functions and methods use."""

import dis
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ...source.files import code_objects, is_installed
from . import read
from .walk import Sort, Walk

# A longer container is taken for data, and is not searched for functions and arrays.
_FEW = 1000
# Through `type`'s own descriptors, which a metaclass cannot intercept.
_bases, _class_fields = (vars(type)[name].__get__ for name in ("__bases__", "__dict__"))


def reachable(roots: Iterable[object], through_code: bool, barred: tuple[str, ...] = ()) -> Iterator[Any]:
    """The roots and all that they lead to, each once. It does not go through the library classes in `barred`."""
    walk = Walk(sys.maxsize)
    found = {id(root): root for root in roots if not read.is_from(root, *barred)}
    pending = list(found.values())
    while pending:
        yield (obj := pending.pop())
        is_open = walk.sort(obj) in (Sort.CONTAINER, Sort.OBJECT)
        parts = [child for _, child in walk.children(obj)] if is_open else []
        for part in [*parts, *(_behind_code(obj, walk) if through_code else ())]:
            if type(part) not in read.ATOMS and id(part) not in found and not read.is_from(part, *barred):
                found[id(part)] = part
                pending.append(part)


def globals_of(function: FunctionType) -> list[str]:
    """The global variables that one of the user's own functions may use."""
    if is_installed(function.__code__.co_filename):
        return []
    steps = (step for code in code_objects(function.__code__) for step in dis.get_instructions(code))
    names = {step.argval for step in steps if step.opname.endswith("_GLOBAL")}
    return sorted(names & function.__globals__.keys())


def _behind_code(obj: Any, walk: Walk) -> Iterator[object]:
    """What a walk for tensors leaves out."""
    if type(obj) is FunctionType:
        yield from (obj.__globals__[name] for name in globals_of(obj))
        yield from map(read.contents_of, obj.__closure__ or ())  # a library's decorator keeps the user's function there
        yield from (*(obj.__defaults__ or ()), *(obj.__kwdefaults__ or {}).values())
    elif type(obj) in (MethodType, staticmethod, classmethod):
        yield obj.__func__
    elif type(obj) is partial:
        yield from (obj.func, *obj.args)
    elif read.is_a(obj, ModuleType):
        if read.is_the_users(obj):
            yield from (value for name, value in read.fields(obj).items() if name != "__builtins__")
    elif read.is_a(obj, type):
        if read.is_the_users(sys.modules.get(read.package_of(obj))):
            yield from (*_class_fields(obj).values(), *_bases(obj))
    elif walk.sort(obj) in (Sort.CONTAINER, Sort.OBJECT):
        yield type(obj)
        if read.length(obj) <= _FEW:
            yield from (part for _, part in (*read.members(obj), *read.entries(obj)))
