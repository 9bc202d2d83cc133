"""What the rest of the runtime may ask about the live objects of a library other than PyTorch.

Each file in `runtime/libraries/` defines one `ADAPTER`, so adding a library there is adding a file.
"""

import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from types import FrameType
from typing import Any, ClassVar, NamedTuple

from ..model.actions import Action
from ..model.devicemap import DeviceMap
from ..model.evidence import Failure, Observed, Trait
from .map_button import MapButton


class PlannedMove(NamedTuple):
    """A move that a library will make by itself, with the sentence that tells of it under the device map."""

    device: str
    note: str


class Adapter:
    """What is peculiar to one library's objects. It never imports the library, and knows classes by qualified name."""

    # Its classes that are a "learner" (which holds a `model`), an "optimizer" or a "loader".
    roles: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # Its classes that act as lists, each with the attribute that holds the real list.
    lists: ClassVar[Mapping[str, str]] = {}
    # The class attribute that names the member to which `__getattr__` delegates.
    delegate = ""
    # The attribute in which its optimizers keep their lists of parameters.
    parameter_lists = ""
    # The attribute of its loaders whose value holds `num_workers`.
    worker_settings = ""
    # How the names of the modules that load its batches begin.
    loader_modules: tuple[str, ...] = ()
    # For each action that is about this library alone, the function that returns its steps.
    steps: ClassVar[Mapping[type[Action], Callable[[Any, dict[str, Any]], list[Any]]]] = {}

    def observe(self, obj: Any, types: tuple[str, ...]) -> Observed | None:
        """Describe one of the library's objects, or return None to have it read like any other."""
        return None

    def traits_of(self, module: Any) -> Iterable[Trait]:
        """Say what the library has done to a module itself, apart from its layers, or could do."""
        return ()

    def loaders_in(self, obj: object) -> list[object]:
        """Return the loaders in one of the library's groups of loaders."""
        return []

    def why_on_cpu(self) -> str:
        """Name the live setting that keeps the library on the CPU, and say how to undo it. Return "" if none does."""
        return ""

    def planned_move(self, name: str, learner: object) -> PlannedMove | None:
        """Return the move to an accelerator that the library will make of a learner whose model is on the CPU."""
        return None

    def switches(self) -> Iterable[MapButton]:
        """Return the library's switches, which are shown under the device map on a machine with an accelerator."""
        return ()

    def after_failure(self, failure: Failure, frames: Sequence[FrameType]) -> Failure:
        """Keep what a failed call of the library would lose, and return the failure with all that its card needs."""
        return failure

    def unload(self) -> None:
        """Drop all that has been kept of the library's objects, since the extension is being unloaded."""


@cache
def adapters() -> tuple[Adapter, ...]:
    """Return the adapter of every library. Call it only once the user has imported torch."""
    folder = import_module(f"{__package__}.libraries")
    names = (f"{folder.__name__}.{module.name}" for module in pkgutil.iter_modules(folder.__path__))
    return tuple(import_module(name).ADAPTER for name in names)


def adapters_in_use() -> tuple[Adapter, ...]:
    """Return the adapter of every library, or none if the user has not imported torch."""
    return adapters() if "torch" in sys.modules else ()


@cache
def classes_with_role(role: str) -> tuple[str, ...]:
    """Return the qualified names of every library's classes that have a role, such as "loader"."""
    return tuple(name for adapter in adapters() for name in adapter.roles.get(role, ()))


def traits_of(module: object) -> set[Trait]:
    """Return what any library has done to a module itself, or could do."""
    return {trait for adapter in adapters() for trait in adapter.traits_of(module)}


def planned_moves(device_map: DeviceMap, variables: Mapping[str, object]) -> dict[str, PlannedMove]:
    """Return, by name, each learner of a map that is on the CPU only until its library uses it."""
    return {
        row.name: move
        for row in device_map.rows
        if row.role == "learner" and "cpu" in row.homes
        for adapter in adapters()
        if (move := adapter.planned_move(row.name, variables.get(row.name)))
    }


def reasons_to_stay_on_cpu() -> tuple[str, ...]:
    """Return a sentence for each live setting that keeps a library on the CPU."""
    return tuple(filter(None, (adapter.why_on_cpu() for adapter in adapters())))


def after_failure(failure: Failure, frames: Sequence[FrameType]) -> Failure:
    """Let each library add to a failure what only its live frames can tell."""
    for adapter in adapters():
        failure = adapter.after_failure(failure, frames)
    return failure
