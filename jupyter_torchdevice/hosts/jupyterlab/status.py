"""Tell the status bar where things live, once the kernel has been quiet for a moment."""

import time
from functools import partial
from typing import Any

from ...boundary import boundary
from ...model.devicemap import DeviceMap
from ...runtime.adapters import planned_moves
from ...runtime.change.transaction import Refusal
from ...runtime.map_button import MapButton
from ...show import indicator
from ...show import map as map_view
from .. import tickets
from ..frontend import Listener
from ..session import Session
from .channel import Channel
from .map_buttons import offered

_QUIET_SECONDS = 0.25
_OVERDUE_SECONDS = 3.0  # Run All is never quiet
_WALK_BUDGET = 20_000


class StatusBar(Listener):
    """Sends the label, the map and the CPU warning, and handles the map's buttons."""

    def __init__(self, session: Session, channel: Channel) -> None:
        self._session, self._channel, self._warning = session, channel, session.cpu_warning
        self._warning.has_status_bar = lambda: self._is_visible and bool(channel.clients)
        self._warning.on_change = self._warn
        self._is_visible = True
        self._is_cell_running = False
        self._last_change = 0.0
        self._due_since: float | None = None
        self._is_stopped = False
        self._map = DeviceMap()  # the latest, which may be from before the cell that is running
        self._buttons: dict[str, MapButton] = {}  # all that were ever listed, since a click may wait for a long cell
        channel.on("indicator", self._set_visible)
        channel.on("refresh", self._refresh)
        channel.on("dismiss", self._warning.dismiss)
        channel.on("action", self._request)

    def start(self) -> None:
        self.cell_finished()

    def stop(self) -> None:
        self._is_stopped = True

    def cell_started(self, info: Any, cell_id: str | None) -> None:
        self._is_cell_running = True

    def cell_finished(self) -> None:
        self._is_cell_running = False
        self._last_change = time.monotonic()
        if self._due_since is None and self._channel.clients:
            self._due_since = self._last_change
            self._wait()

    def _set_visible(self, visible: bool) -> None:
        self._is_visible = visible

    def _wait(self) -> None:
        loop: Any = self._session.shell.kernel.io_loop
        loop.add_callback(loop.call_later, _QUIET_SECONDS, self._push_if_quiet)  # only this call is thread-safe

    def _push_if_quiet(self) -> None:
        now, due_since = time.monotonic(), self._due_since or 0
        if self._is_stopped or self._is_cell_running:
            self._due_since = None
        elif now - self._last_change < _QUIET_SECONDS and now - due_since < _OVERDUE_SECONDS:
            self._wait()
        else:
            self._due_since = None
            with boundary("updating the status bar"):
                self._refresh(whole=False)

    def _refresh(self, whole: bool) -> None:
        """Send the status. The map goes along, so that a click can show it while the kernel is busy."""
        self._map = self._session.device_map(None if whole else min(_WALK_BUDGET, self._session.settings.walk_budget))
        moves = planned_moves(self._map, self._session.shell.user_ns)
        destinations = {name: move.device for name, move in moves.items()}
        self._warning.reconsider(self._map, indicator.homes(self._map, destinations))
        html = map_view.as_html(self._map, (move.note for move in moves.values()))
        status = {"label": indicator.label(self._map, destinations), "map": html}
        self._channel.send("status", status=status, warning=self._warning.message, actions=self._listed())

    def _warn(self) -> None:
        self._channel.send("warning", warning=self._warning.message, actions=self._listed())

    def _listed(self) -> list[dict[str, object]]:
        buttons = list(offered(self._map, bool(self._warning.message)))
        self._buttons |= {button.name: button for button in buttons}
        return [button.to_dict() for button in buttons]

    def _request(self, name: str, checked: bool | None = None) -> None:
        self._channel.send("request", ticket=tickets.issue(partial(self._act, name, checked)))

    def _act(self, name: str, checked: bool | None) -> None:
        try:
            if cell := self._buttons[name].run(*() if checked is None else [checked]):
                self._channel.send("insert", source=cell)
        except Refusal as refusal:
            self._channel.send("refusal", reason=f"{refusal} Nothing was changed.")
        finally:
            self._refresh(whole=True)
