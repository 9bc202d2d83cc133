"""The live part of a card or a receipt: a row of buttons, and under it what came of a click."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from ..boundary import boundary, fault_remarks
from ..model.diagnosis import Fix
from ..runtime.change.transaction import Refusal
from ..show import receipt

# What a click does. It runs on the main thread, between cells, and returns HTML for the panel or raises `Refusal`.
Handler = Callable[[], str]
# Has a click's work done in that place. It is called on the thread that the click came on.
Dispatch = Callable[[Callable[[], None]], None]


@dataclass
class Button:
    """A button of a panel."""

    caption: str
    tooltip: str
    handler: Handler
    primary: bool
    is_spent: bool = False


class PanelView(Protocol):
    """Draws one panel by a host's own means, and passes its clicks to `Panel.click`."""

    def show(self, panel: "Panel") -> None:
        """Draw the panel for the first time, as an output of the cell that is running."""

    def redraw(self, panel: "Panel") -> None: ...

    def close(self, panel: "Panel") -> None: ...


class Panel:
    """A row of buttons and a message. Each button acts once, unless it is refused, and only one acts at a time."""

    def __init__(self, view: PanelView, dispatch: Dispatch | None = None) -> None:
        """Make a panel with no buttons. Without `dispatch`, a click is handled at once."""
        self.view, self._dispatch = view, dispatch
        self.buttons: dict[str, Button] = {}  # replaced and never changed, since a click's thread may be drawing them
        self.message = ""
        self._busy = threading.Lock()
        self._is_open = False

    def add_button(self, caption: str, tooltip: str, handler: Handler, primary: bool = False) -> None:
        self.buttons = self.buttons | {os.urandom(8).hex(): Button(caption, tooltip, handler, primary)}
        self._redraw()

    def add_fixes(self, fixes: Sequence[Fix], apply: Callable[[Fix], str]) -> None:
        for fix in fixes:
            self.add_button(fix.caption, fix.label.replace("`", ""), partial(apply, fix), primary=fix is fixes[0])

    def remove_buttons(self) -> None:
        self.buttons = {}
        self._redraw()

    def say(self, html: str) -> None:
        self.message = html
        self._redraw()

    def show(self) -> None:
        self._is_open = True
        self.view.show(self)

    def close(self) -> None:
        self.buttons, self.message, self._is_open = {}, "", False
        self.view.close(self)

    def is_enabled(self, button: Button) -> bool:
        return not (button.is_spent or self._busy.locked())

    def click(self, key: str) -> None:
        button = self.buttons.get(key)
        if not button or button.is_spent or not self._busy.acquire(blocking=False):
            self._redraw()
        elif self._dispatch:
            self.say(receipt.waiting())
            self._dispatch(partial(self._handle, button))
        else:
            self._handle(button)

    def _handle(self, button: Button) -> None:
        """Run a button's handler. After a refusal the user can take back an edit, or make room, and click again."""
        faults: list[str] = []
        with boundary("acting on a click", faults):
            try:
                message = button.handler()
                button.is_spent = True
            except Refusal as refusal:
                message = receipt.refused(str(refusal))
            except KeyboardInterrupt:
                message = receipt.refused("The kernel was interrupted.")
        self._busy.release()
        self.say(receipt.failed(*fault_remarks(faults)) if faults else message)

    def _redraw(self) -> None:
        if self._is_open:
            self.view.redraw(self)
