"""What a click on a card's button does: apply the fix, edit the cells, and run the failed one again."""

from contextlib import suppress
from functools import partial

from ...model.diagnosis import Diagnosis, Fix
from ...runtime.change.transaction import Broken, Refusal
from ...runtime.session.ledger import AppliedFix
from ...runtime.session.retry import Retry
from ...show import notices, receipt
from ...source.document import Document
from .. import tickets
from ..frontend import Listener
from ..jupyterlab.editor import Editor
from ..jupyterlab.status import StatusBar
from ..jupyterlab.view import LabView
from ..panel import Panel
from ..session import Session
from .panels import Panels
from .receipts import JupyterReceipts


class FixButtons(Listener):
    """Gives a panel one button for each fix of a card, and handles their clicks."""

    def __init__(
        self, session: Session, editor: Editor, panels: Panels, receipts: JupyterReceipts, status: StatusBar
    ) -> None:
        self._session, self._ledger, self._notebook = session, session.ledger, session.notebook
        self._editor, self._panels, self._receipts, self._status = editor, panels, receipts, status
        self._retried: Document | None = None  # a failed cell that is due to run as it now is

    def offer(self, panel: Panel, diagnosis: Diagnosis) -> None:
        """Replace a panel's buttons with those of the card's fixes that have not failed."""
        panel.remove_buttons()
        panel.add_fixes(self._ledger.open_fixes(diagnosis), partial(self._apply, panel, diagnosis))

    def cell_finished(self) -> None:
        if self._retried and (cell := self._notebook.current(self._retried)) and cell.turn != self._retried.turn:
            self._retried = None
            if cell.passed:
                self._receipts.show_continue(cell)

    def _apply(self, panel: Panel, diagnosis: Diagnosis, fix: Fix) -> str:
        cell_id = diagnosis.cell and self._editor.id_of(diagnosis.cell)
        if isinstance(panel.view, LabView) and fix.rerun and (failed := diagnosis.cell):
            if not cell_id:
                raise Refusal(f"{failed.name.capitalize()} has been edited or deleted since the error.")
            if edited := self._editor.edited([*(edit.before for edit in fix.edits), failed]):
                return self._offer_retry(panel, diagnosis, edited, failed)
        try:
            applied = self._ledger.apply(diagnosis, fix)
        except Broken:
            self.offer(panel, diagnosis)
            raise
        if fix.edits or fix.rerun:
            panel.remove_buttons()
        if not self._ledger.has_offer:
            self._panels.keep_as_result(panel)
        revert = tickets.issue(partial(self._revert, panel, applied))
        if not (fix.rerun and applied.cell):
            self._editor.edit(fix.edits, revert=revert)
            self._receipts.add_undo(panel, applied)
            return receipt.applied(fix, self._editor.unmade)["text/html"]
        # Redeemed right before the re-run, so that no other cell can come between the two.
        expect = tickets.issue(partial(self._session.reruns.expect, applied))
        rerun = {"id": cell_id, "source": applied.cell.text, "ticket": expect, "resumes": bool(fix.rerun.start)}
        self._editor.edit(fix.edits, revert=revert, rerun=rerun if cell_id else None)
        if not cell_id:
            _rerun_under(panel, expect, applied.cell.text)
        return ""

    def _offer_retry(self, panel: Panel, diagnosis: Diagnosis, edited: list[Document], failed: Document) -> str:
        """Add a button that runs the cells as the user has edited them, and return the reason for it."""
        retry = Retry.plan(failed, edited, self._notebook, self._session.shell.user_ns)
        self.offer(panel, diagnosis)
        panel.add_button(notices.run_caption(len(retry.earlier) + 1), "Applies no fix", partial(self._retry, retry))
        return notices.edited(edited, failed, [edit.before for edit in retry.patched], retry.earlier, retry.rebuilt)

    def _retry(self, retry: Retry) -> str:
        retry.patch(self._notebook, self._session.shell.user_ns)
        self._retried = self._notebook.current(retry.failed)
        self._editor.run(map(self._editor.id_of, [*retry.earlier, retry.failed]))
        return ""

    def _revert(self, panel: Panel, applied: AppliedFix) -> None:
        """Take back a fix, because the user typed in one of its cells while the kernel was applying it."""
        panel.remove_buttons()
        with suppress(Refusal):
            self._ledger.undo(applied)
        panel.say(receipt.edited_meanwhile(is_undone=applied not in self._ledger.made))
        self._status.cell_finished()


def _rerun_under(panel: Panel, ticket: str, source: str) -> None:
    """Run a cell that no editor will run for us, and show its outputs among the panel's widgets."""
    from ..widgets import loopback
    from ..widgets.view import WidgetView

    assert isinstance(panel.view, WidgetView)
    loopback.run(ticket, source, panel.view.add_output())
