"""Keeps the edits that are still to be made by hand on show, in one place, until their cells have run with them."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from ...boundary import boundary
from ...model.program import Edit
from ...show import by_hand
from .hand_edits import HandEdits


class Area(Protocol):
    """An output that can be redrawn later."""

    def show(self) -> None: ...

    def say(self, html: str) -> None: ...

    def close(self) -> None: ...


class Reminder:
    def __init__(self, new_area: Callable[[], Area], shell: Any, id_of: Callable[[Any], str | None]) -> None:
        """`id_of` is given the `info` of IPython's run events."""
        self.edits = HandEdits()
        self._new_area, self._shell, self._id_of = new_area, shell, id_of
        self._area: Area | None = None
        self._running: str | None = None  # the id of the user's cell, while one runs
        self._home: str | None = None  # the id of the cell that has the area
        self._is_misplaced = False

    def start(self) -> None:
        self._shell.events.register("pre_run_cell", self._before_cell)

    def stop(self) -> None:
        self._shell.events.unregister("pre_run_cell", self._before_cell)
        self._close()

    def add(self, edits: Iterable[Edit]) -> None:
        self.edits.add(edits)
        self._is_misplaced = True
        self._draw()

    def move_here(self) -> None:
        """Call it under buttons too: a click has no cell to display in."""
        self._close()
        self._area, self._home, self._is_misplaced = self._new_area(), self._running or self._home, False
        self._draw()
        self._area.show()

    def _before_cell(self, info: Any) -> None:
        with boundary("looking for an edit made by hand"):
            if info.store_history:  # our own re-runs have the edit, whatever the cell says
                self._cell_started(self._id_of(info), info.raw_cell)

    def _cell_started(self, cell_id: str | None, text: str) -> None:
        self._running = cell_id
        if self._area and cell_id in (self._home, None):  # the run clears it, or may
            self._close()
        if self.edits.pending:
            self._is_misplaced = self.edits.cell_ran(cell_id, text)
            self._draw()

    def cell_finished(self) -> None:
        if self.edits.pending and (self._is_misplaced or not self._area):
            self.move_here()
        self._running = None

    def _close(self) -> None:
        if self._area:
            self._area.close()
        self._area = None

    def _draw(self) -> None:
        if self._area:
            self._area.say(by_hand.reminder(self.edits.pending))
