"""Tell the status bar where things live, once the kernel has been quiet for a moment."""

import time
from functools import partial
from typing import TYPE_CHECKING, Any

from ...boundary import boundary
from ...model.devicemap import DeviceMap
from ...model.machine import is_accelerator
from ...runtime.change.transaction import Refusal
from ...show import indicator
from .. import tickets
from . import actions
from .actions import Action, Situation
from .channel import Channel

if TYPE_CHECKING:
    from ..ipython.extension import TorchDevice

_QUIET_SECONDS = 0.25
_OVERDUE_SECONDS = 3.0  # Run All is never quiet
_WALK_BUDGET = 20_000


class StatusBar:
    def __init__(self, extension: "TorchDevice", channel: Channel) -> None:
        self._extension, self._channel = extension, channel
        self._watch = extension.training
        self._watch.has_status_bar, self._watch.on_change = lambda: bool(channel.listeners), self._warn
        self._is_cell_running = False
        self._last_change = 0.0
        self._due_since: float | None = None
        self._is_stopped = False
        self._found = DeviceMap()
        self._actions: dict[str, Action] = {}  # all that were ever listed, since a click may wait for a long cell
        channel.on("refresh", self._refresh)
        channel.on("dismiss", self._watch.dismiss)
        channel.on("action", self._request)

    def stop(self) -> None:
        self._is_stopped = True

    def cell_started(self) -> None:
        self._is_cell_running = True

    def cell_finished(self) -> None:
        self._is_cell_running = False
        self._last_change = time.monotonic()
        if self._due_since is None and self._channel.listeners:
            self._due_since = self._last_change
            self._wait()

    def _wait(self) -> None:
        loop: Any = self._extension.shell.kernel.io_loop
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
        """The map goes along, so that a click can show it while the kernel is busy."""
        found = self._extension.device_map(None if whole else min(_WALK_BUDGET, self._extension.walk_budget))
        self._found = found
        bound = _bound_for_accelerator(found, self._extension.shell.user_ns)
        self._watch.reconsider(found, indicator.homes(found, bound))
        status = {"label": indicator.label(found, bound), "map": indicator.popup(found, bound)}
        self._channel.send("status", status=status, warning=self._watch.warning, actions=self._listed())

    def _warn(self) -> None:
        self._channel.send("warning", warning=self._watch.warning, actions=self._listed())

    def _listed(self) -> list[dict[str, object]]:
        offered = actions.offered(Situation(self._extension, self._found, bool(self._watch.warning)))
        self._actions |= {action.name: action for action in offered}
        return [action.to_dict() for action in offered]

    def _request(self, name: str, checked: bool | None = None) -> None:
        self._channel.send("request", ticket=tickets.issue(partial(self._act, name, checked)))

    def _act(self, name: str, checked: bool | None) -> None:
        try:
            if cell := self._actions[name].run(*() if checked is None else [checked]):
                self._channel.send("insert", source=cell)
        except Refusal as refusal:
            self._channel.send("refusal", reason=f"{refusal} Nothing was changed.")
        finally:
            self._refresh(whole=True)


def _bound_for_accelerator(found: DeviceMap, variables: dict[str, object]) -> dict[str, str]:
    """For each Learner that is still on the CPU, the accelerator that fastai will move it to."""
    if not (names := [row.name for row in found.rows if row.role == "learner" and "cpu" in row.homes]):
        return {}
    from ...runtime.observe import devices, read

    loaders = {name: read.attribute(variables.get(name), "dls") for name in names}
    targets = {name: devices.device_named(read.attribute(dls, "device")) for name, dls in loaders.items()}
    return {name: device for name, device in targets.items() if device and is_accelerator(device)}
