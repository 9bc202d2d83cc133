"""The facts of an out-of-memory error. All sizes are bytes on the device that ran out."""

import ast
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from ...flow.analysis import Analysis
from ...flow.graph import Call, Effect, Operation
from ...model.devicemap import TRACEBACK, DeviceMap, DeviceMemory, Row
from ...model.diagnosis import Fix
from ...model.evidence import Observed
from ...model.machine import kind_of
from ...source import syntax
from ...source.changes import Change
from ..planning import plan_fix
from ..shared.context import calls_to
from ..shared.failure import failure_of

_UNITS = {"b": 1, "k": 2**10, "m": 2**20, "g": 2**30}


class Shortage:
    """How much was asked for, how much is missing, and who holds the rest."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.flow, self.failure = analysis, analysis.flow, failure_of(analysis)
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
        self.interval = next(
            (interval for interval in self.flow.intervals if any(map(interval.site.covers, tops))), None
        )

    def size(self, *rows: Row) -> int:
        return sum(row.bytes.get(self.device, 0) for row in rows)

    @property
    def working(self) -> int:
        """The bytes that the failed statement holds itself, which grow with its batch."""
        bound = syntax.stored_names(syntax.own_nodes([self.interval.site.node])) if self.interval else set()
        own = (row for row in self.map.rows if row.name == TRACEBACK or (row.role == "tensor" and row.name in bound))
        return self.size(*own) + self.map.unnamed(self.device)

    def is_beneath(self, *functions: str) -> bool:
        """Whether the error came out of a library's function whose name begins like one of these."""
        return any(frame.function.startswith(functions) for frame in self.failure.beneath)

    @property
    def is_in_a_step(self) -> bool:
        """Whether an optimizer's step has failed, which needs the same memory for any batch."""
        innermost = self.failure.beneath[-1:]
        return any(frame.is_in("torch.optim") or frame.module.endswith(".optimizer") for frame in innermost)

    def is_during(self, event: Call | Effect | Operation) -> bool:
        """Whether an event happens while the failed statement runs."""
        return bool(self.interval and self.interval.start < event.time < self.interval.end)

    @cached_property
    def in_use(self) -> set[Observed]:
        """The live objects that the failing code reads, and all that they hold."""
        frames, variables = self.failure.frames, self.analysis.evidence.variables
        code: list[ast.AST] = [frame.site.document.function_of(frame.site.node) or frame.site.node for frame in frames]
        if self.interval:
            cell, failed = self.interval.site
            code += [statement for statement in cell.statements if syntax.start(statement) >= syntax.start(failed)]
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

    def bound_by(self, call: Call) -> list[str]:
        """Return the live variables that are assigned by the top-level statement which leads to a call."""
        statement = calls_to(call.site, call.frame)[-1].statement
        targets = (syntax.names_in(target) for target in getattr(statement, "targets", ()))
        return sorted(set[str]().union(*targets) & self.analysis.evidence.variables.keys())

    def completed(self, fix: Fix, edit: Iterable[Change]) -> Fix | None:
        """Return a fix with this edit and the transfers that it calls for further down, or None if those fail."""
        plan = plan_fix(self.analysis.revised(edit), since=self.analysis)
        actions = [*fix.actions, *plan.actions]
        return replace(fix, program=plan.after.program, actions=actions) if plan.is_sound else None
