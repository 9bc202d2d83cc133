"""Notice a model that trains on the CPU while an accelerator is free.

A hook on each operation would slow training down. This looks at the main thread's stack a few times a second.
"""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...boundary import boundary
from ...runtime import private

if TYPE_CHECKING:
    from .extension import TorchDevice

_SAMPLE_SECONDS = 0.2
_LONGEST_STEP = 3.0  # of a longer gap between two sightings, no more than this counts as training
_FREE_SHARE = 0.1


class TrainingWatch:
    def __init__(self, extension: "TorchDevice", on_change: Callable[[], None]) -> None:
        self.warning: str | None = None
        self._extension, self._on_change = extension, on_change
        self._running = threading.Event()
        self._thread: threading.Thread | None = None
        self._is_over = False
        self._trained = 0.0
        self._last_seen: float | None = None

    def cell_started(self) -> None:
        if self._is_over or not self._extension.cpu_warning_seconds:
            return
        self._trained, self._last_seen = 0.0, None
        self._running.set()
        if not self._thread:
            self._thread = threading.Thread(target=self._watch, name="torchdevice-training", daemon=True)
            self._thread.start()

    def cell_finished(self) -> None:
        if not self._is_over:
            self._running.clear()

    def stop(self) -> None:
        self._is_over, self.warning = True, None
        self._running.set()

    def dismiss(self) -> None:
        self.stop()
        self._on_change()

    def reconsider(self, homes: list[str]) -> None:
        """Drop the warning once the models have left the CPU, or the user has chosen it."""
        if self.warning and ("cpu" not in homes or not self._unused_accelerator()):
            self.warning = None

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
        is_due = before < self._extension.cpu_warning_seconds <= self._trained and not self._is_over
        if is_due and (accelerator := self._unused_accelerator()):
            self.warning = f"A model has been training on the CPU while {accelerator} is free."
            self._on_change()

    def _unused_accelerator(self) -> str | None:
        from ...runtime.live import devices
        from .intent import has_chosen_cpu

        best = devices.best()
        memory = devices.memory(best)
        if best == "cpu" or (memory and memory.free < _FREE_SHARE * memory.total):
            return None
        return None if has_chosen_cpu(self._extension.notebook.cells(), self._extension.shell.user_ns) else best


def _device_of_backward() -> str | None:
    """Where the loss is, if the main thread is in `Tensor.backward`."""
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
