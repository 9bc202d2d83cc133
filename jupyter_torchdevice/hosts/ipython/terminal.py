"""A front end that has only text."""

from typing import Any

from ...model.diagnosis import Diagnosis
from ...model.program import Edit
from ...runtime.session.ledger import AppliedFix
from ...show import card, receipt


class Terminal:
    def start(self) -> None:
        """The extension has been loaded."""

    def stop(self) -> None:
        """The extension is being unloaded."""

    def is_cell(self, info: Any) -> bool:
        """False for a request of the editor's own that it does not mark as silent."""
        return True

    def cell_id(self, info: Any) -> str | None:
        return getattr(info, "cell_id", None)

    def warm_up(self) -> None:
        """Do now what only the first card would wait for."""

    def read_cells(self) -> None:
        """The kernel is about to rely on the text of the cells. A front end that can be asked for it does so now."""

    def cell_started(self) -> None:
        """Called for every cell, so it must cost next to nothing."""

    def cell_finished(self) -> None:
        """Called for every cell, so it must cost next to nothing."""

    def edits_made(self, edits: tuple[Edit, ...]) -> None:
        """`%torchdevice fix` or `undo` has changed the kernel's copy of these cells."""

    def show_card(self, diagnosis: Diagnosis) -> None:
        print(f"\n{card.as_text(diagnosis)}")

    def show_receipt(self, repair: AppliedFix) -> None:
        print(receipt.applied(repair.fix, unmade=())["text/plain"])

    def show_undone(self, repair: AppliedFix) -> None:
        print(receipt.undone(repair.fix, unmade=())["text/plain"])
