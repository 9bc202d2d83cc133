"""Cards and receipts in Colab, where the user pastes each edit."""

from collections import deque
from functools import partial

from google.colab import output
from IPython.display import JSON, display

from ...boundary import boundary
from ...model.diagnosis import Diagnosis, Fix
from ...model.program import Edit
from ...runtime.change.transaction import Refusal
from ...runtime.session.ledger import AppliedFix, Ledger
from ...runtime.session.rerun import awaits
from ...show import by_hand, card, notices, receipt
from ..frontend import Frontend, Listener
from ..panel import Panel
from ..reminder import Reminder
from ..session import Session
from .cells import ColabCells
from .view import CALLBACK, ColabView

_MOST_PANELS = 32


def build(session: Session) -> Frontend:
    reminder = Reminder(ColabView)
    cells = ColabCells(session, reminder.edits)
    cards = ColabCards(session.ledger, cells, reminder)
    return Frontend(cards.show, cards, (cards, reminder), cells.is_cell, lambda _: cells.running_id(), cells.read)


class ColabCards(Listener):
    """Shows cards and receipts, and handles their clicks. Each is a request of its own, so it comes between cells."""

    def __init__(self, ledger: Ledger, cells: ColabCells, reminder: Reminder) -> None:
        self._ledger, self._cells, self._reminder = ledger, cells, reminder
        self._panels: deque[Panel] = deque(maxlen=_MOST_PANELS)

    def start(self) -> None:
        output.register_callback(CALLBACK, self._click)

    def stop(self) -> None:
        output.unregister_callback(CALLBACK)

    def show(self, diagnosis: Diagnosis) -> None:
        display(card.bundle(diagnosis), raw=True)
        if diagnosis.fixes:
            self._panels.append(panel := Panel(ColabView(notices.CLOSED)))
            panel.add_fixes(diagnosis.fixes, partial(self._apply, panel, diagnosis))
            panel.say("" if self._cells.are_known else by_hand.unchecked(diagnosis))
            panel.show()

    def edit_cells(self, edits: tuple[Edit, ...]) -> None:
        self._reminder.add(_to_cells(edits))

    def show_applied(self, applied: AppliedFix) -> None:
        display(receipt.applied(applied.fix, _to_cells(applied.fix.edits)), raw=True)
        if applied in self._ledger.made:
            self._panels.append(panel := Panel(ColabView("This fix can no longer be undone.")))
            panel.add_button("Undo", "Move the current values back", partial(self._undo, applied))
            panel.show()

    def show_undone(self, applied: AppliedFix) -> None:
        display(receipt.undone(applied.fix, _to_cells(applied.undo_edits)), raw=True)

    def _click(self, key: str) -> JSON:
        panel = next((panel for panel in self._panels if key in panel.buttons), None)
        is_live = bool(panel and panel.is_enabled(panel.buttons[key]))
        with boundary("acting on a click"):
            if panel and is_live:
                panel.click(key)
                self._reminder.cell_finished()
        return JSON({"live": is_live})

    def _apply(self, panel: Panel, diagnosis: Diagnosis, fix: Fix) -> str:
        were_known = self._cells.are_known
        self._cells.read()
        if fix.rerun and were_known and not self._cells.are_known:
            raise Refusal("Colab did not say whether the cell has been edited. Click again to run it as it failed.")
        if fix.rerun and diagnosis.cell and awaits(diagnosis.cell):
            raise Refusal(f"A button cannot run a cell that awaits. Run `%torchdevice fix {fix.id}` in a new cell.")
        applied = self._ledger.apply(diagnosis, fix)
        self.edit_cells(fix.edits)
        if fix.edits or fix.rerun:
            panel.remove_buttons()
        panel.say("")
        if fix.rerun and applied.cell:
            self._cells.rerun(applied)
        else:
            self.show_applied(applied)
        return ""

    def _undo(self, applied: AppliedFix) -> str:
        self._cells.read()
        self._ledger.undo(applied)
        self.edit_cells(applied.undo_edits)
        return receipt.undone(applied.fix, _to_cells(applied.undo_edits))["text/html"]


def _to_cells(edits: tuple[Edit, ...]) -> list[Edit]:
    return [edit for edit in edits if not edit.before.path]
