"""VS Code, with or without our extension.

The extension can speak only between cells, and in Run All only after the last. So a card may come before the kernel
knows of the extension, or of the cells that have not run. It is drawn again once the extension has caught up.
"""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from IPython.display import display

from ...model.diagnosis import Diagnosis
from ...runtime.session.ledger import AppliedFix
from ...show import by_hand, card, markup, notices
from .. import tickets
from ..controls import Controls
from ..jupyterlab.channel import NAME
from ..widgets.frontend import Widgets
from ..widgets.jupyter import _CARDS
from ..widgets.reminder import Area
from .mailbox import Mailbox

if TYPE_CHECKING:
    from ..ipython.extension import TorchDevice

CARD_MIME = f"application/vnd.{NAME}.card+json"


@dataclass
class _Card:
    diagnosis: Diagnosis
    cells: list[tuple[str | None, str]] | None  # what it was made from; None once it cannot be made again
    is_early: bool  # the extension had not spoken
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    panel: Controls | None = None


class VSCode(Widgets):
    def __init__(self, extension: "TorchDevice") -> None:
        self.mailbox = Mailbox(extension.shell)
        super().__init__(extension, self.mailbox)
        self._diagnose_again = extension.diagnose_again
        self._unseen: _Card | None = None  # the latest, until the extension has caught up
        self._has_hinted = False
        self._session = self.mailbox.caller
        self.mailbox.on("redeem", tickets.redeem)
        self.mailbox.on("idle", self._catch_up)

    def is_cell(self, info: Any) -> bool:
        """Extensions' code comes from VS Code's session, and stays out of the history. Our loopback has its own."""
        return info.store_history or self.mailbox.caller != self._session

    def cell_started(self) -> None:
        super().cell_started()
        if self._unseen:
            self._unseen.cells = None

    def show_card(self, diagnosis: Diagnosis) -> None:
        cells = self._cells() if diagnosis.cell else None
        shown = self._unseen = _Card(diagnosis, cells, is_early=not self.mailbox.is_caller_listening)
        bundle = card.bundle(diagnosis)
        ours = {"id": shown.id, "html": bundle["text/html"], "whenClosed": notices.CLOSED if diagnosis.fixes else ""}
        display({CARD_MIME: ours, **bundle}, raw=True)
        self._show_buttons(shown)
        if shown.is_early and shown.panel:
            self._reminder.move_here()

    def _new_area(self) -> Area:
        from .panels import EarlyPanel

        return super()._new_area() if self._reminder.edits.pending else EarlyPanel()

    def _cells(self) -> list[tuple[str | None, str]]:
        return [(cell.cell_id, cell.text) for cell in self._notebook.cells()]

    def _show_buttons(self, shown: _Card) -> None:
        from .panels import CardPanel, EarlyPanel

        if shown.diagnosis.fixes:
            while len(self._cards) >= _CARDS:
                self._cards.popleft().close()
            shown.panel = EarlyPanel() if shown.is_early else CardPanel(self._lab_panels, shown.id)
            self._cards.append(shown.panel)
            self._add_fixes(shown.panel, shown.diagnosis)
            shown.panel.show()

    def _catch_up(self) -> None:
        if self.mailbox.holds("edit"):  # the cells are about to change, and the extension will then speak again
            return
        shown, self._unseen = self._unseen, None
        if not shown or shown.diagnosis is not self._ledger.diagnosis:
            return
        better = self._diagnose_again() if shown.cells and shown.cells != self._cells() else None
        if better or shown.is_early:
            if shown.panel and shown.panel in self._cards:
                self._cards.remove(shown.panel)
                shown.panel.close()
            shown.diagnosis, shown.is_early = better or shown.diagnosis, False
            self.mailbox.send("replace", id=shown.id, data=card.bundle(shown.diagnosis))
            self._show_buttons(shown)

    def _before_click(self, diagnosis: Diagnosis) -> str:
        hint, self._has_hinted = "" if self._has_hinted else by_hand.companion_exists(), True
        return markup.join([super()._before_click(diagnosis), hint])

    def _add_undo(self, panel: Controls, repair: AppliedFix, receipt_id: str | None = None) -> None:
        """Only a cell's kernel controller can change its outputs, so the panel says "Undone" for the receipt."""
        super()._add_undo(panel, repair)
