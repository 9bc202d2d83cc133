"""Draw a panel with plain HTML buttons, which reach the kernel through Colab's callbacks."""

import os

from IPython.display import display, update_display

from ...show import by_hand, markup, receipt
from ...show.markup import Html, tag
from ..panel import Panel

CALLBACK = "jupyter_torchdevice.click"
# A saved output has no access to the kernel, and a restarted kernel has no callback.
_CLICK = (
    "const row = this.parentNode, status = row.nextSibling;"
    "row.disabled = true; status.innerHTML = row.dataset.waiting;"
    f"google.colab.kernel.invokeFunction('{CALLBACK}', [this.value], {{}})"
    ".then(answer => answer.data['application/json'].live).catch(() => false)"
    ".then(live => { if (!live) status.textContent = row.dataset.closed })"
)


class ColabView:
    """An HTML output that is replaced whenever its panel changes."""

    def __init__(self, when_closed: str = "") -> None:
        self._id = os.urandom(8).hex()
        self._when_closed = when_closed

    def show(self, panel: Panel) -> None:
        display(self._bundle(panel), raw=True, display_id=self._id)

    def redraw(self, panel: Panel) -> None:
        update_display(self._bundle(panel), raw=True, display_id=self._id)

    def close(self, panel: Panel) -> None:
        self.redraw(panel)

    def _bundle(self, panel: Panel) -> dict[str, str]:
        buttons = [
            by_hand.button(button.caption, button.primary, title=button.tooltip, value=key, onclick=_CLICK)
            for key, button in panel.buttons.items()
            if not button.is_spent
        ]
        notes = {"data_waiting": str(receipt.waiting()), "data_closed": self._when_closed}
        row = tag("fieldset", *buttons, style="border:none;margin:0;padding:0", **notes) if buttons else ""
        message = tag("div", Html(panel.message), role="status")
        return {"text/html": markup.block("panel", "", row, message), "text/plain": ""}
