"""A front end that has only text."""

from ..apply.repairs import Repair
from ..diagnosis import Diagnosis, Edit


class Terminal:
    def start(self) -> None:
        """The extension has been loaded."""

    def stop(self) -> None:
        """The extension is being unloaded."""

    def cell_started(self) -> None:
        """Called for every cell, so it must cost next to nothing."""

    def cell_finished(self) -> None:
        """Called for every cell, so it must cost next to nothing."""

    def edits_made(self, edits: tuple[Edit, ...]) -> None:
        """`%torchdevice fix` or `undo` has changed the kernel's copy of these cells."""

    def show_card(self, diagnosis: Diagnosis) -> None:
        print(diagnosis.summary)

    def show_repair(self, repair: Repair) -> None:
        print(repair.fix.label)

    def show_undone(self, repair: Repair) -> None:
        print(repair.fix.label)
