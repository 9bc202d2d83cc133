"""Runs a failed cell again, from the statement that its fix names."""

import ast
from contextlib import ExitStack
from typing import Any

from ...model.diagnosis import ResumePoint
from ...source import syntax
from ...source.document import Document
from .. import suspended
from .continuation import Continuation, Remainder
from .ledger import AppliedFix


class _CutNextCell(ast.NodeTransformer):
    """Cuts the next cell that IPython compiles down to what had not run."""

    def __init__(self, point: ResumePoint) -> None:
        self._remainder: Remainder | None = Remainder(point)

    def visit_Module(self, node: ast.Module) -> ast.Module:
        # Under `%%time` the cell is one call, and its body comes through here next.
        calls = [syntax.called_name(getattr(statement, "value", None)) for statement in node.body]
        if self._remainder and calls != ["run_cell_magic"]:
            node.body, self._remainder = self._remainder.of(node.body), None
        return node


class Reruns:
    """Recognises the re-run of an applied fix when its cell starts, and sets the shell up for it."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self._expected: AppliedFix | None = None
        self._cleanup = ExitStack()

    def expect(self, applied: AppliedFix | None) -> None:
        """Take the very next cell for this fix's re-run, if it has the right text. A front end or `run` starts it."""
        self._expected = applied

    def begin(self, text: str) -> AppliedFix | None:
        """Return the fix whose re-run this cell is, if any. `end` must follow it."""
        applied, self._expected = self._expected, None
        if not (applied and applied.cell and (rerun := applied.fix.rerun) and applied.cell.text == text):
            return None
        if passes := getattr(applied.fix, "repeated_passes", None):
            passes.take_back_updates(self._cleanup)
        if points := rerun.resume_points:
            self.shell.user_ns[suspended.HANDLE] = Continuation(points, suspended.take())
        if rerun.start:
            cut = _CutNextCell(points[0] if points else ResumePoint(applied.cell, rerun.start))
            self.shell.ast_transformers.insert(0, cut)
        return applied

    def end(self) -> None:
        self._cleanup.close()
        transformers = self.shell.ast_transformers
        transformers[:] = [transformer for transformer in transformers if not isinstance(transformer, _CutNextCell)]
        self.shell.user_ns.pop(suspended.HANDLE, None)

    def run(self, applied: AppliedFix) -> Any:
        """Run a fix's cell in this shell, and return IPython's result."""
        assert applied.cell
        self.expect(applied)
        return self.shell.run_cell(applied.cell.text, cell_id=applied.cell.cell_id)

    async def run_async(self, applied: AppliedFix) -> Any:
        """Run a cell with a top-level `await`, which `run_cell` cannot run from inside another cell."""
        assert applied.cell
        self.expect(applied)
        text = applied.cell.text
        result = await self.shell.run_cell_async(
            text, transformed_cell=self.shell.transform_cell(text), cell_id=applied.cell.cell_id
        )
        self.shell.events.trigger("post_execute")
        self.shell.events.trigger("post_run_cell", result)
        return result


def awaits(cell: Document) -> bool:
    """Whether a cell has a top-level `await`."""
    nodes = syntax.own_nodes(cell.mentioning("await", "async"))
    return any(
        isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) or getattr(node, "is_async", 0) for node in nodes
    )
