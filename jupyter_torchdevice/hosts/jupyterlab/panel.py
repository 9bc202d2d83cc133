"""Buttons that our JupyterLab extension draws.

Unlike ipywidgets, they work in an untrusted notebook, in each notebook on a kernel, and after a reload while a cell
runs. The output holds only an id: what a saved file says is never taken for a button.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass

from IPython.display import display

from .channel import NAME, Channel

MIME = f"application/vnd.{NAME}.panel+json"


@dataclass
class _Button:
    caption: str
    tooltip: str
    primary: bool
    on_click: Callable[[], object]
    is_spent: bool = False


class LabPanels:
    """The panels that are open."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.open: dict[str, LabPanel] = {}
        channel.on("click", self._click)

    def _click(self, panel: str, button: str) -> None:
        if found := self.open.get(panel):
            found.click(button)

    def recall(self) -> None:
        self.channel.send("panels", panels={key: panel.state() for key, panel in self.open.items()})


class LabPanel:
    """It is `Controls`. Clicks come on the main shell, so it needs no lock."""

    def __init__(self, panels: LabPanels, when_closed: str = "") -> None:
        self._panels, self._when_closed = panels, when_closed
        self._id = os.urandom(8).hex()
        self._buttons: dict[str, _Button] = {}
        self._clicked: _Button | None = None
        self._message = ""

    def add_button(self, caption: str, tooltip: str, on_click: Callable[[], object], primary: bool = False) -> None:
        self._buttons[os.urandom(4).hex()] = _Button(caption, tooltip, primary, on_click)
        self._redraw()

    def remove_buttons(self) -> None:
        self._buttons = {}
        self._redraw()

    def click(self, key: str) -> None:
        if (button := self._buttons.get(key)) and not (button.is_spent or self._clicked):
            button.is_spent, self._clicked = True, button
            button.on_click()
        else:
            self._redraw()

    def say(self, html: str) -> None:
        self._message = html
        self._redraw()

    def finish(self, html: str) -> None:
        self._clicked = None
        self.say(html)

    def refuse(self, html: str) -> None:
        if self._clicked:
            self._clicked.is_spent = False
        self.finish(html)

    def show(self) -> None:
        self._panels.open[self._id] = self
        self._redraw()
        display({MIME: {"id": self._id, "whenClosed": self._when_closed}, "text/plain": ""}, raw=True)

    def close(self) -> None:
        if self._panels.open.pop(self._id, None):
            self._panels.channel.send("panel", id=self._id, state=None)

    def state(self) -> dict[str, object]:
        buttons = [
            {"key": key, "caption": one.caption, "tooltip": one.tooltip, "primary": one.primary}
            | {"enabled": not (one.is_spent or self._clicked)}
            for key, one in self._buttons.items()
        ]
        return {"buttons": buttons, "message": self._message}

    def _redraw(self) -> None:
        if self._id in self._panels.open:
            self._panels.channel.send("panel", id=self._id, state=self.state())
