"""Have our extension draw a panel.

Unlike ipywidgets, its buttons work in an untrusted notebook, in each notebook on a kernel, and after a reload while a
cell runs. The output holds only an id: what a saved file says is never taken for a button.
"""

import os

from IPython.display import display

from ..panel import Panel
from .channel import NAME, Channel

MIME = f"application/vnd.{NAME}.panel+json"


class LabPanels:
    """The panels that our extension has on show, by id."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.open: dict[str, Panel] = {}
        channel.on("click", self._click)

    def _click(self, panel: str, button: str) -> None:
        if panel in self.open:
            self.open[panel].click(button)

    def send_all(self) -> None:
        self.channel.send("panels", panels={key: _state(panel) for key, panel in self.open.items()})


class LabView:
    """Sends one panel's state to our extension."""

    def __init__(self, panels: LabPanels, when_closed: str = "", inside: str | None = None) -> None:
        """Make a view with an output of its own, or one that is drawn `inside` the output with that id."""
        self._panels, self._when_closed, self._inside = panels, when_closed, inside
        self._id = inside or os.urandom(8).hex()

    def show(self, panel: Panel) -> None:
        self._panels.open[self._id] = panel
        self.redraw(panel)
        if not self._inside:
            display({MIME: {"id": self._id, "whenClosed": self._when_closed}, "text/plain": ""}, raw=True)

    def redraw(self, panel: Panel) -> None:
        self._panels.channel.send("panel", id=self._id, state=_state(panel))

    def close(self, panel: Panel) -> None:
        if self._panels.open.pop(self._id, None):
            self._panels.channel.send("panel", id=self._id, state=None)


def _state(panel: Panel) -> dict[str, object]:
    buttons = [
        {"key": key, "caption": button.caption, "tooltip": button.tooltip, "primary": button.primary}
        | {"enabled": panel.is_enabled(button)}
        for key, button in panel.buttons.items()
    ]
    return {"buttons": buttons, "message": panel.message}
