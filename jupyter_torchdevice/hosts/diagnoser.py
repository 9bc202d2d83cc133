"""Make a card for an error or on request, and enter it in the ledger."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..boundary import boundary
from ..model.diagnosis import Diagnosis
from ..runtime.notebook import Notebook
from ..runtime.observe import namespace
from ..runtime.observe.recognise import Recognised, recognise
from ..runtime.observe.tracebacks import drop_copies_of_locals, last_error
from ..runtime.session.ledger import Ledger
from ..source.document import Document
from .frontend import Frontend


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector. A long cell's syntax trees would have it visit all of torch's objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Diagnoser:
    """Makes the cards, and remembers enough of the last error to make its card again."""

    def __init__(self, shell: Any, notebook: Notebook, ledger: Ledger) -> None:
        self._shell, self._notebook, self._ledger = shell, notebook, ledger
        self._seen_error = 0  # the id of the last error that was examined
        self._traceback_bytes: dict[str, int] = {}  # what that error's frames hold, by device
        self._failure: tuple[Document | None, float, dict[str, int]] = None, 0, {}

    def cell_started(self) -> None:
        if getattr(self._shell.InteractiveTB, "tb", None) is None:  # a release has freed the last error's frames
            self._traceback_bytes = {}

    def examine(self, frontend: Frontend, error: BaseException, cell: Document | None, seconds: float = 0) -> None:
        """Show a card if this is a device error. `seconds` is how long the cell ran."""
        self._seen_error = id(error)
        self._ledger.last_diagnosis = None
        if "torch" not in sys.modules:
            return
        from ..runtime.observe import device_map, devices

        held, self._traceback_bytes = self._traceback_bytes, {}
        if recognised := recognise(error):
            frontend.read_cells()
            self._failure = cell, seconds, held
            frontend.show_card(self._diagnose(error, recognised))
        if devices.in_use():
            self._traceback_bytes = device_map.held_by_frames(error, namespace.variables(self._shell))
        drop_copies_of_locals(error)

    def catch_up(self, frontend: Frontend) -> None:
        """Examine the last error if no event told of it: it came before the extension, or in a widget's callback."""
        with boundary("looking at an earlier error"):
            frontend.read_cells()
            error = last_error()
            if error is not None and id(error) != self._seen_error and recognise(error):
                self.examine(frontend, error, self._notebook.cell_that_raised(error))

    def diagnose_again(self) -> Diagnosis | None:
        """Make the last error's card anew, now that more cells are known. No cell may have run since."""
        error = last_error()
        recognised = error and id(error) == self._seen_error and recognise(error)
        return self._diagnose(error, recognised) if error and recognised else None

    def _diagnose(self, error: BaseException, recognised: Recognised) -> Diagnosis:
        from ..runtime.session.diagnose import diagnose

        cell, seconds, held = self._failure
        with _collector_paused():
            diagnosis = diagnose(error, recognised, cell, self._notebook, self._shell, seconds, held)
        drop_copies_of_locals(error)
        return self._ledger.offer(diagnosis)

    def report(self, subject: str) -> Diagnosis:
        """Make the card of `%torchdevice gpu` or of `%torchdevice check`."""
        from ..runtime.session import reports

        read = reports.use_gpu if subject == "gpu" else reports.check
        make = _collector_paused()(partial(read, self._notebook, self._shell))
        return self._ledger.offer(make(), make)
