"""Colab tells the kernel what the cells say, and lets nothing edit them."""

from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Any

from google.colab import _message, output
from IPython.display import JSON, display

from ...boundary import boundary
from ...model.diagnosis import Diagnosis, Fix
from ...model.program import Edit
from ...runtime.change.transaction import Refusal
from ...runtime.session.ledger import AppliedFix
from ...runtime.session.rerun import awaits
from ...show import by_hand, card, notices, receipt
from ..ipython.terminal import Terminal
from ..widgets.reminder import Reminder
from .panel import CALLBACK, ColabPanel

if TYPE_CHECKING:
    from ..ipython.extension import TorchDevice

_MOST_PANELS = 32
_ANSWER_SECONDS = 5  # no answer comes while the notebook's tab is closed


class Colab(Terminal):
    def __init__(self, extension: "TorchDevice") -> None:
        self._shell, self._notebook = extension.shell, extension.notebook
        self._ledger, self._reruns = extension.ledger, extension.reruns
        self._reminder = Reminder(ColabPanel, extension.shell, self.cell_id)
        self._panels: deque[ColabPanel] = deque(maxlen=_MOST_PANELS)
        self._has_read_cells = False
        self._is_rerunning = False

    def start(self) -> None:
        output.register_callback(CALLBACK, self._click)
        self._reminder.start()

    def stop(self) -> None:
        output.unregister_callback(CALLBACK)
        self._reminder.stop()

    def is_cell(self, info: Any) -> bool:
        return info.store_history or self._is_rerunning

    def cell_id(self, info: Any) -> str | None:
        cell_id: str | None = self._shell.parent_header.get("metadata", {}).get("colab", {}).get("cell_id")
        return cell_id

    def read_cells(self) -> None:
        self._has_read_cells = False
        try:
            answer = _message.blocking_request("get_ipynb", timeout_sec=_ANSWER_SECONDS)
        except _message.MessageError:
            answer = None
        cells = (answer or {}).get("ipynb", {}).get("cells", ())
        shown = {cell["metadata"]["id"]: "".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"}
        if not shown:
            return
        for edit in self._reminder.edits.pending:  # a cell that only awaits our edit has not been changed by the user
            key, current = edit.before.cell_id, self._notebook.current(edit.after)
            if key and shown.get(key) == edit.before.text and current and current.text == edit.after.text:
                shown[key] = edit.after.text
        self._notebook.set_outline(shown)
        self._has_read_cells = True

    def cell_finished(self) -> None:
        self._reminder.cell_finished()

    def edits_made(self, edits: tuple[Edit, ...]) -> None:
        self._reminder.add(_to_cells(edits))

    def show_card(self, diagnosis: Diagnosis) -> None:
        display(card.bundle(diagnosis), raw=True)
        if diagnosis.fixes:
            self._panels.append(panel := ColabPanel(notices.CLOSED))
            for fix in diagnosis.fixes:
                apply = partial(self._apply, panel, diagnosis, fix)
                panel.add_button(fix.caption, fix.label.replace("`", ""), apply, primary=fix is diagnosis.fixes[0])
            panel.say("" if self._has_read_cells else by_hand.unchecked(diagnosis))
            panel.show()

    def show_receipt(self, repair: AppliedFix) -> None:
        display(receipt.applied(repair.fix, _to_cells(repair.fix.edits)), raw=True)
        if repair in self._ledger.made:
            self._panels.append(panel := ColabPanel("This fix can no longer be undone."))
            panel.add_button("Undo", "Move the current values back", partial(self._undo, repair))
            panel.show()

    def show_undone(self, repair: AppliedFix) -> None:
        display(receipt.undone(repair.fix, _to_cells(repair.undo_edits)), raw=True)

    # ---- A callback is a request of its own, so it comes on the main thread and between cells

    def _click(self, key: str) -> JSON:
        panel = next((panel for panel in self._panels if key in panel.actions), None)
        with boundary("acting on a click"):
            if panel:
                self._attempt(panel, key)
                self._reminder.cell_finished()
        return JSON({"live": panel is not None})

    def _attempt(self, panel: ColabPanel, key: str) -> None:
        try:
            message = panel.actions[key]()
            panel.remove_buttons(key)
        except Refusal as refusal:
            message = receipt.refused(str(refusal))
        except KeyboardInterrupt:
            message = receipt.refused("The kernel was interrupted.")
        panel.say(message)

    def _apply(self, panel: ColabPanel, diagnosis: Diagnosis, fix: Fix) -> str:
        could_read = self._has_read_cells
        self.read_cells()
        if fix.rerun and could_read and not self._has_read_cells:
            raise Refusal("Colab did not say whether the cell has been edited. Click again to run it as it failed.")
        if fix.rerun and diagnosis.cell and awaits(diagnosis.cell):
            raise Refusal(f"A button cannot run a cell that awaits. Run `%torchdevice fix {fix.id}` in a new cell.")
        repair = self._ledger.apply(diagnosis, fix)
        self.edits_made(fix.edits)
        if fix.edits or fix.rerun:
            panel.remove_buttons()
        panel.say("")
        if not (fix.rerun and repair.cell):
            self.show_receipt(repair)
            return ""
        self._is_rerunning = True
        try:
            self._reruns.run(repair)
        finally:
            self._is_rerunning = False
        return ""

    def _undo(self, repair: AppliedFix) -> str:
        self.read_cells()
        self._ledger.undo(repair)
        self.edits_made(repair.undo_edits)
        return receipt.undone(repair.fix, _to_cells(repair.undo_edits))["text/html"]


def _to_cells(edits: tuple[Edit, ...]) -> list[Edit]:
    return [edit for edit in edits if not edit.before.path]
