"""A mismatch inside an installed package. That is never edited, so the fix goes at the user's call."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass

from ...flow.analysis import Analysis
from ...flow.graph import Call
from ...libraries.names import behaviour_of
from ...model.actions import MoveTo
from ...model.diagnosis import Culprit
from ...model.evidence import Attribute, LibraryFrame, Observed, spelled
from ...model.finding import Finding, Rewrite, situated
from ...model.machine import is_accelerator
from ...model.wording import listing
from ...placement import draws, names
from ...placement.destination import device_at
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ..shared.arguments import on_accelerator
from ..shared.culprits import operand_rows
from ..shared.failure import failed_call, failure_of, is_unmovable, path_to
from ..shared.transfers import NEVER_MOVED


def examine(analysis: Analysis) -> Finding:
    """Look for the cause in the frames beneath the user's call, whose own operands agree."""
    failure, call = failure_of(analysis), failed_call(analysis)
    if re.search("DispatchKeySet|legacy constructor", failure.message):
        return _legacy_constructor(analysis, call)
    frames = failure.beneath[::-1]
    homes = (home for frame in frames for seen in frame.variables.values() for home in sorted(seen.devices()))
    if call and (device := next(filter(is_accelerator, homes), None)):
        inside = _LibraryCall(analysis, call, device)
        causes = [(cause, frame) for frame in frames for cause in (inside.module, inside.attribute, inside.parameter)]
        causes += [(inside.factory, frame) for frame in frames if not frame.is_in("torch")][:1]
        for cause, frame in causes:
            with suppress(CannotEdit):
                if finding := cause(frame):
                    return finding
    return Finding(
        "Tensors on two devices met, somewhere that cannot be traced back to a variable.",
        "The call that failed probably makes a CPU tensor itself. Running on the CPU is the one sure way round it.",
        bystanders=operand_rows(analysis.flow, failure.site),
    )


