"""Takes a fix's edits out of the cells and files as they are now, and out of the functions that they defined."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...model.program import Edit
from ...source.document import Document
from ...source.reverting import reverted
from ..change.files import text_of, write_files
from ..change.patch import Patch
from ..change.transaction import Refusal, Step
from ..notebook import Notebook
from .runs import CellRun


class TextUndo:
    """The edits and steps that undo a fix's text. It raises `Refusal` when made, if the fix's lines are gone."""

    def __init__(self, made: tuple[Edit, ...], notebook: Notebook) -> None:
        self._made, self._notebook = made, notebook
        self._shown = [self._from_shown_text(edit) for edit in made]
        # A cell from the saved notebook may have another id once it runs.
        self._cells = [(edit, notebook.current(edit.after) or edit.after) for edit in made if not edit.after.path]

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(edit for edit in self._shown if edit.before.text != edit.after.text)

    def steps(self, namespace: dict[str, Any]) -> Iterator[Step]:
        """The steps that give the live functions and the files their text without the fix."""
        for edit, shown in zip(self._made, self._shown, strict=True):
            compiled = shown if edit.after.path else self._from_text_that_ran(edit)
            # Functions from the fix's text can live beside those from a later one, in an old instance, say.
            is_later = compiled is not None and compiled.before.text != edit.after.text
            if edit.after.path or edit.after.turn is not None or compiled:
                yield Patch(edit.after, edit.before, namespace, is_one_of_two=is_later)
            if compiled and is_later:
                yield Patch(compiled.before, compiled.after, namespace, is_one_of_two=True)
        yield from write_files(self.edits)

    def tell_notebook(self) -> None:
        """Give the kernel's copy of each cell its text without the fix."""
        for edit, shown in zip(self._made, self._shown, strict=True):
            if not edit.after.path:
                self._notebook.rewrite(edit.after, (self._from_text_that_ran(edit) or shown).after.text)

    def without_the_fix(self, run: CellRun) -> CellRun:
        """A run as it would have been without the fix."""
        edit = next((edit for edit, cell in self._cells if run.is_of(edit.after) or run.is_of(cell)), None)
        back = edit and _taken_out(edit, run.cell)
        return replace(run, text=back.after.text) if back else run

    def _from_shown_text(self, edit: Edit) -> Edit:
        cell = edit.after
        name = f"`{cell.name}`" if cell.path else (self._notebook.current(cell) or cell).name.capitalize()
        if (shown := text_of(cell.path) if cell.path else self._notebook.shown_text(cell)) is None:
            raise Refusal(f"{name} has been deleted since the fix.")
        if not (back := _taken_out(edit, cell.with_text(shown))):
            raise Refusal(f"{name} has been edited in the fix's own lines, and undoing would overwrite that.")
        return back

    def _from_text_that_ran(self, edit: Edit) -> Edit | None:
        """The undoing of the text that the kernel ran, which differs from the shown one if the user has typed since."""
        ran = self._notebook.current(edit.after)
        return _taken_out(edit, ran) if ran and ran.turn is not None else None


def _taken_out(edit: Edit, current: Document) -> Edit | None:
    back = reverted(edit.before.text, edit.after.text, current)
    return Edit(current, back) if back else None
