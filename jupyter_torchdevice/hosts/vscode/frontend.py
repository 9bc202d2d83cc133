"""The front end for VS Code, with or without our extension.

The extension can speak only between cells, and in Run All only after the last. So a card may come before the kernel
knows of the extension, or of the cells that have not run. It is drawn again once the extension has caught up.
"""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from IPython.display import display

from ...model.diagnosis import Diagnosis
from ...show import by_hand, card, markup, notices
from ..frontend import Frontend, Listener
from ..jupyter.frontend import Jupyter
from ..jupyter.panels import widget_view
from ..jupyterlab.channel import NAME
from ..jupyterlab.view import MIME, LabView
from ..panel import Panel
from ..reminder import Reminder
from ..session import Session
from .mailbox import Mailbox

CARD_MIME = f"application/vnd.{NAME}.card+json"
# VS Code draws the first form of an output that it can. This one hides the widgets if our extension is there after all.
_BLANK = {MIME: {"id": "", "whenClosed": ""}}


def build(session: Session) -> Frontend:
    mailbox = Mailbox(session.shell)
    reminder: Reminder = Reminder(lambda: widget_view(None if reminder.edits.pending else _BLANK))
    jupyter = Jupyter(session, mailbox, reminder)
    cards = VSCodeCards(session, mailbox, jupyter)
    listeners = (*jupyter.frontend.listeners, cards)
    return replace(jupyter.frontend, show_card=cards.show, is_cell=mailbox.is_cell, listeners=listeners)


@dataclass
class _ShownCard:
    """A card that is on screen, and that may have to be drawn again."""

    diagnosis: Diagnosis
    cells: list[tuple[str | None, str]] | None  # what it was made from; None once it cannot be made again
    is_early: bool  # the extension had not spoken
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    panel: Panel | None = None


class VSCodeCards(Listener):
    """Shows cards, and draws the latest again when the extension has told of the cells."""

    def __init__(self, session: Session, mailbox: Mailbox, jupyter: Jupyter) -> None:
        self._session, self._mailbox, self._jupyter = session, mailbox, jupyter
        self._unseen: _ShownCard | None = None  # the latest, until the extension has caught up
        self._has_hinted = False
        mailbox.on("idle", self._catch_up)

    def cell_started(self, info: Any, cell_id: str | None) -> None:
        if self._unseen:
            self._unseen.cells = None

    def show(self, diagnosis: Diagnosis) -> None:
        cells = self._cells() if diagnosis.cell else None
        shown = self._unseen = _ShownCard(diagnosis, cells, is_early=not self._mailbox.is_caller_listening)
        bundle = card.bundle(diagnosis)
        ours = {"id": shown.id, "html": bundle["text/html"], "whenClosed": notices.CLOSED if diagnosis.fixes else ""}
        display({CARD_MIME: ours, **bundle}, raw=True)
        self._show_buttons(shown)

    def _cells(self) -> list[tuple[str | None, str]]:
        return [(cell.cell_id, cell.text) for cell in self._session.notebook.cells()]

    def _show_buttons(self, shown: _ShownCard) -> None:
        if not shown.diagnosis.fixes:
            return
        panels = self._jupyter.panels
        view = widget_view(_BLANK) if shown.is_early else LabView(panels.in_lab, inside=shown.id)
        panel = shown.panel = panels.new_card(view)
        self._jupyter.fixes.offer(panel, shown.diagnosis)
        if shown.is_early:
            hint, self._has_hinted = "" if self._has_hinted else by_hand.vscode_hint(), True
            panel.say(markup.join([by_hand.unchecked(shown.diagnosis), hint]))
        panel.show()
        if shown.is_early:
            self._jupyter.reminder.move_here()

    def _catch_up(self) -> None:
        if self._mailbox.holds("edit"):  # the cells are about to change, and the extension will then speak again
            return
        shown, self._unseen = self._unseen, None
        if not shown or shown.diagnosis is not self._session.ledger.diagnosis:
            return
        better = self._session.diagnoser.diagnose_again() if shown.cells and shown.cells != self._cells() else None
        if better or shown.is_early:
            if shown.panel:
                self._jupyter.panels.close_card(shown.panel)
            shown.diagnosis, shown.is_early = better or shown.diagnosis, False
            self._mailbox.send("replace", id=shown.id, data=card.bundle(shown.diagnosis))
            self._show_buttons(shown)
