"""The notebooks that our JupyterLab extension has open on this kernel."""

from collections.abc import Iterable

from ...model.diagnosis import Edit
from ...runtime.notebook import Notebook
from ...source.document import Document
from .channel import Channel


class Editor:
    def __init__(self, channel: Channel, notebook: Notebook) -> None:
        self._channel, self._notebook = channel, notebook
        self._outlines: dict[str, dict[str, str]] = {}
        self._cells: dict[str, str] = {}
        channel.on("outline", self._take_outline)

    def _take_outline(self, notebook: str, cells: list[tuple[str, str]]) -> None:
        self._outlines[notebook] = dict(cells)
        # Copies of a notebook have the same ids, and the one that spoke last is the one in use.
        self._cells = {key: text for outline in self._outlines.values() for key, text in outline.items()} | dict(cells)
        self._notebook.set_outline(self._cells)

    def id_of(self, cell: Document) -> str | None:
        """None if the caller has no such cell to edit or run: it came from a console, say."""
        if cell.path or not self._channel.is_caller_listening:
            return None
        if cell.cell_id:
            # In Run All, the first outline is still queued behind the cells.
            return cell.cell_id if cell.cell_id in self._cells or not self._outlines else None
        return next((key for key, text in self._cells.items() if text.rstrip("\n") == cell.text.rstrip("\n")), None)

    def edit(self, edits: Iterable[Edit], **sequel: object) -> list[Edit]:
        """Have the cells edited, and return the edits that are left to the user."""
        ids = [(self.id_of(edit.before), edit) for edit in edits if not edit.before.path]
        changes = [{"id": key, "before": edit.before.text, "after": edit.after.text} for key, edit in ids if key]
        if self._channel.is_caller_listening:
            self._cells = self._cells | {change["id"]: change["after"] for change in changes}
            self._channel.send("edit", edits=changes, **sequel)
        return [edit for key, edit in ids if not key]
