"""Runs a failed cell again after the user has edited it, or a cell that it needs."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...model.program import Edit
from ...source import syntax
from ...source.document import Document
from ..change.transaction import Refusal, transact_or_refuse
from ..notebook import Notebook, compiled_text

_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")


@dataclass
class Retry:
    """The cells to patch or run before the failed one, so that it sees the user's edits to them."""

    failed: Document
    edits: list[Edit] = field(default_factory=list)  # the user's own, of cells that have run
    earlier: list[Document] = field(default_factory=list)  # to run before it
    rebuilt: list[str] = field(default_factory=list)  # the variables with weights that those cells make anew

    @classmethod
    def plan(
        cls, failed: Document, edited: Iterable[Document], notebook: Notebook, namespace: dict[str, Any]
    ) -> "Retry":
        """Choose the cells to run: those edited outside function bodies, and those that use what they replace."""
        retry = cls(failed, list(_edits_since_they_ran((cell for cell in edited if cell is not failed), notebook)))
        due = {edit.before: edit for edit in retry.edits if not _is_patchable(edit)}
        cells = notebook.cells()
        above = cells[: cells.index(now)] if (now := notebook.current(failed)) in cells else cells
        replaced: set[str] = set()
        for cell in cells:
            statements = cell.with_text(notebook.shown_text(cell) or "").statements
            has_run_above = cell.turn is not None and cell in above
            if cell in due or (has_run_above and any(replaced & syntax.names_in(line) for line in statements)):
                assigned = syntax.stored_names(syntax.own_nodes(statements))
                models = sorted(name for name in assigned if _has_weights(namespace.get(name)))
                replaced.update(models, _changed_classes(due[cell]) if cell in due else ())
                for statement in statements:
                    replaced |= _names_bound_by(statement) if replaced & syntax.names_in(statement) else set()
                retry.earlier.append(cell)
                retry.rebuilt += models
        return retry

    @property
    def patched(self) -> list[Edit]:
        """The edits of function bodies alone, whose cells need not run."""
        return [edit for edit in self.edits if edit.before not in self.earlier]

    def patch(self, notebook: Notebook, namespace: dict[str, Any]) -> None:
        """Bring the edited functions to the objects that exist, which keep their weights."""
        from ..change.patch import Patch

        for edit in self.patched:
            if notebook.current(edit.before) is not edit.before or notebook.shown_text(edit.before) != edit.after.text:
                raise Refusal(f"{edit.before.name.capitalize()} has changed again. Click a fix to see what is due now.")
        transact_or_refuse([Patch(edit.before, edit.after, namespace) for edit in self.patched])
        for edit in self.patched:
            notebook.rewrite(edit.before, edit.after.text)
        # A model that is not built again keeps its class, whose methods must match the text for a later fix.
        for edit in self.edits:
            if edit.before in self.earlier:
                with suppress(Refusal):  # a new default value may need its cell to have run
                    transact_or_refuse([Patch(edit.before, edit.after, namespace)])


def _edits_since_they_ran(cells: Iterable[Document], notebook: Notebook) -> Iterator[Edit]:
    for cell in cells:
        ran, text = notebook.current(cell), notebook.shown_text(cell)
        if ran and ran.turn is not None and text is not None and text.rstrip() != ran.text.rstrip():
            yield Edit(ran, ran.with_text(text))


def _is_patchable(edit: Edit) -> bool:
    """Whether an edit is only inside functions that have built none of the cell's objects."""
    before, after = _skeleton(edit.before), _skeleton(edit.after)
    return bool(before and after and ast.dump(before) == ast.dump(after))


def _changed_classes(edit: Edit) -> set[str]:
    """Return the names of the classes whose instances have to be built again, as after an edit of `__init__`."""
    before, after = (
        {node.name: ast.dump(node) for node in ast.walk(tree) if isinstance(node, ast.ClassDef)} if tree else {}
        for tree in (_skeleton(edit.before), _skeleton(edit.after))
    )
    return {name for name in after if after[name] != before.get(name)}


def _names_bound_by(statement: ast.stmt) -> set[str]:
    nodes = list(syntax.own_nodes([statement]))
    definitions = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef))
    return syntax.stored_names(nodes) | {definition.name for definition in definitions}


def _has_weights(value: object) -> bool:
    import torch

    from ..observe import reach, read

    return any(read.is_a(part, torch.nn.Parameter) for part in reach.reachable([value], through_code=False))


def _skeleton(cell: Document) -> ast.Module | None:
    """Return a cell's tree with the bodies of its functions hidden, but for those that may have built its objects."""
    try:
        tree = ast.parse(compiled_text(cell))
    except (SyntaxError, ValueError):
        return None
    called = {node.func.id for node in ast.walk(tree) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
    for function in _functions_in(tree):
        if function.name not in _CONSTRUCTORS and function.name not in called:
            # An inner function that is new cannot be patched in, so the names of those stay.
            function.body = [ast.Expr(ast.Constant(inner.name)) for inner in _functions_in(function)]
    return tree


def _functions_in(tree: ast.AST) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
