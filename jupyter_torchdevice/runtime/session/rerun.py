"""Run a failed cell again, from the statement that its fix names."""

import ast
from typing import Any

from ...model.diagnosis import ResumePoint
from ...source import syntax
from ...source.document import Document
from .. import suspended
from .continuation import Continuation, Rest
from .ledger import AppliedFix


class Resume(ast.NodeTransformer):
    """Cuts the next cell that IPython compiles."""

    def __init__(self, stop: ResumePoint) -> None:
        self._rest: Rest | None = Rest(stop)

    def visit_Module(self, node: ast.Module) -> ast.Module:
        # Under `%%time` the cell is one call, and its body comes through here next.
        calls = [syntax.called_name(getattr(statement, "value", None)) for statement in node.body]
        if self._rest and calls != ["run_cell_magic"]:
            node.body, self._rest = self._rest.of(node.body), None
        return node


class Reruns:
    """Knows which repair, if any, the cell that is running is the re-run of."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self._expected: AppliedFix | None = None
        self._resume: Resume | None = None

    def expect(self, repair: AppliedFix | None) -> None:
        """The very next cell should be this repair's. A front end runs it, or else `run` does."""
        self._expected = repair

    def begin(self, text: str) -> AppliedFix | None:
        repair, self._expected = self._expected, None
        if not (repair and repair.cell and repair.fix.rerun and repair.cell.text == text):
            return None
        rerun = repair.fix.rerun
        if rerun.resume_points:
            self.shell.user_ns[suspended.HANDLE] = Continuation(rerun.resume_points, suspended.take())
        if rerun.start:
            self._resume = Resume(
                rerun.resume_points[0] if rerun.resume_points else ResumePoint(repair.cell, rerun.start)
            )
            self.shell.ast_transformers.insert(0, self._resume)
        return repair

    def end(self) -> None:
        if self._resume in self.shell.ast_transformers:
            self.shell.ast_transformers.remove(self._resume)
        self._resume = None
        self.shell.user_ns.pop(suspended.HANDLE, None)

    def run(self, repair: AppliedFix) -> Any:
        assert repair.cell
        self.expect(repair)
        return self.shell.run_cell(repair.cell.text, cell_id=repair.cell.cell_id)

    async def run_async(self, repair: AppliedFix) -> Any:
        """For a cell with a top-level `await`, which `run_cell` cannot run from inside another cell."""
        assert repair.cell
        self.expect(repair)
        text = repair.cell.text
        result = await self.shell.run_cell_async(
            text, transformed_cell=self.shell.transform_cell(text), cell_id=repair.cell.cell_id
        )
        self.shell.events.trigger("post_execute")
        self.shell.events.trigger("post_run_cell", result)
        return result


def awaits(cell: Document) -> bool:
    nodes = syntax.own_nodes(cell.mentioning("await", "async"))
    return any(
        isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) or getattr(node, "is_async", 0) for node in nodes
    )