@dataclass(frozen=True)
class _LibraryCall:
    """The user's call into a library. Each public method looks for one cause in a frame beneath it."""

    analysis: Analysis
    call: Call
    device: str

    def module(self, frame: LibraryFrame) -> Finding | None:
        """Find a library's module that was never moved."""
        owner = frame.variables.get("self")
        if not owner or owner.sort != "module" or owner.devices() != {"cpu"}:
            return None
        if not (path := path_to(self.analysis.evidence, owner)) or is_unmovable(self.analysis.flow, owner):
            return None
        name = spelled(path)
        edit = self._ahead(f"{name}.to({{}})")
        rewrite = Rewrite("move-module", f"Move {name} to {self.device}", edit, (MoveTo((path,), self.device),))
        return self._finding([Culprit(name, "cpu", owner.description)], NEVER_MOVED, rewrite)

    def attribute(self, frame: LibraryFrame) -> Finding | None:
        """Find CPU tensors that a library's object keeps in plain attributes."""
        owner = frame.variables.get("self")
        used = {name: seen for name, seen in owner.members.items() if name in frame.names} if owner else {}
        misplaced = {name: seen for name, seen in _misplaced(used).items() if not seen.requires_grad}
        if not owner or not misplaced or not (path := path_to(self.analysis.evidence, owner)):
            return None
        paths = {(*path, Attribute(name)): seen for name, seen in misplaced.items()}
        rows = [Culprit(spelled(attribute), "cpu", seen.description) for attribute, seen in paths.items()]
        edit = self._ahead(*(f"{row.name} = {row.name}.to({{}})" for row in rows))
        label = f"Move {listing(row.name for row in rows)} to {self.device}"
        rewrite = Rewrite("move-attribute", label, edit, (MoveTo(tuple(paths), self.device),))
        return self._finding(rows, f"{owner.type_name} keeps it in a plain attribute, which .to() skips.", rewrite)

    def parameter(self, frame: LibraryFrame) -> Finding | None:
        """Find a `device` parameter that the user's call has left out."""
        (document, _), node, given = self.call.site, self.call.site.call, frame.variables.get("device")
        takes_it = frame.function in (syntax.called_name(node), self.call.last_name) and "device" in frame.parameters
        is_left_out = given and given.sort == "constant" and given.value is None
        if not node or not takes_it or not is_left_out or not (rows := _rows(frame, "in")):
            return None
        edit = changes.set_keyword(document, node, "device", self._device_at_call())
        rewrite = Rewrite("pass-device", f"Tell {frame.function}() to use {self.device}", edit)
        why = f"{frame.function}() takes the device as `device`, and without it leaves the data on the CPU."
        return self._finding(rows, why, rewrite)

    def factory(self, frame: LibraryFrame) -> Finding | None:
        """Find a tensor that the library makes with no `device=`. The fix changes the default during the call."""
        call, rows = self.call, _rows(frame, "made in")
        factories = [name for name in frame.names if behaviour_of(f"torch.{name}") in ("factory", "copying-factory")]
        can_set_default = not self.analysis.evidence.torch_version.startswith("1.")
        is_simple = isinstance(call.site.statement, ast.Assign | ast.Expr | ast.Return)
        is_forgetful = factories and "torch" in frame.names and (rows or "device" not in frame.names)
        if not (can_set_default and is_simple and is_forgetful and on_accelerator(call)):
            return None
        context, edit = names.at_call(call, "torch.device")
        edit += changes.put_under(call.site.document, call.site.statement, f"with {context}({self._device_at_call()}):")
        rewrite = Rewrite("default-device-for-call", f"Make {self.device} the default device during this call", edit)
        summary = f"{frame.module}.{frame.function} makes a tensor on cpu, but its input is on {self.device}."
        why = f"It calls torch.{factories[0]}() with no device, and an installed package is never edited."
        rows = rows or [Culprit(f"torch.{factories[0]}(...)", "cpu", "Tensor", f"made in {frame.function}")]
        return Finding(summary, why, rows, rewrite=rewrite)

    def _finding(self, rows: list[Culprit], why: str, rewrite: Rewrite) -> Finding:
        return Finding(f"{situated(rows)}, but its input is on {self.device}.", why, rows, rewrite=rewrite)

    def _device_at_call(self) -> str:
        return device_at(self.analysis.flow, self.call.frame, self.call.time, self.device)

    def _ahead(self, *lines: str) -> list[Change]:
        """Put lines about global variables before the cell's failed statement. `{}` stands for the device."""
        flow, (document, node) = self.analysis.flow, failure_of(self.analysis).frames[0].site
        statement = document.top_statement_of(node)
        if not (interval := next((interval for interval in flow.intervals if interval.site.node is statement), None)):
            raise CannotEdit("no cell was running")
        device = device_at(flow, flow.globals, interval.start, self.device)
        return changes.insert_before(document, statement, *(line.replace("{}", device) for line in lines))


def _misplaced(variables: dict[str, Observed]) -> dict[str, Observed]:
    return {name: seen for name, seen in variables.items() if seen.sort == "tensor" and seen.device == "cpu"}


def _rows(frame: LibraryFrame, verb: str) -> list[Culprit]:
    detail = f"{verb} {frame.module}.{frame.function}"
    return [Culprit(name, "cpu", seen.description, detail) for name, seen in _misplaced(frame.variables).items()]


def _legacy_constructor(analysis: Analysis, call: Call | None) -> Finding:
    """Explain a `torch.FloatTensor(..., device=...)`, or a `Tensor.new()` that an old PyTorch cannot do."""
    node = call.site.call if call and call.behaviour == "typed-constructor" else None
    if call and node and (edit := draws.moved_afterwards(call)):
        summary = f"{call.site.document.brief(node.func)} can only make a tensor on the CPU."
        rewrite = Rewrite("move-at-source", "Make the tensor first, and then move it", edit)
        rows = [Culprit(call.site.text, "cpu", "Tensor")]
        return Finding(summary, "It is older than `device=`.", rows, rewrite=rewrite)
    return Finding(
        "Your tensors are where they should be: this PyTorch cannot call Tensor.new() on their device.",
        f"The fault is in PyTorch {analysis.evidence.torch_version}, and a newer release has it fixed. "
        "Until you upgrade, use the CPU.",
        bystanders=operand_rows(analysis.flow, failure_of(analysis).site),
    )
