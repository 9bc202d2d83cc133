"""What calls of a library do. `libraries` gives each name a behaviour, and these modules say what each one means."""

from . import (
    arrays,
    builtins,
    containers,
    data,
    factories,
    functions,
    hooks,
    machine,
    modules,
    moves,
    primitives,
    saving,
    sharing,
    tensors,
    training,
    unread,
)
from .registry import BEHAVIOURS

__all__ = [
    "BEHAVIOURS",
    "arrays",
    "builtins",
    "containers",
    "data",
    "factories",
    "functions",
    "hooks",
    "machine",
    "modules",
    "moves",
    "primitives",
    "saving",
    "sharing",
    "tensors",
    "training",
    "unread",
]
