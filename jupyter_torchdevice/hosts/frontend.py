"""What the extension asks of a front end. Each host builds its own out of parts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ..model.diagnosis import Diagnosis
from ..model.program import Edit
from ..runtime.session.ledger import AppliedFix


class Listener:
    """A part that is told of the extension's life and of every cell, so each call must cost next to nothing."""

    def start(self) -> None:
        """The extension has been loaded."""

    def stop(self) -> None:
        """The extension is being unloaded."""

    def warm_up(self) -> None:
        """torch has been imported. Do now what the first card would otherwise wait for."""

    def cell_started(self, info: Any, cell_id: str | None) -> None:
        """A cell is about to run. `info` is the argument of IPython's `pre_run_cell` event."""

    def cell_finished(self) -> None:
        """A cell has run, with or without an error."""


class Receipts(Protocol):
    """The part that tells the user what a fix or its undo has done."""

    def edit_cells(self, edits: tuple[Edit, ...]) -> None:
        """Make in the user's cells the edits that the kernel has made in its copy, or ask the user to."""

    def show_applied(self, applied: AppliedFix) -> None: ...

    def show_undone(self, applied: AppliedFix) -> None: ...


@dataclass(frozen=True)
class Frontend:
    """The parts through which the extension reaches the user. `is_cell` and `cell_id` take IPython's `info`."""

    show_card: Callable[[Diagnosis], None]
    receipts: Receipts
    listeners: tuple[Listener, ...] = ()
    # False for a request of the editor's own that it does not mark as silent.
    is_cell: Callable[[Any], bool] = lambda info: True
    cell_id: Callable[[Any], str | None] = lambda info: getattr(info, "cell_id", None)
    # Called before the kernel relies on the text of the cells, for an editor that can be asked for it.
    read_cells: Callable[[], None] = lambda: None
