"""An output with plain HTML buttons, which reach the kernel through Colab's callbacks."""

import os
from collections.abc import Callable

from IPython.display import display, update_display

from ...show import by_hand, markup, receipt
from ...show.markup import Html, tag

CALLBACK = "jupyter_torchdevice.click"
# A saved output has no access to the kernel, and a restarted kernel has no callback.
_CLICK = (
    "const row = this.parentNode, status = row.nextSibling;"
    "row.disabled = true; status.innerHTML = row.dataset.waiting;"
    f"google.colab.kernel.invokeFunction('{CALLBACK}', [this.value], {{}})"
    ".then(answer => answer.data['application/json'].live).catch(() => false)"
    ".then(live => { if (!live) status.textContent = row.dataset.closed })"
)


class ColabPanel:
    def __init__(self, when_closed: str = "") -> None:
        self.actions: dict[str, Callable[[], str]] = {}  # by each button's key; they return what to say
        self._id = os.urandom(8).hex()
        self._buttons: dict[str, Html] = {}
        self._when_closed, self._message = when_closed, ""
        self._is_shown = False

    def add_button(self, caption: str, tooltip: str, action: Callable[[], str], primary: bool = False) -> None:
        self.actions[key := os.urandom(8).hex()] = action
        self._buttons[key] = by_hand.button(caption, primary, title=tooltip, value=key, onclick=_CLICK)

    def remove_buttons(self, *keys: str) -> None:
        """All of them, unless some are named."""
        for key in keys or list(self.actions):
            self.actions.pop(key, None)

    def say(self, html: str) -> None:
        self._message = html
        if self._is_shown:
            update_display(self._bundle(), raw=True, display_id=self._id)

    def show(self) -> None:
        self._is_shown = True
        display(self._bundle(), raw=True, display_id=self._id)

    def close(self) -> None:
        self.remove_buttons()
        self.say("")

    def _bundle(self) -> dict[str, str]:
        buttons = [self._buttons[key] for key in self.actions]
        notes = {"data_waiting": str(receipt.waiting()), "data_closed": self._when_closed}
        row = tag("fieldset", *buttons, style="border:none;margin:0;padding:0", **notes) if buttons else ""
        return {
            "text/html": markup.block("panel", "", row, tag("div", Html(self._message), role="status")),
            "text/plain": "",
        }
