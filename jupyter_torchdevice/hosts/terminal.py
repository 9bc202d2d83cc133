"""The front end for terminal IPython, which has only text."""

from ..model.program import Edit
from ..runtime.session.ledger import AppliedFix
from ..show import card, receipt
from .frontend import Frontend


class _PrintedReceipts:
    """Prints what a fix or its undo has done."""

    def edit_cells(self, edits: tuple[Edit, ...]) -> None:
        """A terminal has no cells to edit."""

    def show_applied(self, applied: AppliedFix) -> None:
        print(receipt.applied(applied.fix, unmade=())["text/plain"])

    def show_undone(self, applied: AppliedFix) -> None:
        print(receipt.undone(applied.fix, unmade=())["text/plain"])


def build() -> Frontend:
    return Frontend(lambda diagnosis: print(f"\n{card.as_text(diagnosis)}"), _PrintedReceipts())
