"""`out-of-memory`: who holds the device's memory, and how to need less of it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from ...flow.analysis import Analysis
from ...model.actions import ReleaseHistory
from ...model.devicemap import Row, format_bytes
from ...model.diagnosis import Culprit, Fix
from ...model.finding import Finding
from ...source.changes import CannotEdit
from ..rule import Rule
from . import bfloat16, options, room
from .accumulation import accumulate
from .batches import BatchSizes
from .checkpointing import checkpoint
from .graphs import UnneededGraphs
from .needs import Needs
from .shortage import Shortage

_MOST_FIXES = 3


def examine(analysis: Analysis) -> Finding:
    shortage = Shortage(analysis)
    memory, holders = shortage.memory, shortage.holders
    summary = f"{shortage.device} has no room{f' for {format_bytes(shortage.wanted)} more' if shortage.wanted else ''}."
    if memory.others > max(memory.used, memory.total / 3):
        summary += " Other processes hold more of it than this kernel does."
        why = "Shut down the kernels and programs that you do not need, and run the cell again."
    elif holders and shortage.size(holders[0]) >= memory.used / 4:
        summary += f" {holders[0].name} holds the most."
        why = "These hold its memory, largest first."
    else:
        why = "Variables hold little of its memory. The rest went to this cell's own work."
    culprits = [_culprit(shortage, row) for row in holders]
    needs, batches = Needs(shortage), BatchSizes(shortage)
    is_about_the_model = not batches.sizes or needs.total > needs.capacity
    sizes = [needs.sentences(), bfloat16.advice(needs)] if is_about_the_model else []
    explanation = " ".join(filter(None, [_shares(shortage), *sizes, why]))
    return Finding(summary, explanation, culprits, list(islice(_fixes(needs, batches), _MOST_FIXES)))


def _shares(shortage: Shortage) -> str:
    """Return a sentence on how much of the device this kernel and other processes hold."""
    memory = shortage.memory
    others = f", and other processes hold {format_bytes(memory.others)}" if memory.others else ""
    shares = f"This kernel holds {format_bytes(memory.used)} of {format_bytes(memory.total)}{others}."
    return shares if memory.total else ""


def _culprit(shortage: Shortage, row: Row) -> Culprit:
    graph = row.graph.get(shortage.device)
    detail = format_bytes(shortage.size(row)) + (f", with {format_bytes(graph)} of graphs" if graph else "")
    return Culprit(row.name, shortage.device, row.description, detail)


def _fixes(needs: Needs, batches: BatchSizes) -> Iterator[Fix]:
    """Yield the fixes, those that change no result first. Releasing history is the best of all, if it is enough."""
    shortage = needs.shortage
    graphs = UnneededGraphs(shortage)
    savings: list[Callable[[], Fix | None]] = [
        partial(options.step_one_by_one, shortage),
        partial(options.offload_predictions, shortage, batches),
        graphs.detach,
        graphs.no_grad,
        partial(room.collect_on_cpu, shortage),
        partial(room.drop_old_value, shortage),
        batches.halve,
        partial(accumulate, shortage, batches),
    ]
    is_enough = shortage.size(*room.in_history(shortage)) >= shortage.missing
    savings.insert(0 if is_enough else len(savings), partial(room.release, shortage))
    savings += [partial(room.move_unused_to_cpu, shortage), partial(checkpoint, needs)]
    for propose in savings:
        with suppress(CannotEdit):
            if fix := propose():
                yield fix


RULE = Rule("out-of-memory", examine, before_rerun=(ReleaseHistory(),))
