"""Tell the status bar where things live, once the kernel has been quiet for a moment."""

import sys
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from ...boundary import boundary
from ...runtime.apply.transaction import Refusal
from ...show import indicator
from ...show import map as map_view
from .. import tickets
from ..ipython.training import TrainingWatch
from .channel import Channel

if TYPE_CHECKING:
    from ..ipython.extension import TorchDevice

_QUIET_SECONDS = 0.25
_OVERDUE_SECONDS = 3.0  # Run All is never quiet
_WALK_BUDGET = 20_000


class StatusBar:
    def __init__(self, extension: "TorchDevice", channel: Channel) -> None:
        self._extension, self._channel = extension, channel
        self._watch = TrainingWatch(extension, self._warn)
        self._is_cell_running = False
        self._last_change = 0.0
        self._due_since: float | None = None
        self._is_stopped = False
        channel.on("refresh", self._refresh)
        channel.on("dismiss", self._watch.dismiss)
        channel.on("switch", self._request_switch)

    def stop(self) -> None:
        self._is_stopped = True
        self._watch.stop()

    def cell_started(self) -> None:
        self._is_cell_running = True
        if self._channel.listeners:
            self._watch.cell_started()

    def cell_finished(self) -> None:
        self._is_cell_running = False
        self._watch.cell_finished()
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
        self._watch.reconsider(indicator.homes(found))
        status = {"label": indicator.label(found), "map": map_view.as_html(found), "fastaiOnCpu": _is_fastai_on_cpu()}
        self._channel.send("status", status=status, warning=self._watch.warning)

    def _warn(self) -> None:
        self._channel.send("warning", warning=self._watch.warning)

    def _request_switch(self, cpu: bool) -> None:
        self._channel.send("request", ticket=tickets.issue(partial(self._switch, cpu)))

    def _switch(self, cpu: bool) -> None:
        from ...runtime.apply.switch import switch_default_device

        try:
            switch_default_device(self._extension.shell, cpu)
        except Refusal as refusal:
            self._channel.send("refusal", reason=f"{refusal} Nothing was changed.")
        self._refresh(whole=True)


def _is_fastai_on_cpu() -> bool | None:
    """None where there is no choice to make."""
    if "fastai.torch_core" not in sys.modules:
        return None
    from ...runtime.libraries import fastai
    from ...runtime.live import devices

    return None if devices.best() == "cpu" else fastai.uses_the_cpu()
