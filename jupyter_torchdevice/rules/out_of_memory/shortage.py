"""The facts of an out-of-memory error. All sizes are bytes on the device that ran out."""

import ast
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from ...flow.analysis import Analysis
from ...flow.graph import Call, Effect, Operation
from ...flow.values import Value
from ...model.devicemap import TRACEBACK, DeviceMap, DeviceMemory, Row
from ...model.diagnosis import Fix
from ...model.evidence import Observed, Path
from ...model.machine import kind_of
from ...rerun.progress import trail_of
from ...source import syntax
from ...source.changes import Change
from ..planning import plan_fix

_UNITS = {"b": 1, "k": 2**10, "m": 2**20, "g": 2**30}


class Shortage:
    def __init__(self, analysis: Analysis) -> None:
        assert analysis.evidence.failure
        self.analysis, self.flow, self.failure = analysis, analysis.flow, analysis.evidence.failure
        index = re.search(r"GPU +(\d+)", self.failure.message)
        self.device = f"{kind_of(analysis.machine.best)}:{index[1] if index else 0}"
        asked = re.search(r"(?:Tried to allocate|Invalid buffer size:) ([\d.]+) (\w)", self.failure.message)
        self.wanted = int(float(asked[1]) * _UNITS.get(asked[2].lower(), 1)) if asked else 0
        self.map = analysis.evidence.memory or DeviceMap()
        self.memory = self.map.memory.get(self.device) or DeviceMemory(0, 0, 0)
        self.missing = max(self.wanted - self.memory.free, 1)
        # The last traceback's frames are this cell's own work.
        rows = (row for row in self.map.rows if row.name != TRACEBACK and self.size(row))
        self.holders = sorted(rows, key=self.size, reverse=True)
        tops = [site for site in analysis.observations.path[:1] if not site.document.function_of(site.node)]
        self.stretch = next((one for one in self.flow.stretches if any(map(one.site.covers, tops))), None)

    def size(self, *rows: Row) -> int:
        return sum(row.bytes.get(self.device, 0) for row in rows)

    @property
    def working(self) -> int:
        """What the failed statement holds itself, which grows with its batch."""
        bound = syntax.stored_names(syntax.own_nodes([self.stretch.site.node])) if self.stretch else set()
        own = (row for row in self.map.rows if row.name == TRACEBACK or (row.role == "tensor" and row.name in bound))
        return self.size(*own) + self.map.unnamed(self.device)

    def is_beneath(self, *functions: str) -> bool:
        """Whether the error came out of a library's function whose name begins like one of these."""
        return any(frame.function.startswith(functions) for frame in self.failure.beneath)

    @property
    def is_in_a_step(self) -> bool:
        """An optimizer needs the same memory for any batch."""
        return any(frame.is_in("torch.optim", "fastai.optimizer") for frame in self.failure.beneath[-1:])

    def is_during(self, event: Call | Effect | Operation) -> bool:
        """Whether the failed statement does it."""
        return bool(self.stretch and self.stretch.start < event.time < self.stretch.end)

    @cached_property
    def in_hand(self) -> set[Observed]:
        """The live objects that the failing code reads, and all that they hold."""
        frames, variables = self.failure.frames, self.analysis.evidence.variables
        code: list[ast.AST] = [one.site.document.function_of(one.site.node) or one.site.node for one in frames]
        if self.stretch:
            cell, failed = self.stretch.site
            code += [one for one in cell.statements if syntax.start(one) >= syntax.start(failed)]
        nodes = (node for root in code for node in ast.walk(root))
        names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        pending = [variables[name] for name in names & variables.keys()]
        pending += [seen for frame in frames for seen in frame.variables.values()]
        found = set(pending)
        while pending:
            new = {part for _, part in pending.pop().parts()} - found
            found |= new
            pending += new
        return {seen for seen in found if seen.sort != "constant"}

    def paths_of(self, value: Value | None) -> list[Path]:
        """The ways to a live object from the global variables."""
        return [one.path for one in self.flow.live_values if one.slot.value is value and one.frame is self.flow.globals]

    def bound_by(self, call: Call) -> list[str]:
        """The live variables that the top-level statement which leads to a call has assigned to."""
        statement = trail_of(call)[-1].statement
        targets = (syntax.names_in(one) for one in getattr(statement, "targets", ()))
        return sorted(set[str]().union(*targets) & self.analysis.evidence.variables.keys())

    def mended(self, fix: Fix, edit: Iterable[Change]) -> Fix | None:
        """A fix that takes something off the device, with the transfers that this calls for further down."""
        plan = plan_fix(self.analysis.revised(edit), since=self.analysis)
        actions = [*fix.actions, *plan.actions]
        return replace(fix, program=plan.after.program, actions=actions) if plan.is_sound else None
