"""Notice a model that trains on the CPU while an accelerator is free.

A hook on each operation would slow training down. This looks at the main thread's stack a few times a second.
"""

import re
import threading
import time
from collections.abc import Callable

from ..boundary import boundary
from ..model.devicemap import DeviceMap
from ..runtime import private
from ..runtime.notebook import Notebook
from ..show import text
from ..source.document import Document

_SAMPLE_SECONDS = 0.2
_LONGEST_STEP = 3.0  # of a longer gap between two samples, no more than this counts as training
_FREE_SHARE = 0.1
_MAY_CHOOSE = re.compile("cpu|device", re.IGNORECASE)  # any other cell is spared a new analysis


class CpuWarning:
    """Watches each cell for training on the CPU. A status bar is told at once; without one, it is printed once."""

    def __init__(self, notebook: Notebook, patience: Callable[[], float]) -> None:
        """Watch a notebook's cells. `patience` gives the seconds of training after which to warn, or 0 for never."""
        self.message: str | None = None
        self.has_status_bar: Callable[[], bool] = lambda: False
        self.on_change: Callable[[], None] = lambda: None
        self._notebook, self._patience = notebook, patience
        self._running = threading.Event()
        self._thread: threading.Thread | None = None
        self._is_over = False
        self._trained = 0.0
        self._last_seen: float | None = None
        self._cell: Document | None = None  # the cell that is running
        self._training: Document | None = None  # the cell that has trained on the CPU for too long
        self._models: list[str] = []
        self._is_orphaned = False  # no variable holds the model, so the map cannot tell when the warning should end
        self._explained_by: list[tuple[int | None, str]] = []  # the cells about devices, as they were for the message
        self._has_printed = False

    def cell_started(self, cell: Document) -> None:
        if self._is_over or not self._patience():
            return
        if self._is_orphaned and self._training and self._notebook.current(self._training) is cell:
            self._withdraw()  # this run makes a new model, and is watched afresh
        self._cell, self._trained, self._last_seen = cell, 0.0, None
        self._running.set()
        if not self._thread:
            self._thread = threading.Thread(target=self._watch, name="torchdevice-training", daemon=True)
            self._thread.start()

    def cell_finished(self) -> None:
        if self._is_over:
            return
        self._running.clear()
        if self._training and not self.message:
            self._explain()
            if self.message and not (self._has_printed or self.has_status_bar()):
                print(text.lines(self.message, "Run `%torchdevice gpu` to see the edits that would move it."))
                self._has_printed = True

    def stop(self) -> None:
        self._is_over, self.message = True, None
        self._running.set()

    def close(self) -> None:
        """Stop, and wait for the thread to end."""
        self.stop()
        if self._thread:
            self._thread.join(_LONGEST_STEP)

    def dismiss(self) -> None:
        self.stop()
        self.on_change()

    def reconsider(self, device_map: DeviceMap, homes: list[str]) -> None:
        """End the warning if its model has left the CPU, the accelerator is full, or the cells have been fixed.

        `homes` are the devices of all the models. A model that was local to a function is on no map, and its warning
        stays, since the next call would train on the CPU again.
        """
        if not self.message:
            return
        models = [row for row in device_map.rows if row.homes and (row.name in self._models or not self._models)]
        self._is_orphaned = not models
        devices = [device for row in models for device in row.homes] if self._models else homes
        if (models and "cpu" not in devices) or not _free_accelerator():
            self._withdraw()
        elif self._explained_by != self._cells_about_devices():
            self._explain()

    def _cells_about_devices(self) -> list[tuple[int | None, str]]:
        cells = self._notebook.cells()
        return [(cell.turn, cell.text) for cell in cells if cell.turn is not None and _MAY_CHOOSE.search(cell.text)]

    def _withdraw(self) -> None:
        self.message, self._training, self._is_orphaned = None, None, False

    def _watch(self) -> None:
        while self._running.wait() and not self._is_over:
            time.sleep(_SAMPLE_SECONDS)
            with boundary("looking for training on the CPU"):
                if self._running.is_set() and (device := _device_of_backward()):
                    self._saw_training_on(device)

    def _saw_training_on(self, device: str) -> None:
        now = time.monotonic()
        step, self._last_seen = min(now - (self._last_seen or now), _LONGEST_STEP), now
        before, self._trained = self._trained, self._trained + step if device == "cpu" else 0.0
        if before < self._patience() <= self._trained and not self._is_over:
            self.message, self._training = None, self._cell
            if self.has_status_bar():  # it cannot wait for the main thread, which may train for hours
                self._explain()
                if self.message:
                    self.on_change()

    def _explain(self) -> None:
        """Word the warning, or end it if the author has chosen the CPU, or has fixed the cells since it began."""
        from .cpu_cause import cause_of

        cell, free = self._training, _free_accelerator()
        self._explained_by = self._cells_about_devices()
        if cell and free and (cause := cause_of(cell, self._notebook, free)) and not (self.message and cause.is_fixed):
            self.message, self._models = None if self._is_over else cause.warning(free), cause.models
        else:
            self._withdraw()


def _free_accelerator() -> str | None:
    from ..runtime.observe import devices

    best = devices.best()
    memory = devices.memory(best)
    return None if best == "cpu" or (memory and memory.free < _FREE_SHARE * memory.total) else best


def _device_of_backward() -> str | None:
    """Return the device of the loss, if the main thread is in `Tensor.backward`."""
    # A frame that is held here keeps its callers' tensors alive, so nothing that waits, as an import does, may come
    # between taking it and letting it go. Only `backward`'s own locals are read: it never rebinds them, so the copy
    # that a read leaves on the frame cannot go stale, and ends with the call.
    frame = private.main_frame()
    while frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) != private.BACKWARD:
        frame = frame.f_back
    if not frame or (loss := frame.f_locals.get("self")) is None:
        return None
    with private.no_torch_function():
        return str(private.tensor_base().device.__get__(loss))
