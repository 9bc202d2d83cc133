"""The receipt of a fix, with its buttons: Continue and Undo."""

import os
from functools import partial

from IPython.display import display, update_display

from ...model.program import Edit
from ...runtime.change.transaction import Refusal
from ...runtime.session.ledger import AppliedFix
from ...show import notices, receipt
from ...source.document import Document
from ..jupyterlab.channel import NAME, Channel
from ..jupyterlab.editor import Editor
from ..jupyterlab.view import LabView
from ..panel import Panel
from ..session import Session
from .panels import Panels


class JupyterReceipts:
    """Shows what a fix has done, and turns "Applied" into "Undone" when it is taken back."""

    def __init__(self, session: Session, channel: Channel, editor: Editor, panels: Panels) -> None:
        self._shell, self._ledger = session.shell, session.ledger
        self._channel, self._editor, self._panels = channel, editor, panels
        # Where each fix says "Applied": its panel, and the id of its static receipt if that can be redrawn.
        self._shown: dict[AppliedFix, tuple[Panel, str | None]] = {}

    def edit_cells(self, edits: tuple[Edit, ...]) -> None:
        self._editor.edit(edits)

    def show_applied(self, applied: AppliedFix) -> None:
        key = os.urandom(8).hex()
        display_id = None if self._channel.is_caller_listening else key
        bundle = receipt.applied(applied.fix, self._editor.unmade)
        display(bundle, raw=True, metadata={NAME: key}, display_id=display_id)
        passed = applied.cell if applied.fix.rerun and self._shell.last_execution_succeeded else None
        if applied in self._ledger.made or (passed and self._editor.waiting_after(passed)):
            panel = self._panels.new_result()
            if passed:
                self._add_continue(panel, passed)
            self.add_undo(panel, applied, key if self._channel.can_replace_outputs else None)
            panel.show()

    def show_undone(self, applied: AppliedFix) -> None:
        display(receipt.undone(applied.fix, self._editor.unmade), raw=True)
        if applied in self._shown:
            self._shown[applied][0].say(self._withdraw(applied))

    def show_continue(self, cell: Document) -> None:
        """Offer to run the cells that were queued behind one that has now passed without a fix."""
        if self._editor.waiting_after(cell):
            self._add_continue(panel := self._panels.new_result(), cell)
            panel.show()

    def add_undo(self, panel: Panel, applied: AppliedFix, receipt_id: str | None = None) -> None:
        if applied in self._ledger.made:
            self._shown[applied] = panel, receipt_id
            tooltip = "Take back the edits, and move the current values back"
            panel.add_button("Undo", tooltip, partial(self._undo, applied))

    def _add_continue(self, panel: Panel, cell: Document) -> None:
        if waiting := self._editor.waiting_after(cell):
            caption, tooltip = notices.continue_caption(len(waiting)), "Run the cells that were queued behind the error"
            panel.add_button(caption, tooltip, partial(self._continue, cell), primary=True)

    def _continue(self, cell: Document) -> str:
        if not (waiting := self._editor.waiting_after(cell)):
            raise Refusal("The cells that were waiting have run since.")
        self._editor.run(waiting)
        return ""

    def _undo(self, applied: AppliedFix) -> str:
        self._ledger.undo(applied)
        self._editor.edit(applied.undo_edits)
        return self._withdraw(applied)

    def _withdraw(self, applied: AppliedFix) -> str:
        """Have the receipt say "Undone", in the saved notebook too. Return what is left for its panel to say."""
        panel, receipt_id = self._shown.pop(applied)
        self._panels.retire(panel)
        undone = receipt.undone(applied.fix, self._editor.unmade)
        if receipt_id and isinstance(panel.view, LabView):
            self._channel.send("replace", id=receipt_id, data=undone)
            return ""
        if receipt_id:
            update_display(undone, raw=True, display_id=receipt_id)
        return undone["text/html"]
