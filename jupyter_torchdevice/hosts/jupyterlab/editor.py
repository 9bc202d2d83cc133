"""The notebooks that our JupyterLab extension has open on this kernel."""

from collections.abc import Iterable

from ...model.program import Edit
from ...runtime.notebook import Notebook, has_text
from ...show import diff
from ...source.document import Document
from ..reminder import Reminder
from .channel import Channel


class Editor:
    """Reads, edits and runs cells through our extension. Where that is missing, the user is reminded to edit them."""

    def __init__(self, channel: Channel, notebook: Notebook, reminder: Reminder) -> None:
        self.unmade: list[Edit] = []  # of the latest edits, those that are left to the user
        self._channel, self._notebook, self._reminder = channel, notebook, reminder
        self._outlines: dict[str, dict[str, str]] = {}
        self._cells: dict[str, str] = {}
        self._waiting: dict[str, list[str]] = {}
        channel.on("outline", self._take_outline)

    def _take_outline(
        self, notebook: str, cells: list[tuple[str, str]], waiting: dict[str, list[str]] | None = None
    ) -> None:
        self._outlines[notebook] = dict(cells)
        # Copies of a notebook have the same ids, and the one that spoke last is the one in use.
        self._cells = {key: text for outline in self._outlines.values() for key, text in outline.items()} | dict(cells)
        self._notebook.set_outline(self._cells)
        others = {key: ids for key, ids in self._waiting.items() if key not in self._outlines[notebook]}
        self._waiting = others | (waiting or {})

    def waiting_after(self, cell: Document) -> list[str]:
        """Return the ids of the cells that were queued when `cell` failed, and have not run since."""
        skipped = set(self._waiting.get(self.id_of(cell) or "", ()))
        return [key for key in self._cells if key in skipped]

    def edited(self, cells: Iterable[Document]) -> list[Document]:
        """Return the cells that no longer say what the kernel has, in the notebook's order."""
        by_id = {cell.cell_id: cell for cell in cells}
        shown = ((by_id[key], text) for key, text in self._cells.items() if key in by_id)
        return [cell for cell, text in shown if not has_text(cell, text)]

    def run(self, ids: Iterable[str | None]) -> None:
        self._channel.send("run", cells=list(filter(None, ids)))

    def id_of(self, cell: Document) -> str | None:
        """Return a cell's id, or None if the caller has no such cell to edit or run: it came from a console, say."""
        if cell.path or not self._channel.is_caller_listening:
            return None
        if cell.cell_id:
            # In Run All, the first outline is still queued behind the cells.
            return cell.cell_id if cell.cell_id in self._cells or not self._outlines else None
        return next((key for key, text in self._cells.items() if has_text(cell, text)), None)

    def edit(self, edits: Iterable[Edit], **sequel: object) -> None:
        """Have the cells edited. `sequel` is the rest of an `EditOrder`, of js/src/protocol.ts."""
        ids = [(self.id_of(edit.before), edit) for edit in edits if not edit.before.path]
        changes = [
            {"id": key, "before": edit.before.text, "after": edit.after.text, "lines": diff.added_lines(edit)}
            for key, edit in ids
            if key
        ]
        self.unmade = [edit for key, edit in ids if not key]
        if self._channel.is_caller_listening:  # what is left is then a console's input, which nobody can edit
            self._cells = self._cells | {key: edit.after.text for key, edit in ids if key}
            self._channel.send("edit", edits=changes, **sequel)
        else:
            self._reminder.add(self.unmade)
