"""Look a qualified name up in the libraries' tables."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from .arrays import ARRAYS
from .library import Library
from .python import PYTHON
from .pytorch import TORCH
from .stub_files import split, stub_for

# What stubs are made of. stubs/tracing.py describes each.
PRIMITIVES = Library(
    {
        "model": "tracing.Model",
        "record": "tracing.Record",
        "best-device": "tracing.best_device",
        "unknown-value": "tracing.unknown",
        "harmless": "tracing.plain",
        "new-array": "tracing.new_array",
        "new-tensor": "tracing.{new_tensor,some_tensors}",
        "copying-factory": "tracing.tensor_of_singles",
        "send": "tracing.sent_to",
        "meet": "tracing.meet",
        "note-effect": "tracing.effect",
        "is-known": "tracing.is_known",
        "surely": "tracing.surely",
        "call-own": "tracing.call_own",
        "store-arguments": "tracing.store_arguments",
        "add-method": "tracing.add_method",
    }
)
LIBRARIES = (PYTHON, TORCH, ARRAYS, PRIMITIVES)
_ALIASES = {alias: name for library in LIBRARIES for alias, name in library.aliases.items()}
_CHOICES = re.compile(r"\{([^}]*)\}")


def _expanded(pattern: str) -> Iterator[str]:
    if not (found := _CHOICES.search(pattern)):
        yield pattern
        return
    for choice in found[1].split(","):
        yield from _expanded(pattern[: found.start()] + choice + pattern[found.end() :])


def listed(row: str) -> list[str]:
    """The names in a row of a table, where `a.{b,c}` is short for two."""
    return [name for one in re.sub(r",\s+", ",", row).split() for name in _expanded(one)]


@cache
def _tables() -> tuple[dict[str, str], list[tuple[str, str, str]]]:
    """The outright names; and the patterns, longest first, each with the text before its first wildcard."""
    rows = ((names, what) for library in LIBRARIES for what, names in library.behaviours.items())
    every = {name: what for names, what in rows for name in listed(names)}
    patterns = sorted((name for name in every if "*" in name or "?" in name), key=len, reverse=True)
    return every, [(re.split(r"[*?]", pattern)[0], pattern, every[pattern]) for pattern in patterns]


@cache
def behaviour_of(name: str) -> str:
    outright, patterns = _tables()
    if name in outright:
        return outright[name]
    matches = (what for start, pattern, what in patterns if name.startswith(start) and _matches(name, pattern))
    return next(matches, "unknown")


def is_listed(name: str) -> bool:
    """Whether a table has this very name, as opposed to a pattern that fits it."""
    return name in _tables()[0]


def _matches(name: str, pattern: str) -> bool:
    """Most patterns have one wildcard, and need no regular expression to be compiled."""
    head, _, tail = pattern.partition("*")
    return name[len(head) :].endswith(tail) if "*" not in tail and "?" not in pattern else fnmatchcase(name, pattern)


def canonical(name: str) -> str:
    """Return the one name by which the tables and the stubs know a module, a class or a function."""
    if not (stub := stub_for(name)):
        return _ALIASES.get(name, name)
    _, defined, attributes = split(name)
    rest = [defined, *attributes] if defined in stub.definitions else name.split(".")[1:]
    return ".".join([stub.package, *rest])
