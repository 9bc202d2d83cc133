"""For Undo: take what has been made since a fix to where the restored source would have made it."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...model.machine import lacks_float64
from ..live import devices, read, tensors
from .history import Run
from .homes import Path, Replay, home_of, value_at
from .move import Move
from .places import Place
from .transaction import Journal, Step


@dataclass(frozen=True)
class Story:
    """The notebook since a fix, told with the fix or without it."""

    homes: Mapping[str, str]  # where the variables were at the start
    cells: Sequence[Run]  # all that have run, for their functions
    runs: Sequence[Run]

    def outcome(self, namespace: Mapping[str, object]) -> dict[Path, str | None]:
        defined = (one for run in self.cells for one in run.cell.mentioning("def ")) if self.runs else ()
        replay = Replay(self.homes, {one.name: one for one in defined if isinstance(one, ast.FunctionDef)}, namespace)
        replay.run(statement for run in self.runs for statement in run.statements)
        return replay.assigned


class Latecomers(Step):
    """Reads the runs since the fix twice: as they went, and as they would have gone without it.

    Nothing moves unless the first reading agrees with where the object really is.
    """

    def __init__(self, namespace: dict[str, Any], fixed: Story, restored: Story) -> None:
        self._namespace = namespace
        is_now, would_be = fixed.outcome(namespace), restored.outcome(namespace)
        self._targets = {
            path: would_be.get(path) or "cpu"
            for path, home in is_now.items()
            # A variable from before the fix may need holding where it is, against the fix's own way back.
            if home and (home != would_be.get(path) or path[0] in restored.homes)
            if home == home_of(value_at(path, namespace))
        }

    def apply(self, journal: Journal) -> Iterable[Step]:
        groups = defaultdict(list)
        for path, there in self._targets.items():
            value = value_at(path, self._namespace)
            if (here := home_of(value)) is None or here == there or not _can_go(value, there):
                continue
            if devices.device_named(value):
                self._place(path).set(type(value)(there), journal)
            else:  # an object that keeps a device has put its own attributes there
                groups[there, "device" in read.fields(value), here].append(self._place(path))
        for (there, deep, here), places in groups.items():
            Move(tuple(places), there, deep, only_from=here).apply(journal)
        return ()

    def _place(self, path: Path) -> Place:
        return Place(self._place(path[:-1]) if path[1:] else self._namespace, path[-1])


def _can_go(value: object, device: str) -> bool:
    """Where the restored source would have failed, the object stays. fastai's follow their own default."""
    held = [part for _, part in tensors.contents(value) if read.is_a(part, torch.Tensor)]
    if lacks_float64(device) and any(tensors.dtype_of(one) in ("float64", "complex128") for one in held):
        return False
    is_fastais = tensors.is_learner(value) or tensors.is_loader_group(value)
    return devices.exists(device) and "meta" not in (device, home_of(value)) and not is_fastais
