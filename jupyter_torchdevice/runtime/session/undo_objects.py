"""Moves, for Undo, what has been made since a fix to where the restored source would have made it."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch

from ...flow.analysis import Analysis
from ...flow.final_devices import final_devices
from ...model.evidence import Evidence, Path
from ...model.machine import lacks_float64
from ...model.program import Program
from ...source.document import Document
from ..change.move import Move
from ..change.places import Namespace, place_at
from ..change.transaction import Journal, Step
from ..observe import devices, evidence, read, tensors
from ..observe.walk import Walk
from .runs import CellRun

_DEFINITIONS = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef


@dataclass(frozen=True)
class History:
    """The runs since a fix, with the fix in their text or without it."""

    start: Evidence
    cells: Sequence[CellRun]  # all that have run, for what they define
    runs: Sequence[CellRun]

    def outcome(self) -> dict[Path, str]:
        """The device that the runs leave each object on, by a trace of them."""
        if not self.runs:
            return {}
        lines = [f"import torch; torch.set_default_device({self.start.default_device!r})"]
        statements = (statement for run in self.cells for statement in run.cell.statements)
        lines += [ast.unparse(statement) for statement in statements if isinstance(statement, _DEFINITIONS)]
        program = Program([Document("\n".join(lines)), *(run.cell for run in self.runs)])
        return final_devices(Analysis.of(program, evidence.machine(), self.start).flow)


class MoveNewObjects(Step):
    """Moves each object from where the runs since the fix have put it to where they would have without the fix.

    Nothing moves unless the trace with the fix agrees with where the object really is.
    """

    def __init__(self, namespace: Namespace, fixed: History, restored: History) -> None:
        self._namespace, would_be = namespace, restored.outcome()
        self._targets = {
            path: (home, would_be[path])
            for path, home in fixed.outcome().items()
            # A variable from before the fix may need holding where it is, against the fix's own way back.
            if path in would_be and (home != would_be[path] or path[0] in restored.start.variables)
            if home in _homes_of(place_at(path, namespace).get())
        }

    def apply(self, journal: Journal) -> Iterable[Step]:
        groups = defaultdict(list)
        for path, (home, there) in self._targets.items():
            value = (place := place_at(path, self._namespace)).get()
            elsewhere = _homes_of(value) - {there}
            for here in (elsewhere if home == there else elsewhere & {home}) if _can_go(value, there) else ():
                if devices.device_named(value):
                    place.set(type(value)(there), journal)
                else:  # an object that keeps a device has put its own attributes there
                    deep = any(devices.device_variable(field.name, member) for field, member in read.members(value))
                    groups[there, deep, here].append(place)
        for (there, deep, here), places in groups.items():
            Move(tuple(places), there, deep, only_from=here).apply(journal)
        return ()


def _held_by(value: object) -> list[torch.Tensor]:
    if read.is_a(value, torch.nn.Module):
        return [weight for _, weight in tensors.weights(value)]
    return Walk(sys.maxsize).tensors(value)


def _homes_of(value: object) -> set[str]:
    """Where a tensor, a model or a container's tensors are, or what a device says."""
    return {named} if (named := devices.device_named(value)) else set(map(tensors.device_of, _held_by(value)))


def _can_go(value: object, device: str) -> bool:
    """Whether an object can be on a device. Where the restored source would have failed, the object stays."""
    is_too_wide = any(tensors.dtype_of(tensor) in ("float64", "complex128") for tensor in _held_by(value))
    if is_too_wide and lacks_float64(device):
        return False
    return devices.exists(device) and "meta" not in (device, *_homes_of(value))
