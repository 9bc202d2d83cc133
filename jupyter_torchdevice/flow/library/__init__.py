"""What calls of a library do. `knowledge` gives each name a behaviour, and these modules say what each one means."""

from . import (
    arrays,
    builtins,
    containers,
    data,
    factories,
    frameworks,
    functions,
    hooks,
    machine,
    modules,
    moves,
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
    "frameworks",
    "functions",
    "hooks",
    "machine",
    "modules",
    "moves",
    "saving",
    "sharing",
    "tensors",
    "training",
    "unread",
]
