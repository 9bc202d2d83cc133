"""The behaviours: functions that trace a library call. The tables in `libraries` say which name has which."""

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
