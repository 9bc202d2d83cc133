"""What the extension knows of one kernel. It is all that a front end is given."""

import threading
from typing import Any, Protocol

from ..model.devicemap import DeviceMap
from ..runtime.notebook import Notebook
from ..runtime.observe import namespace
from ..runtime.observe.tracebacks import drop_copies_of_locals, last_error
from ..runtime.session.ledger import Ledger
from ..runtime.session.rerun import Reruns
from .cpu_warning import CpuWarning
from .diagnoser import Diagnoser


class Settings(Protocol):
    """The options of `%config TorchDevice`, which may change at any time."""

    @property
    def walk_budget(self) -> int: ...

    @property
    def cpu_warning_seconds(self) -> float: ...


class Session:
    """The cells, the fixes and the warnings of one kernel."""

    def __init__(self, shell: Any, settings: Settings) -> None:
        self.shell, self.settings = shell, settings
        self.notebook = Notebook(shell.history_manager.input_hist_raw)
        self.ledger = Ledger(self.notebook, shell.user_ns)
        self.reruns = Reruns(shell)
        self.diagnoser = Diagnoser(shell, self.notebook, self.ledger)
        self.cpu_warning = CpuWarning(self.notebook, lambda: settings.cpu_warning_seconds)

    def device_map(self, budget: int | None = None) -> DeviceMap:
        """Map the notebook's objects, beginning with those that the last failed cell names."""
        failed = self.ledger.diagnosis.cell if self.ledger.diagnosis else None
        device_map = namespace.map_of(self.shell, budget or self.settings.walk_budget, failed)
        if threading.current_thread() is threading.main_thread():  # otherwise `%debug` may be using them
            drop_copies_of_locals(last_error())
        return device_map
