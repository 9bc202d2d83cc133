"""The extension's settings, and its ties to IPython's events."""

import sys
import time
from dataclasses import dataclass, field
from typing import Any, ClassVar

from traitlets import Float, Int
from traitlets.config import Configurable

from ...boundary import boundary
from ...runtime.adapters import adapters_in_use
from ...runtime.observe import namespace
from ...runtime.observe.tracebacks import last_error
from ...runtime.session.ledger import AppliedFix
from ...source.document import Document
from ..frontend import Frontend, Listener
from ..session import Session
from .choose import frontend_for
from .magics import MagicError, TorchDeviceMagics


@dataclass
class _RunningCell:
    """A cell between IPython's `pre_run_cell` and `post_run_cell`."""

    cell: Document | None  # None for the extension's own requests, and for a cell that a magic runs
    rerun_of: AppliedFix | None = None
    started: float = field(default_factory=time.monotonic)
    error: BaseException | None = None  # an error that `%%capture` has swallowed
    error_before: int = field(default_factory=lambda: id(last_error()))

    def error_in(self, result: Any) -> BaseException | None:
        """Return the user's error, if any. On IPython 7, `%%time` shows an error and lets the cell pass."""
        error: BaseException | None = result.error_before_exec or result.error_in_exec or self.error
        last = last_error()
        if error is None and id(last) != self.error_before and result.info.raw_cell.lstrip().startswith("%%time"):
            return last
        return error


class TorchDevice(Configurable):
    """The loaded extension. It tells the session and the front end of each cell that runs."""

    active: ClassVar["TorchDevice | None"] = None

    walk_budget = Int(
        namespace.WALK_BUDGET, min=1, help="How many objects the device map examines before it stops."
    ).tag(config=True)
    cpu_warning_seconds = Float(
        5.0, min=0, help="Warn after this long of training on the CPU while an accelerator is free. 0 turns it off."
    ).tag(config=True)

    def __init__(self, shell: Any) -> None:
        super().__init__(parent=shell)
        self.shell = shell
        self.session = Session(shell, self)
        self.notebook, self.ledger = self.session.notebook, self.session.ledger
        self.frontend = frontend_for(self.session)
        self._listeners: tuple[Listener, ...] = ()
        self._running: list[_RunningCell] = []
        self._is_warm = False

    def start(self) -> None:
        TorchDevice.active = self
        self.shell.configurables.append(self)
        self.shell.events.register("pre_run_cell", self._before_cell)
        self.shell.events.register("post_run_cell", self._after_cell)
        self.switch_to(self.frontend)

    def stop(self) -> None:
        TorchDevice.active = None
        self.shell.configurables.remove(self)
        self.shell.events.unregister("pre_run_cell", self._before_cell)
        self.shell.events.unregister("post_run_cell", self._after_cell)
        self.session.reruns.end()
        self.session.cpu_warning.close()
        for listener in self._listeners:
            listener.stop()
        for adapter in adapters_in_use():
            adapter.unload()

    def switch_to(self, frontend: Frontend) -> None:
        """Start a front end, in place of any that is running."""
        for listener in self._listeners:
            listener.stop()
        magics = TorchDeviceMagics(self.session, frontend)
        self.frontend, self._listeners = frontend, (magics, magics.measurements, *frontend.listeners)
        for listener in self._listeners:
            with boundary("starting the front end"):
                listener.start()

    def _before_cell(self, info: Any) -> None:
        with boundary("noting a cell"):
            if not (self._running or self.frontend.is_cell(info)):
                return
            cell_id = self.frontend.cell_id(info)
            self._running.append(run := self._record(info, cell_id))
            for listener in self._listeners:
                listener.cell_started(info, cell_id)
            if run.cell:
                self.session.cpu_warning.cell_started(run.cell)
            self.session.diagnoser.cell_started()

    def _record(self, info: Any, cell_id: str | None) -> _RunningCell:
        """Enter a cell in the notebook, unless it is only our magic, or another cell is running it."""
        text = info.raw_cell
        applied = self.session.reruns.begin(text)
        number = self.shell.execution_count - self._is_counted_already(info)
        if applied and applied.cell:
            number = number if info.store_history else applied.cell.count
            return _RunningCell(self.notebook.record(text, applied.cell.cell_id, number), applied)
        if self._running or (text.lstrip().startswith("%torchdevice") and "\n" not in text.strip()):
            return _RunningCell(None)
        return _RunningCell(self.notebook.record(text, cell_id, number))

    def _is_counted_already(self, info: Any) -> bool:
        """Whether the execution count is already the next cell's. IPython 9 raises it before the run, not after."""
        recorded = len(self.shell.history_manager.input_hist_raw)
        return bool(info.store_history and recorded == self.shell.execution_count - 1)

    def _after_cell(self, result: Any) -> None:
        with boundary("looking at a cell's result"):
            if result is None:  # ipykernel's run of a cell that awaits was itself cut short
                self._running.clear()
            if result is None or not result.info.raw_cell.strip() or not self._running:
                return  # no `pre_run_cell` went before it
            self._conclude(self._running.pop(), result)
            for listener in self._listeners:
                listener.cell_finished()
            if "torch" in sys.modules and not self._is_warm:
                self._warm_up()

    def _conclude(self, run: _RunningCell, result: Any) -> None:
        """Show what is due under a cell that has run: a receipt, a card, the CPU warning."""
        error = run.error_in(result)
        users_error = None if isinstance(error, MagicError) else error
        if run.rerun_of:
            self.session.reruns.end()
            self.frontend.receipts.show_applied(run.rerun_of)
        if run.cell is None:
            if self._running and users_error is not None:
                self._running[-1].error = users_error
            return
        if result.error_before_exec is None:
            self.ledger.cell_ran(run.cell, error)
        if users_error is not None:
            run.cell.passed = False
            self.session.diagnoser.examine(self.frontend, users_error, run.cell, time.monotonic() - run.started)
        with boundary("warning of training on the CPU"):
            self.session.cpu_warning.cell_finished()

    def _warm_up(self) -> None:
        """Import the engine. After the seconds that torch has taken this goes unnoticed; before a card it would not."""
        self._is_warm = True
        from ...runtime.session.diagnose import warm_up

        warm_up()
        for listener in self._listeners:
            listener.warm_up()
