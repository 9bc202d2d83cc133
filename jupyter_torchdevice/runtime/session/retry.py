"""Runs a failed cell again after the user has edited it, or a cell that it needs."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...model.program import Edit
from ...source.document import Document
from ..change.transaction import Refusal, transact_or_refuse
from ..notebook import Notebook, compiled_text

_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")


@dataclass
class Retry:
    """What has to be patched or run before the failed cell, which would else meet the old text of the others."""

    failed: Document
    patched: list[Edit] = field(default_factory=list)  # only function bodies differ, so they need not run
    earlier: list[Document] = field(default_factory=list)  # to run before it

    @classmethod
    def plan(cls, failed: Document, edited: Iterable[Document], notebook: Notebook) -> "Retry":
        """Sort the cells that the user was to edit by hand, by what has changed in them since they ran."""
        retry = cls(failed)
        for cell in edited:
            ran, text = notebook.current(cell), notebook.shown_text(cell)
            if cell is failed or not ran or ran.turn is None or text is None or text.rstrip() == ran.text.rstrip():
                continue
            now = ran.with_text(text)
            if (skeleton := _skeleton(now)) and skeleton == _skeleton(ran):
                retry.patched.append(Edit(ran, now))
            else:
                retry.earlier.append(ran)
        return retry

    def patch(self, notebook: Notebook, namespace: dict[str, Any]) -> None:
        """Bring the edited functions to the objects that exist, which keep their weights."""
        from ..change.patch import Patch

        for edit in self.patched:
            if notebook.current(edit.before) is not edit.before or notebook.shown_text(edit.before) != edit.after.text:
                raise Refusal(f"{edit.before.name.capitalize()} has changed again. Click a fix to see what is due now.")
        transact_or_refuse([Patch(edit.before, edit.after, namespace) for edit in self.patched])
        for edit in self.patched:
            notebook.rewrite(edit.before, edit.after.text)


def _skeleton(cell: Document) -> str | None:
    """A cell's tree as text, without the bodies of its functions, but for those that may have built its objects."""
    try:
        tree = ast.parse(compiled_text(cell))
    except (SyntaxError, ValueError):
        return None
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    called = {node.func.id for node in ast.walk(tree) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
    for function in functions:
        if function.name not in _CONSTRUCTORS and function.name not in called:
            function.body = []
    return f"{[function.name for function in functions]} {ast.dump(tree)}"
