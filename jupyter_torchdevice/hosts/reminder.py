"""Show the edits that the user has to make by hand, in one place, until their cells have run with them."""

from collections.abc import Callable, Iterable
from typing import Any

from ..boundary import boundary
from ..model.program import Edit
from ..show import by_hand
from .frontend import Listener
from .hand_edits import HandEdits
from .panel import Panel, PanelView


class Reminder(Listener):
    """Keeps the pending edits in a panel, which moves to another cell when a run would clear it."""

    def __init__(self, new_view: Callable[[], PanelView]) -> None:
        self.edits = HandEdits()
        self._new_view = new_view
        self._panel: Panel | None = None
        self._running: str | None = None  # the id of the user's cell, while one runs
        self._home: str | None = None  # the id of the cell that has the panel
        self._is_misplaced = False

    def add(self, edits: Iterable[Edit]) -> None:
        self.edits.add(edits)
        self._is_misplaced = True
        self._draw()

    def move_here(self) -> None:
        """Put the panel under the cell that is running. Call it under buttons too: a click has no cell of its own."""
        self._close()
        self._panel, self._home, self._is_misplaced = Panel(self._new_view()), self._running or self._home, False
        self._draw()
        self._panel.show()

    def cell_started(self, info: Any, cell_id: str | None) -> None:
        if not info.store_history:  # our own re-runs have the edit, whatever the cell says
            return
        with boundary("looking for an edit made by hand"):
            self._running = cell_id
            if cell_id in (self._home, None):  # the run clears the panel, or may
                self._close()
            if self.edits.pending:
                self._is_misplaced = self.edits.cell_ran(cell_id, info.raw_cell)
                self._draw()

    def cell_finished(self) -> None:
        if self.edits.pending and (self._is_misplaced or not self._panel):
            self.move_here()
        self._running = None

    def stop(self) -> None:
        self._close()

    def _close(self) -> None:
        if self._panel:
            self._panel.close()
        self._panel = None

    def _draw(self) -> None:
        if self._panel:
            self._panel.say(by_hand.reminder(self.edits.pending))
