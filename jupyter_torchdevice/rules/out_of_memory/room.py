"""Make room, by taking off the device what does not have to be there."""

import ast
import re
from collections.abc import Iterator

from ...flow.values import Tensor
from ...model.actions import Forget, MoveTo, ReleaseHistory
from ...model.devicemap import Row, format_bytes
from ...model.diagnosis import Fix
from ...model.evidence import Observed, Path, spelled
from ...model.wording import listing
from ...source import changes, syntax
from ..shared.failure import is_unmovable
from .shortage import Shortage

_MOST_MOVED = 3


def in_history(shortage: Shortage) -> list[Row]:
    """Return the holders that are only in IPython's history."""
    return [row for row in shortage.holders if row.is_history]


def release(shortage: Shortage) -> Fix | None:
    """Offer to free what only IPython's history holds."""
    if not (rows := in_history(shortage)):
        return None
    numbers = tuple(sorted(int(found[1]) for row in rows if (found := re.fullmatch(r"Out\[(\d+)\]", row.name))))
    what = listing(sorted(row.name for row in rows))
    label = f"Release {format_bytes(shortage.size(*rows))} that only {what} held"
    program = shortage.analysis.program
    return Fix("release-history", label, program, [ReleaseHistory(numbers)], "Release history", irreversible=what)


def collect_on_cpu(shortage: Shortage) -> Fix | None:
    """Offer `features.append(model(x).cpu())`, when the list already holds more than is missing."""
    flow = shortage.flow
    appends = [call for call in flow.calls if call.behaviour == "append" and shortage.is_during(call)]
    for live_value in flow.live_values if appends else ():
        if _piled_up(live_value.observed, shortage.device) < shortage.missing:
            continue
        added = [call.arguments[-1] for call in appends if call.value(0) is live_value.slot.value]
        sites = dict.fromkeys(site for value, site in added if site and type(value) is Tensor)
        edit = [change for site in sites for change in changes.append(*site, ".cpu()")]
        if edit:
            label = f"Collect {spelled(live_value.path)} on the CPU"
            moves = [MoveTo((live_value.path,), "cpu")] if live_value.frame is flow.globals else []
            return shortage.completed(Fix("collect-on-cpu", label, shortage.analysis.program, moves), edit)
    return None


def _piled_up(pile: Observed, device: str) -> int:
    """Return a list's bytes on the device; 0 unless it is of tensors with no graph, which a copy would keep alive."""
    sample = list(pile.items.values()) if pile.sort == "list" else []
    if not sample or any(item.sort != "tensor" or item.requires_grad for item in sample):
        return 0
    return sum(item.size for item in sample if item.device == device) * pile.size // len(sample)


def drop_old_value(shortage: Shortage) -> Fix | None:
    """Offer to drop the old `x` before `x = ...`, which needs room for both."""
    if not (interval := shortage.interval):
        return None
    match interval.site.node:
        case ast.Assign([ast.Name(name), *_], value) if name not in syntax.names_in(value):
            rows = (row for row in shortage.holders if row.name == name and row.role == "tensor")
        case _:
            return None
    old = shortage.flow.globals.find(name, interval.start)
    if shortage.size(*rows) < shortage.missing or (old and old.read_at >= interval.start):
        return None
    edit = changes.insert_before(interval.site.document, interval.site.statement, f"{name} = None")
    return Fix(
        "delete-variable",
        f"Drop the old {name} before making the new one",
        shortage.analysis.program.revised(edit),
        [Forget(name)],
        f"Delete the old {name}",
        irreversible=f"the old {name}",
    )


def move_unused_to_cpu(shortage: Shortage) -> Fix | None:
    """Offer to move what this cell does not need to the CPU, which loses nothing."""
    paths = {spelled(path): path for path in _unused(shortage)}
    shared = {row.shares for row in shortage.map.rows if row.role in ("tensor", "model")}  # a move would free nothing
    idle = [row for row in shortage.holders if row.name in paths and row.name not in shared and not row.graph]
    choices = (idle[:count] for count in range(1, _MOST_MOVED + 1))
    chosen = next((rows for rows in choices if shortage.size(*rows) >= shortage.missing), None)
    if not shortage.interval or not chosen:
        return None
    lines = [f"{row.name}.cpu()" if row.role == "model" else f"{row.name} = {row.name}.cpu()" for row in chosen]
    action = f"Move {listing(row.name for row in chosen)}"
    label = f"{action} to the CPU, since this cell does not use it"
    move = MoveTo(tuple(paths[row.name] for row in chosen), "cpu")
    site = shortage.interval.site
    fix = Fix("make-room", label, shortage.analysis.program, [move], f"{action} to CPU")
    return shortage.completed(fix, changes.insert_before(site.document, site.statement, *lines))


def _unused(shortage: Shortage) -> Iterator[Path]:
    """Yield the paths to the models and tensors that the failing code does not use, also in a list or a dict."""
    for name, whole in shortage.analysis.evidence.variables.items():
        items = whole.items.items() if whole.sort in ("list", "dict") else ()
        for path, seen in [((name,), whole), *(((name, key), item) for key, item in items)]:
            is_movable = not seen.requires_grad if seen.sort == "tensor" else seen.sort == "module"
            if is_movable and seen not in shortage.in_use and not is_unmovable(shortage.flow, seen):
                yield path
