"""`out-of-memory`: who holds the device's memory, and how to need less of it."""

import ast
import math
import re
from collections.abc import Iterator
from typing import Any

from ...locate.dependencies import read_by
from ...locate.values import is_trainable
from ...model.devicemap import Row, format_bytes
from ...model.diagnosis import Culprit
from ...runtime import namespace
from ...runtime.apply.move import Move
from ...runtime.apply.places import Place
from ...runtime.apply.release import Release
from ...runtime.apply.steps import Convert
from ...runtime.live import devices, read
from ...source import changes, syntax
from .. import batch_size
from ..collected import collect_on_cpu
from ..graphs import kept_graphs, no_grad
from ..plan import Finding, Inquiry, Remedy, listing

_UNITS = {"b": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_MOST_HALVINGS, _MOST_FIXES, _MOST_PARKED, _MOST_MEMBERS = 4, 3, 3, 12


def examine(inquiry: Inquiry) -> Finding:
    shortage = _Shortage(inquiry)
    graphs = list(kept_graphs(inquiry))
    savings = [*graphs, no_grad(inquiry), collect_on_cpu(inquiry, shortage.device, shortage.missing)]
    savings += [shortage.old_value(), batch_size.halve(inquiry, shortage.halvings)]
    # The failed cell's frames are released by any re-run, so only the history counts as a gain.
    release = shortage.release()
    ordered = [release, *savings] if shortage.in_history >= shortage.missing else [*savings, release]
    remedies = [one for one in (*ordered, shortage.park()) if one][:_MOST_FIXES]

    holders = shortage.holders(graphs)
    asked = f" for {format_bytes(shortage.wanted)} more" if shortage.wanted else ""
    summary = f"{shortage.device} has no room{asked}."
    why = "Variables hold little of its memory. The rest went to this cell's own work."
    if holders and holders[0][0] >= shortage.used / 4:
        summary, why = f"{summary} {holders[0][1].name} holds the most.", "These hold its memory, largest first."
    return Finding(summary, why, [culprit for _, culprit in holders], remedies)


class _Shortage:
    """All sizes are bytes on the device that ran out."""

    def __init__(self, inquiry: Inquiry) -> None:
        self.inquiry, failure = inquiry, inquiry.failure
        index = re.search(r"GPU +(\d+)", failure.message)
        self.device = f"{devices.kind_of(devices.best())}:{index[1] if index else 0}"
        asked = re.search(r"(?:Tried to allocate|Invalid buffer size:) ([\d.]+) (\w)", failure.message)
        self.wanted = int(float(asked[1]) * _UNITS.get(asked[2].lower(), 1)) if asked else 0

        names = syntax.names_in(failure.cell.parsed) if failure.cell.parsed else ()
        self.map = namespace.map_of(namespace.current_shell(), first=sorted(names))
        memory = self.map.memory.get(self.device)
        self.used, self.free = (memory.used, memory.free) if memory else (0, 0)
        self.missing = max(self.wanted - self.free, 1)
        rows = (row for row in self.map.rows if row.role != "traceback")  # those frames are this cell's own work
        self.rows = sorted(filter(self._size, rows), key=self._size, reverse=True)
        self.outputs = {row.name: int(found[1]) for row in self.rows if (found := re.match(r"Out\[(\d+)\]", row.name))}
        self.in_traceback = failure.held_before.get(self.device, 0)
        self.in_history = self.in_traceback + sum(self._size(row) for row in self.rows if row.name in self.outputs)

    def _size(self, row: Row) -> int:
        return row.bytes.get(self.device, 0)

    @property
    def halvings(self) -> int:
        """How often a batch has to be halved for the failed allocation to fit."""
        ratio = self.wanted / self.free if 0 < self.free < self.wanted else 2
        return min(math.ceil(math.log2(ratio)), _MOST_HALVINGS)

    def holders(self, graphs: list[Remedy]) -> list[tuple[int, Culprit]]:
        """Largest first."""
        sizes = [(self._size(row), row.name, row.description) for row in self.rows]
        sizes += [(self.in_traceback, "the previous traceback", "frames")] if self.in_traceback else []
        found = [(size, Culprit(name, self.device, what, format_bytes(size))) for size, name, what in sizes]
        found += [(self.map.unnamed(self.device), remedy.culprits[0]) for remedy in graphs]
        return sorted(found, key=lambda pair: -pair[0])

    def release(self) -> Remedy | None:
        """Free what only IPython's history holds."""
        if not self.in_history:
            return None
        numbers = tuple(sorted(set(self.outputs.values())))
        what = listing([f"Out[{number}]" for number in numbers] + (["the old traceback"] if self.in_traceback else []))
        label = f"Release {format_bytes(self.in_history)} that only {what} held"
        return Remedy("release-history", label, steps=[Release(numbers)], button="Release history", irreversible=what)

    def old_value(self) -> Remedy | None:
        """`x = ...` needs room for the new x while the old one is still there."""
        if not (top := self.inquiry.failure.top):
            return None
        match statement := top.outermost_statement():
            case ast.Assign([ast.Name(name), *_], value) if name not in syntax.names_in(value):
                size = sum(self._size(row) for row in self.rows if row.name == name and row.role == "tensor")
            case _:
                return None
        if size < self.missing:
            return None
        return Remedy(
            "delete-variable",
            f"Drop the old {name} before making the new one",
            changes.insert_before(top.document, statement, f"{name} = None"),
            [Convert(Place(top.scope.namespace, name), lambda _: None)],
            button=f"Delete the old {name}",
            irreversible=f"the old {name}",
        )

    def park(self) -> Remedy | None:
        """Make room by moving what this cell does not need to the CPU, which loses nothing."""
        top, variables = self.inquiry.failure.top, self.inquiry.failure.namespace
        unneeded = variables.keys() - read_by(self.inquiry.dependencies.upstream)
        places = {name: place for variable in unneeded for name, place in _places_in(variables, variable)}
        idle = [row for row in self.rows if row.name in places and row.role in ("tensor", "model") and not row.graph]
        idle = [row for row in idle if not is_trainable(places[row.name].get())]
        choices = (idle[:count] for count in range(1, _MOST_PARKED + 1))
        chosen = next((rows for rows in choices if sum(map(self._size, rows)) >= self.missing), None)
        if not top or not chosen:
            return None
        lines = [f"{row.name}.cpu()" if row.role == "model" else f"{row.name} = {row.name}.cpu()" for row in chosen]
        action = f"Move {listing(row.name for row in chosen)}"
        return Remedy(
            "make-room",
            f"{action} to the CPU, since this cell does not use it",
            changes.insert_before(top.document, top.outermost_statement(), *lines),
            [Move(tuple(places[row.name] for row in chosen), "cpu")],
            button=f"{action} to CPU",
        )


def _places_in(variables: dict[str, Any], name: str) -> Iterator[tuple[str, Place]]:
    """The variable, and its items if it is a small list or dict, such as one of the models from earlier runs."""
    yield name, (place := Place(variables, name))
    if type(group := variables[name]) in (list, dict) and len(group) <= _MOST_MEMBERS:
        keys = (key for key, _ in read.entries(group) if read.can_be_written(key))
        yield from ((read.spell(name, [key]), Place(place, key)) for key in keys)
