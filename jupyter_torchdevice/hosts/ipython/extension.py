"""The extension's settings, and its ties to IPython's events."""

import gc
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from traitlets import Float, Int
from traitlets.config import Configurable

from ...boundary import boundary
from ...model.devicemap import DeviceMap
from ...model.diagnosis import Diagnosis
from ...runtime import private
from ...runtime.notebook import Notebook
from ...runtime.observe import namespace
from ...runtime.observe.recognise import Recognised, chain, recognise
from ...runtime.session.ledger import AppliedFix, Ledger
from ...runtime.session.rerun import Reruns
from ...source import syntax
from ...source.document import Document
from ..choose import frontend_for
from .magics import TorchDeviceMagics
from .training import TrainingWatch


@dataclass
class _Run:
    """A cell that is running."""

    cell: Document | None  # None for the extension's own requests, and for a cell that a magic runs
    repair: AppliedFix | None = None
    started: float = field(default_factory=time.monotonic)
    error: BaseException | None = None  # one that `%%capture` has swallowed
    error_before: int = field(default_factory=lambda: id(getattr(sys, "last_value", None)))

    def error_under_time(self, text: str) -> BaseException | None:
        """On IPython 7, `%%time` shows an error and lets the cell pass."""
        last = getattr(sys, "last_value", None)
        return last if id(last) != self.error_before and text.lstrip().startswith("%%time") else None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A long cell's syntax trees set off full collections, and each of those has to visit all of torch's objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class TorchDevice(Configurable):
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
        self.notebook = Notebook(shell.history_manager.input_hist_raw)
        self.ledger = Ledger(self.notebook, shell.user_ns)
        self.reruns = Reruns(shell)
        self.magics = TorchDeviceMagics(self)
        self.training = TrainingWatch(self)
        self.frontend = frontend_for(self)
        self._runs: list[_Run] = []
        self._has_engine = False
        self._seen_error = 0  # the id of the last one that was looked at
        self._traceback_bytes: dict[str, int] = {}
        self._failure: tuple[Document | None, float, dict[str, int]] = None, 0, {}

    def start(self) -> None:
        TorchDevice.active = self
        self.shell.configurables.append(self)
        self.shell.events.register("pre_run_cell", self._before_cell)
        self.shell.events.register("post_run_cell", self._after_cell)
        self.magics.start()
        with boundary("starting the front end"):
            self.frontend.start()

    def stop(self) -> None:
        TorchDevice.active = None
        self.shell.configurables.remove(self)
        self.shell.events.unregister("pre_run_cell", self._before_cell)
        self.shell.events.unregister("post_run_cell", self._after_cell)
        self.magics.stop()
        self.reruns.end()
        self.training.close()
        self.frontend.stop()
        if fastai := sys.modules.get("jupyter_torchdevice.runtime.libraries.fastai"):
            fastai.forget_salvage()

    def report(self, subject: str) -> None:
        """Show the card of `%torchdevice gpu` or of `%torchdevice check`."""
        from ...runtime.session import reports

        self.catch_up()  # or `%torchdevice fix` would, and take an old error's card for the latest
        read = reports.use_gpu if subject == "gpu" else reports.check
        make = _collector_paused()(partial(read, self.notebook, self.shell))
        self.frontend.show_card(self.ledger.offer(make(), make))

    def device_map(self, budget: int | None = None) -> DeviceMap:
        cell = self.ledger.diagnosis and self.ledger.diagnosis.cell
        first = syntax.names_in(cell.parsed) if cell and cell.parsed else ()
        found = namespace.map_of(self.shell, budget or self.walk_budget, sorted(first))
        if threading.current_thread() is threading.main_thread():  # otherwise `%debug` may be using them
            private.drop_copies_of_locals(chain(getattr(sys, "last_value", None)))
        return found

    def _before_cell(self, info: Any) -> None:
        with boundary("noting a cell"):
            if not (self._runs or self.frontend.is_cell(info)):
                return
            text = info.raw_cell
            repair = self.reruns.begin(text)
            number = self.shell.execution_count - self._counted_already(info)
            if repair and repair.cell:
                number = number if info.store_history else repair.cell.count
                run = _Run(self.notebook.record(text, repair.cell.cell_id, number), repair)
            elif self._runs or (text.lstrip().startswith("%torchdevice") and "\n" not in text.strip()):
                run = _Run(None)
            else:
                run = _Run(self.notebook.record(text, self.frontend.cell_id(info), number))
            self._runs.append(run)
            self.frontend.cell_started()
            if run.cell:
                self.training.cell_started(run.cell)
            if getattr(self.shell.InteractiveTB, "tb", None) is None:  # a release has freed the last error's frames
                self._traceback_bytes = {}

    def _counted_already(self, info: Any) -> bool:
        """IPython 9 raises the count before it runs the cell, and earlier versions after."""
        recorded = len(self.shell.history_manager.input_hist_raw)
        return bool(info.store_history and recorded == self.shell.execution_count - 1)

    def _after_cell(self, result: Any) -> None:
        with boundary("looking at a cell's result"):
            if result is None:  # ipykernel's run of a cell that awaits was itself cut short
                self._runs.clear()
            if result is None or not result.info.raw_cell.strip() or not self._runs:
                return  # no `pre_run_cell` went before it
            run = self._runs.pop()
            error = result.error_before_exec or result.error_in_exec or run.error
            error = error or run.error_under_time(result.info.raw_cell)
            if run.repair:
                self.reruns.end()
                self.frontend.show_receipt(run.repair)
            if run.cell is None:
                if self._runs and error is not None and not self.magics.is_own(error):
                    self._runs[-1].error = error
            elif result.error_before_exec is None:
                self.ledger.cell_ran(run.cell, error)
            if run.cell and error is not None and not self.magics.is_own(error):
                run.cell.passed = False
                self._failed(error, run.cell, time.monotonic() - run.started)
            if run.cell:
                with boundary("warning of training on the CPU"):
                    self.training.cell_finished(run.cell)
            self.magics.cell_finished()
            self.frontend.cell_finished()
            if "torch" in sys.modules and not self._has_engine:
                self._has_engine = True
                # After the seconds that torch has taken, this goes unnoticed; before the first card it would not.
                from ...runtime.session.diagnose import warm_up

                warm_up()
                self.frontend.warm_up()

    def _failed(self, error: BaseException, cell: Document | None, seconds: float = 0) -> None:
        self._seen_error = id(error)
        self.ledger.last_diagnosis = None
        if "torch" not in sys.modules:
            return
        from ...runtime.observe import device_map, devices

        held, self._traceback_bytes = self._traceback_bytes, {}
        if found := recognise(error):
            self.frontend.read_cells()
            self._failure = cell, seconds, held
            self.frontend.show_card(self._diagnose(error, found))
        if devices.in_use():
            self._traceback_bytes = device_map.held_by_frames(error, namespace.variables(self.shell))
        private.drop_copies_of_locals(chain(error))

    def _diagnose(self, error: BaseException, found: Recognised) -> Diagnosis:
        from ...runtime.session.diagnose import diagnose

        cell, seconds, held = self._failure
        with _collector_paused():
            diagnosis = diagnose(error, found, cell, self.notebook, self.shell, seconds, held)
        private.drop_copies_of_locals(chain(error))
        return self.ledger.offer(diagnosis)

    def diagnose_again(self) -> Diagnosis | None:
        """The front end has told of more cells, and none has run since the error."""
        error = getattr(sys, "last_value", None)
        found = error and id(error) == self._seen_error and recognise(error)
        return self._diagnose(error, found) if error and found else None

    def catch_up(self) -> None:
        """Look at the last error if no event told of it: it came before the extension, or in a widget's callback."""
        with boundary("looking at an earlier error"):
            self.frontend.read_cells()
            error = getattr(sys, "last_value", None)
            if error is not None and id(error) != self._seen_error and recognise(error):
                self._failed(error, self.notebook.cell_that_raised(error))
