"""A front end with HTML and ipywidgets, and perhaps our JupyterLab extension."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from IPython.display import display, update_display

from ...model.diagnosis import Diagnosis, Fix
from ...model.program import Edit
from ...runtime.change.transaction import Broken, Refusal
from ...runtime.session.ledger import AppliedFix
from ...runtime.session.retry import Retry
from ...show import card, notices, receipt
from ...source.document import Document
from .. import tickets
from ..controls import Controls
from ..ipython.terminal import Terminal
from ..jupyterlab.channel import NAME, Channel
from ..jupyterlab.editor import Editor
from ..jupyterlab.panel import LabPanel, LabPanels
from ..jupyterlab.status import StatusBar

if TYPE_CHECKING:
    from ..ipython.extension import TorchDevice

_CARDS, _RECEIPTS = 8, 32  # how many keep their buttons


class Jupyter(Terminal):
    def __init__(self, extension: "TorchDevice", channel: Channel | None = None) -> None:
        self._ledger, self._reruns = extension.ledger, extension.reruns
        self._shell, self._notebook = extension.shell, extension.notebook
        self._channel = channel or Channel(extension.shell)
        self._editor = Editor(self._channel, extension.notebook)
        self._status = StatusBar(extension, self._channel)
        self._lab_panels = LabPanels(self._channel)
        self._cards: deque[Controls] = deque()
        self._receipts: deque[Controls] = deque()
        self._retired: deque[Controls] = deque()
        self._unmade: list[Edit] = []  # of the latest edits, those that the user has to make
        # Where each repair says "Applied": its panel, and the id of its static receipt if we can redraw that.
        self._shown: dict[AppliedFix, tuple[Controls, str | None]] = {}
        self._retried: Document | None = None  # a failed cell that is due to run as it now is
        self._channel.on("recall", self._page_loaded)

    def start(self) -> None:
        self._channel.open()
        self._status.cell_finished()

    def stop(self) -> None:
        tickets.void_all()
        self._status.stop()
        self._channel.close()
        for panel in (*self._cards, *self._receipts, *self._retired):
            panel.close()

    def _page_loaded(self) -> None:
        self._lab_panels.recall()
        if lost := self._ledger.lost():
            self._channel.send("refusal", reason=notices.lost(lost))

    def warm_up(self) -> None:
        if not self._channel.is_caller_listening:
            from . import panel  # noqa: F401

    def cell_started(self) -> None:
        self._status.cell_started()

    def cell_finished(self) -> None:
        self._status.cell_finished()
        if self._retried and (cell := self._notebook.current(self._retried)) and cell.turn != self._retried.turn:
            self._retried = None
            if cell.passed and self._editor.waiting_after(cell):
                self._add_continue(panel := self._new_panel(self._receipts, _RECEIPTS), cell)
                panel.show()

    def edits_made(self, edits: tuple[Edit, ...]) -> None:
        self._unmade = self._editor.edit(edits)

    def show_card(self, diagnosis: Diagnosis) -> None:
        display(card.bundle(diagnosis), raw=True)
        if diagnosis.fixes:
            panel = self._new_panel(self._cards, _CARDS, diagnosis.cell)
            self._add_fixes(panel, diagnosis)
            panel.show()

    def show_receipt(self, repair: AppliedFix) -> None:
        key = os.urandom(8).hex()
        display_id = None if self._channel.is_caller_listening else key
        display(
            receipt.applied(repair.fix, self._unmade),
            raw=True,
            metadata={NAME: key},
            display_id=display_id,
        )
        passed = repair.cell if repair.fix.rerun and self._shell.last_execution_succeeded else None
        if repair in self._ledger.made or (passed and self._editor.waiting_after(passed)):
            panel = self._new_panel(self._receipts, _RECEIPTS)
            if passed:
                self._add_continue(panel, passed)
            self._add_undo(panel, repair, key)
            panel.show()

    def show_undone(self, repair: AppliedFix) -> None:
        display(receipt.undone(repair.fix, self._unmade), raw=True)
        if repair in self._shown:
            self._shown[repair][0].say(self._withdraw_receipt(repair, self._unmade))

    def _new_panel(self, recent: "deque[Controls]", most: int, cell: Document | None = None) -> Controls:
        """`cell` is one that it may re-run. Only ipywidgets can show a run that has no cell to run in."""
        self._close_all_but(most - 1, recent)
        if self._editor.id_of(cell) if cell else self._channel.is_caller_listening:
            recent.append(LabPanel(self._lab_panels, notices.CLOSED if recent is self._cards else ""))
        else:
            from .panel import Panel

            recent.append(Panel())
        return recent[-1]

    def _add_fixes(self, panel: Controls, diagnosis: Diagnosis) -> None:
        for fix in (fixes := self._ledger.open_fixes(diagnosis)):
            click = partial(self._click, panel, partial(self._apply, panel, diagnosis, fix))
            panel.add_button(fix.caption, fix.label.replace("`", ""), click, primary=fix is fixes[0])

    def _add_undo(self, panel: Controls, repair: AppliedFix, receipt_id: str | None = None) -> None:
        if repair in self._ledger.made:
            self._shown[repair] = panel, receipt_id
            click = partial(self._click, panel, partial(self._undo, panel, repair))
            panel.add_button("Undo", "Take back the edits, and move the current values back", click)

    def _add_continue(self, panel: Controls, cell: Document) -> None:
        if waiting := self._editor.waiting_after(cell):
            click = partial(self._click, panel, partial(self._continue, cell))
            tooltip = "Run the cells that were queued behind the error"
            panel.add_button(notices.continue_caption(len(waiting)), tooltip, click, primary=True)

    # ---- On any thread

    def _click(self, panel: Controls, action: Callable[[], str]) -> None:
        panel.say(receipt.waiting())
        ticket = tickets.issue(partial(self._attempt, panel, action))
        if self._channel.is_caller_listening:
            self._channel.send("request", ticket=ticket)
        else:
            from . import loopback

            loopback.redeem(ticket)

    # ---- On the main thread, between cells

    def _attempt(self, panel: Controls, action: Callable[[], str]) -> None:
        try:
            panel.finish(action())
        except Refusal as refusal:
            panel.refuse(receipt.refused(str(refusal)))
        except KeyboardInterrupt:
            panel.refuse(receipt.refused("The kernel was interrupted."))
        self._status.cell_finished()

    def _apply(self, panel: Controls, diagnosis: Diagnosis, fix: Fix) -> str:
        cell_id = diagnosis.cell and self._editor.id_of(diagnosis.cell)
        if isinstance(panel, LabPanel) and fix.rerun and (failed := diagnosis.cell):
            if not cell_id:
                raise Refusal(f"{failed.name.capitalize()} has been edited or deleted since the error.")
            if edited := self._editor.edited([*(edit.before for edit in fix.edits), failed]):
                return self._offer_retry(panel, diagnosis, edited, failed)
        try:
            repair = self._ledger.apply(diagnosis, fix)
        except Broken:
            panel.remove_buttons()
            self._add_fixes(panel, diagnosis)
            raise
        if fix.edits or fix.rerun:
            panel.remove_buttons()
        if panel in self._cards and not self._ledger.has_offer:  # from now on it holds a result
            self._cards.remove(panel)
            self._receipts.append(panel)
        revert = tickets.issue(partial(self._revert, panel, repair))
        if not (fix.rerun and repair.cell):
            self._unmade = self._editor.edit(fix.edits, revert=revert)
            self._add_undo(panel, repair)
            return receipt.applied(fix, self._unmade)["text/html"]
        # Redeemed right before the re-run, so that no other cell can come between the two.
        expect = tickets.issue(partial(self._reruns.expect, repair))
        rerun = {"id": cell_id, "source": repair.cell.text, "ticket": expect, "resumes": bool(fix.rerun.start)}
        self._unmade = self._editor.edit(fix.edits, revert=revert, rerun=rerun if cell_id else None)
        if not cell_id:
            from . import loopback
            from .panel import Panel

            assert isinstance(panel, Panel)
            loopback.run(expect, repair.cell.text, panel.add_output())
        return ""

    def _offer_retry(self, panel: Controls, diagnosis: Diagnosis, edited: list[Document], failed: Document) -> str:
        retry = Retry.plan(failed, edited, self._notebook)
        panel.remove_buttons()
        self._add_fixes(panel, diagnosis)
        click = partial(self._click, panel, partial(self._retry, retry))
        panel.add_button(notices.run_caption(len(retry.earlier) + 1), "Applies no fix", click)
        return notices.edited(edited, failed, [edit.before for edit in retry.patched], retry.earlier)

    def _retry(self, retry: Retry) -> str:
        retry.patch(self._notebook, self._shell.user_ns)
        self._retried = self._notebook.current(retry.failed)
        self._editor.run(map(self._editor.id_of, [*retry.earlier, retry.failed]))
        return ""

    def _continue(self, cell: Document) -> str:
        if not (waiting := self._editor.waiting_after(cell)):
            raise Refusal("The cells that were waiting have run since.")
        self._editor.run(waiting)
        return ""

    def _revert(self, panel: Controls, repair: AppliedFix) -> None:
        """The user typed in a cell while the kernel was at work on its fix."""
        panel.remove_buttons()
        with suppress(Refusal):
            self._ledger.undo(repair)
        panel.say(receipt.overtaken(is_undone=repair not in self._ledger.made))
        self._status.cell_finished()

    def _undo(self, panel: Controls, repair: AppliedFix) -> str:
        self._ledger.undo(repair)
        return self._withdraw_receipt(repair, self._editor.edit(repair.undo_edits))

    def _withdraw_receipt(self, repair: AppliedFix, unmade: list[Edit]) -> str:
        """Have the receipt say "Undone", in the saved notebook too. Returns what is left for its panel to say."""
        panel, receipt_id = self._shown.pop(repair)
        panel.remove_buttons()
        undone = receipt.undone(repair.fix, unmade)
        self._retire(panel)
        if not receipt_id:
            return undone["text/html"]
        if isinstance(panel, LabPanel):
            self._channel.send("replace", id=receipt_id, data=undone)
            return ""
        update_display(undone, raw=True, display_id=receipt_id)
        return undone["text/html"]

    def _retire(self, panel: Controls) -> None:
        """It has no button left. Only the latest such panel stays open, for its last message."""
        if panel in self._receipts:
            self._receipts.remove(panel)
            self._retired.append(panel)
        self._close_all_but(1, self._retired)

    def _close_all_but(self, most: int, recent: "deque[Controls]") -> None:
        while len(recent) > most:
            (panel := recent.popleft()).close()
            self._shown = {repair: where for repair, where in self._shown.items() if where[0] is not panel}
