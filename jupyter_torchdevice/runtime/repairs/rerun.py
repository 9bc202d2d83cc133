"""Run a failed cell again, from the statement that its fix names."""

import ast
from typing import Any

from ...fixes.rerun.planner import writing_mode
from ...knowledge.effects import FILE_WRITERS
from ...source import syntax
from ...source.document import Document
from .ledger import Repair


class Resume(ast.NodeTransformer):
    """Drops the statements before a position. The cell keeps its text, so tracebacks and later edits still line up."""

    def __init__(self, cell: Document, start: tuple[int, int]) -> None:
        self._start = cell.masked.origins.index(start[0]) + 1, 0 if start[0] in cell.masked.timed else start[1]
        self._pending = True

    def visit_Module(self, node: ast.Module) -> ast.Module:
        # Under `%%time` the cell is one call, and its body comes through here next.
        calls = [syntax.called_name(getattr(statement, "value", None)) for statement in node.body]
        if self._pending and calls != ["run_cell_magic"]:
            self._pending = False
            node.body = self._rest(node.body)
        return node

    def _rest(self, block: list[ast.stmt]) -> list[ast.stmt]:
        rest = [statement for statement in block if syntax.end(statement) > self._start]
        match next((one for one in rest[:1] if syntax.start(one) < self._start), None):
            case ast.If() as branch:  # it goes the way that it went, whatever its test would say now
                branch.body, branch.orelse = self._rest(branch.body) or self._rest(branch.orelse), []
                branch.test = ast.copy_location(ast.Constant(True), branch.test)
            case ast.With() as opened:
                _append_to_files(opened)
                remaining = self._rest(opened.body)
                opened.body = [one for one in opened.body if one in remaining or _wraps_a_file(one, opened)]
            case ast.Try() as attempt:
                attempt.body = self._rest(attempt.body)
        return rest


def _append_to_files(opened: ast.With) -> None:
    """What the statements that are skipped have written is to stay."""
    calls = [node for item in opened.items for node in ast.walk(item) if isinstance(node, ast.Call)]
    for call, mode in ((call, mode) for call in calls if (mode := writing_mode(call))):
        appending = ast.parse(f"({ast.unparse(mode)}).replace('w', 'a').replace('x', 'a')", mode="eval").body
        for node in ast.walk(appending):
            ast.copy_location(node, mode)
        call.args = [appending if one is mode else one for one in call.args]
        for named in call.keywords:
            named.value = appending if named.value is mode else named.value


def _wraps_a_file(statement: ast.stmt, opened: ast.With) -> bool:
    """`rows = csv.writer(file)` has to run again, since the file that it had was closed by the error."""
    files = syntax.stored_names(node for item in opened.items for node in ast.walk(item))
    is_writer = isinstance(statement, ast.Assign) and syntax.called_name(statement.value) in FILE_WRITERS
    return is_writer and bool(files & syntax.names_in(statement))


class Reruns:
    """Knows which repair, if any, the cell that is running is the re-run of."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self._expected: Repair | None = None
        self._resume: Resume | None = None

    def expect(self, repair: Repair | None) -> None:
        """The very next cell should be this repair's. A front end runs it, or else `run` does."""
        self._expected = repair

    def begin(self, text: str) -> Repair | None:
        repair, self._expected = self._expected, None
        if not (repair and repair.cell and repair.fix.rerun and repair.cell.text == text):
            return None
        if repair.fix.rerun.start:
            self._resume = Resume(repair.cell, repair.fix.rerun.start)
            self.shell.ast_transformers.insert(0, self._resume)
        return repair

    def end(self) -> None:
        if self._resume in self.shell.ast_transformers:
            self.shell.ast_transformers.remove(self._resume)
        self._resume = None

    def run(self, repair: Repair) -> Any:
        assert repair.cell
        self.expect(repair)
        return self.shell.run_cell(repair.cell.text, cell_id=repair.cell.cell_id)

    async def run_async(self, repair: Repair) -> Any:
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
