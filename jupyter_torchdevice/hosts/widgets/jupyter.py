"""A front end with HTML and ipywidgets, and perhaps our JupyterLab extension."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from IPython.display import display

from ...model.diagnosis import Diagnosis, Edit, Fix
from ...runtime.apply.repairs import Repair
from ...runtime.apply.transaction import Refusal
from ...show import card, receipt
from .. import tickets
from ..ipython.terminal import Terminal
from ..jupyterlab.channel import Channel
from ..jupyterlab.editor import Editor
from ..jupyterlab.status import StatusBar

if TYPE_CHECKING:
    from ..ipython.extension import TorchDevice
    from .panel import Panel

# How many stay open. A card that is out of date needs its buttons only to say so.
_CARDS, _RECEIPTS = 4, 32


class Jupyter(Terminal):
    def __init__(self, extension: "TorchDevice") -> None:
        self._repairs, self._reruns = extension.repairs, extension.reruns
        self._channel = Channel(extension.shell)
        self._editor = Editor(self._channel, extension.notebook)
        self._status = StatusBar(extension, self._channel)
        self._cards: deque[Panel] = deque()
        self._receipts: deque[Panel] = deque()
        self._unmade: list[Edit] = []  # of the latest edits, those that the user has to make

    def start(self) -> None:
        self._channel.open()
        self._status.cell_finished()

    def stop(self) -> None:
        tickets.void_all()
        self._status.stop()
        self._channel.close()
        for panel in (*self._cards, *self._receipts):
            panel.close()

    def cell_started(self) -> None:
        self._status.cell_started()

    def cell_finished(self) -> None:
        self._status.cell_finished()

    def edits_made(self, edits: tuple[Edit, ...]) -> None:
        self._unmade = self._editor.edit(edits)

    def show_card(self, diagnosis: Diagnosis) -> None:
        display(card.bundle(diagnosis), raw=True)
        if diagnosis.fixes:
            panel = _new_panel(self._cards, _CARDS)
            for fix in diagnosis.fixes:
                click = partial(self._click, panel, partial(self._apply, panel, diagnosis, fix))
                panel.add_button(fix.caption, fix.label.replace("`", ""), click, primary=fix is diagnosis.fixes[0])
            panel.show()

    def show_repair(self, repair: Repair) -> None:
        display(receipt.applied(repair.fix, self._unmade), raw=True)
        if repair in self._repairs.made:
            panel = _new_panel(self._receipts, _RECEIPTS)
            self._add_undo(panel, repair)
            panel.show()

    def show_undone(self, repair: Repair) -> None:
        display(receipt.undone(repair.fix, self._unmade), raw=True)

    def _add_undo(self, panel: "Panel", repair: Repair) -> None:
        click = partial(self._click, panel, partial(self._undo, panel, repair))
        panel.add_button("Undo", "Take back the edits, and move the current values back", click)

    # ---- On any thread

    def _click(self, panel: "Panel", action: Callable[[], str]) -> None:
        panel.say(receipt.waiting())
        ticket = tickets.issue(partial(self._attempt, panel, action))
        if self._channel.is_caller_listening:
            self._channel.send("request", ticket=ticket)
        else:
            from . import loopback

            loopback.redeem(ticket)

    # ---- On the main thread, between cells

    def _attempt(self, panel: "Panel", action: Callable[[], str]) -> None:
        try:
            panel.finish(action())
        except Refusal as refusal:
            panel.refuse(receipt.refused(str(refusal)))
        except KeyboardInterrupt:
            panel.refuse(receipt.refused("The kernel was interrupted."))
        self._status.cell_finished()

    def _apply(self, panel: "Panel", diagnosis: Diagnosis, fix: Fix) -> str:
        cell_id = diagnosis.cell and self._editor.id_of(diagnosis.cell)
        repair = self._repairs.apply(diagnosis, fix)
        if fix.edits or fix.rerun:
            panel.remove_buttons()
        if panel in self._cards and not self._repairs.has_offer:  # from now on it holds a result
            self._cards.remove(panel)
            self._receipts.append(panel)
        revert = tickets.issue(partial(self._revert, panel, repair))
        if not (fix.rerun and repair.cell):
            self._unmade = self._editor.edit(fix.edits, revert=revert)
            if repair in self._repairs.made:
                self._add_undo(panel, repair)
            return receipt.applied(fix, self._unmade)["text/html"]
        # Redeemed right before the re-run, so that no other cell can come between the two.
        expect = tickets.issue(partial(self._reruns.expect, repair))
        rerun = {"id": cell_id, "source": repair.cell.text, "ticket": expect, "resumes": bool(fix.rerun.start)}
        self._unmade = self._editor.edit(fix.edits, revert=revert, rerun=rerun if cell_id else None)
        if not cell_id:
            from . import loopback

            loopback.run(expect, repair.cell.text, panel.add_output())
        return ""

    def _revert(self, panel: "Panel", repair: Repair) -> None:
        """The user typed in a cell while the kernel was at work on its fix."""
        panel.remove_buttons()
        with suppress(Refusal):
            self._repairs.undo(repair)
        panel.say(receipt.overtaken(is_undone=repair not in self._repairs.made))
        self._status.cell_finished()

    def _undo(self, panel: "Panel", repair: Repair) -> str:
        self._repairs.undo(repair)
        panel.remove_buttons()
        return receipt.undone(repair.fix, self._editor.edit(repair.undo_edits))["text/html"]


def _new_panel(recent: "deque[Panel]", most: int) -> "Panel":
    from .panel import Panel

    while len(recent) >= most:
        recent.popleft().close()
    recent.append(panel := Panel())
    return panel
