"""`out-of-memory`: who holds the device's memory, and how to need less of it."""

import ast
import math
import re

import torch

from ... import namespace
from ...apply.move import Move
from ...apply.places import Place
from ...apply.release import Release
from ...apply.steps import Convert
from ...devicemap import DeviceMap, Row, format_bytes
from ...diagnosis import Culprit
from ...live import devices, read, tensors
from ...source import changes, syntax
from .. import loaders
from ..graphs import kept_graphs, no_grad
from ..plan import Finding, Inquiry, Remedy, listing

_UNITS = {"b": 1, "k": 2**10, "m": 2**20, "g": 2**30}


def examine(inquiry: Inquiry) -> Finding:
    message = inquiry.failure.message
    held = namespace.map_of(
        namespace.current_shell(), first=sorted(syntax.names_in(inquiry.failure.cell.parsed or ast.Pass()))
    )
    index = re.search(r"GPU +(\d+)", message)
    device = f"{devices.kind_of(devices.best())}:{index[1] if index else 0}"
    wanted = _size(r"(?:Tried to allocate|Invalid buffer size:)", message)
    free = held.memory[device].free if device in held.memory else 0
    short = max(wanted - free, 1)

    rows = [row for row in held.rows if row.bytes.get(device)]
    rows.sort(key=lambda row: -row.bytes[device])
    sized = [
        (row.bytes[device], Culprit(row.name, device, row.description, format_bytes(row.bytes[device]))) for row in rows
    ]
    graphs = list(kept_graphs(inquiry))
    sized += [(held.unnamed(device), remedy.culprits[0]) for remedy in graphs]
    if old := inquiry.failure.held_before.get(device, 0):
        sized.append((old, Culprit("the previous traceback", device, "frames", format_bytes(old))))
    culprits = [culprit for _, culprit in sorted(sized, key=lambda pair: -pair[0])]

    release, enough = _release(inquiry, rows, device, old, short)
    times = max(math.ceil(math.log2(wanted / free)), 1) if 0 < free < wanted else 1
    savings = [
        *graphs,
        no_grad(inquiry),
        _old_value(inquiry, held, device, short),
        loaders.halve_batches(inquiry, min(times, 4)),
    ]
    ordered = [release, *savings] if enough else [*savings, release]
    remedies = [one for one in (*ordered, _park(inquiry, rows, device, short)) if one]
    asked = f" for {format_bytes(wanted)} more" if wanted else ""
    used = held.memory[device].used if device in held.memory else 0
    if sized and max(size for size, _ in sized) * 4 >= used:
        most, why = f" {culprits[0].name} holds the most.", "These hold its memory, largest first."
    else:
        most, why = "", "Variables hold little of its memory. The rest went to this cell's own work."
    return Finding(f"{device} has no room{asked}.{most}", why, culprits, remedies[:3])


def _size(lead: str, message: str) -> int:
    found = re.search(rf"{lead} ([\d.]+) (\w)", message)
    return int(float(found[1]) * _UNITS.get(found[2].lower(), 1)) if found else 0


def _release(
    inquiry: Inquiry, rows: list[Row], device: str, traceback_bytes: int, short: int
) -> tuple[Remedy | None, bool]:
    """What only IPython's history holds, and whether that is enough."""
    history = [row for row in rows if re.match(r"Out\[\d+\]", row.name)]
    if not (size := sum(row.bytes[device] for row in history) + traceback_bytes):
        return None, False
    numbers = tuple({int(row.name[4 : row.name.index("]")]) for row in history})
    what = listing(
        [*(f"Out[{number}]" for number in sorted(numbers)), *(["the old traceback"] if traceback_bytes else [])]
    )
    label = f"Release {format_bytes(size)} that only {what} held"
    # The failed cell's frames are released as well, so what it had got so far is needed again.
    return Remedy(
        "release-history", label, [], [Release(numbers)], button="Release history", irreversible=what
    ), size >= short


def _old_value(inquiry: Inquiry, held: DeviceMap, device: str, short: int) -> Remedy | None:
    """`x = ...` needs room for the new x while the old one is still there."""
    top = inquiry.failure.top
    statement = top and top.outermost_statement()
    if not top or not isinstance(statement, ast.Assign) or not isinstance(target := statement.targets[0], ast.Name):
        return None
    size = sum(row.bytes.get(device, 0) for row in held.rows if row.name == target.id and row.role == "tensor")
    if size < short or target.id in syntax.names_in(statement.value):
        return None
    edit = changes.insert_before(top.document, statement, f"{target.id} = None")
    step = Convert(Place(top.scope.namespace, target.id), lambda _: None)
    return Remedy(
        "delete-variable",
        f"Drop the old {target.id} before making the new one",
        edit,
        [step],
        button=f"Delete the old {target.id}",
        irreversible=f"the old {target.id}",
    )


def _park(inquiry: Inquiry, rows: list[Row], device: str, short: int) -> Remedy | None:
    """Make room by moving what this cell does not need to the CPU, which loses nothing."""
    top, scope = inquiry.failure.top, inquiry.failure.namespace
    needed = {name for one in inquiry.dependencies.upstream for name in one.reads}
    idle = [row for row in rows if row.role in ("tensor", "model") and row.name in scope and row.name not in needed]
    idle = [
        row for row in idle if not (read.is_a(value := scope[row.name], torch.Tensor) and tensors.is_trainable(value))
    ][:3]
    idle = next((idle[:count] for count in range(1, 4) if sum(row.bytes[device] for row in idle[:count]) >= short), [])
    if not top or not idle:
        return None
    lines = [f"{row.name}.cpu()" if row.role == "model" else f"{row.name} = {row.name}.cpu()" for row in idle]
    names = listing(row.name for row in idle)
    step = Move(tuple(Place(scope, row.name) for row in idle), "cpu")
    edit = changes.insert_before(top.document, top.outermost_statement(), *lines)
    return Remedy(
        "make-room",
        f"Move {names} to the CPU, since this cell does not use it",
        edit,
        [step],
        button=f"Move {names} to CPU",
    )
