"""Find what code can get at from an object: its parts, and the variables that its functions and methods use."""

import dis
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ...source.files import code_objects, is_installed
from . import read
from .walk import Category, Walk, each_once

# A longer container is taken for data, and is not searched for functions and arrays.
_FEW = 1000


def reachable(roots: Iterable[object], through_code: bool, barred: tuple[str, ...] = ()) -> Iterator[Any]:
    """Yield the roots and all that they lead to, each once, but no instance of the library classes in `barred`."""
    walk = Walk(sys.maxsize)

    def allowed(objects: Iterable[object]) -> Iterator[object]:
        return (obj for obj in objects if type(obj) not in read.ATOMS and not read.is_from(obj, *barred))

    def parts_of(obj: object) -> Iterator[object]:
        is_open = walk.category(obj) in (Category.CONTAINER, Category.OBJECT)
        children = [child for _, child in walk.children(obj)] if is_open else []
        return allowed([*children, *(_behind_code(obj, walk) if through_code else ())])

    return each_once(allowed(roots), parts_of)


def globals_of(function: FunctionType) -> list[str]:
    """Return the global variables that one of the user's own functions may use."""
    if is_installed(function.__code__.co_filename):
        return []
    instructions = chain.from_iterable(map(dis.get_instructions, code_objects(function.__code__)))
    names = {instruction.argval for instruction in instructions if instruction.opname.endswith("_GLOBAL")}
    return sorted(names & function.__globals__.keys())


def _behind_code(obj: Any, walk: Walk) -> Iterator[object]:
    """Yield the parts that a walk for tensors leaves out: functions and classes, and the variables that they use."""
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
        if read.is_the_users(obj):
            yield from (*read.class_fields(obj).values(), *read.mro(obj))
    elif walk.category(obj) in (Category.CONTAINER, Category.OBJECT):
        yield type(obj)
        if read.length(obj) <= _FEW:
            yield from (part for _, part in (*read.members(obj), *read.entries(obj)))
