"""Find why a cell trains on the CPU, and whether its author wants that.

The analysis gets no evidence, since it may run beside a cell that is changing the objects.
"""

from pathlib import Path
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..model.machine import Machine, is_accelerator
from ..model.program import Program
from ..rules import cpu_training
from ..rules.shared.context import calls_to
from ..runtime.adapters import reasons_to_stay_on_cpu
from ..runtime.notebook import Notebook
from ..source.document import Document
from ..source.modules import Modules


class CpuCause(NamedTuple):
    """Which models train on the CPU, and what keeps them there."""

    models: list[str]  # the variables, if they are known
    reason: str = ""
    is_fixed: bool = False  # whether the cell, as it now reads, trains on the accelerator

    def warning(self, free: str) -> str:
        verb, reason = "have" if len(self.models) > 1 else "has", self.reason and f": {self.reason}"
        return f"{cpu_training.subject(self.models)} {verb} been training on the CPU while {free} is free{reason}."


def cause_of(training: Document, notebook: Notebook, free: str) -> CpuCause | None:
    """Return what keeps a cell's training off the accelerator `free`, or None if that is the author's choice."""
    if reasons_to_stay_on_cpu():
        return None
    cells = [cell for cell in notebook.cells() if cell.turn is not None]
    analysis = Analysis.of(Program(cells, Modules([Path.cwd()], notebook.file_cells())), Machine((free,)))
    flow, cell = analysis.flow, notebook.current(training)
    if cpu_training.has_told_a_framework(flow):
        return None
    own = [
        (call, devices)
        for call, devices in cpu_training.backwards(flow)
        if calls_to(call.site, call.frame)[-1].document is cell
    ]
    if loops := [call for call, devices in own if not any(map(is_accelerator, devices))]:
        unwanted = (loop for loop in cpu_training.explain(analysis, loops) if loop.cause)
        return next((CpuCause(loop.models, loop.cause) for loop in unwanted), None)
    # The loop is a library's, or else the text does not account for the training that was seen.
    return None if cpu_training.has_chosen_cpu(flow, flow.intervals[-1].end) else CpuCause([], is_fixed=bool(own))
