"""Look a qualified name up in the libraries' tables."""

from .arrays import ARRAYS
from .library import Library
from .name_table import NameTable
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
_BEHAVIOURS = NameTable(row for library in LIBRARIES for row in library.behaviours.items())


def behaviour_of(name: str) -> str:
    """Return the name of the behaviour in `flow.library` that a qualified name has."""
    return _BEHAVIOURS.get(name) or "unknown"


def is_listed(name: str) -> bool:
    """Whether a table has this very name, as opposed to a pattern that fits it."""
    return name in _BEHAVIOURS.entries


def canonical(name: str) -> str:
    """Return the one name by which the tables and the stubs know a module, a class or a function."""
    if not (stub := stub_for(name)):
        return _ALIASES.get(name, name)
    _, defined, attributes = split(name)
    rest = [defined, *attributes] if defined in stub.definitions else name.split(".")[1:]
    return ".".join([stub.package, *rest])
