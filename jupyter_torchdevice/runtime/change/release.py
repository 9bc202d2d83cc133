"""Free the memory that only IPython's history holds."""

import gc
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...model.actions import ReleaseHistory
from ...model.devicemap import DeviceMap
from .. import private, suspended
from ..observe import devices
from ..observe.namespace import current_shell, map_of
from ..observe.tracebacks import chain, drop_copies_of_locals, last_error
from .places import Namespace
from .transaction import Journal, Step


def release(action: ReleaseHistory, namespace: Namespace) -> list[Step]:
    return [_Release(action.outputs)]


@dataclass(frozen=True)
class _Release(Step):
    """Free what the last error's frames hold, and with `outputs`, what those entries of `Out` hold."""

    is_final = True
    outputs: tuple[int, ...] = ()

    def apply(self, journal: Journal) -> Iterable[Step]:
        _free(current_shell(), self.outputs)
        return ()


def release_history() -> DeviceMap:
    """Free all that the map shows as releasable, and return the new map. No variable changes."""
    shell = current_shell()
    suspended.take()
    # Where several outputs hold one tensor the map lists the first, and the next only once that is gone.
    while numbers := _outputs_in(map_of(shell)):
        for number in numbers:
            _forget_output(shell, number)
    _free(shell, ())
    return map_of(shell)


def _outputs_in(found: DeviceMap) -> list[int]:
    """Return the number of each row such as `Out[3]`."""
    return [int(row.name[4:-1]) for row in found.rows if row.is_history and row.role != "traceback"]


def _free(shell: Any, outputs: Iterable[int]) -> None:
    for number in outputs:
        _forget_output(shell, number)
    for error in chain(last_error()):
        traceback.clear_frames(error.__traceback__)
    drop_copies_of_locals(last_error())
    private.forget_last_error(shell)
    gc.collect()
    devices.empty_cache()


def _forget_output(shell: Any, number: int) -> None:
    """Drop an output everywhere. `%reset -f out` misses the hidden namespace, the display hook and `builtins._`."""
    if (value := shell.history_manager.output_hist.pop(number, None)) is None:
        return
    for table in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook), vars(sys.modules["builtins"])):
        for name in (*private.RECENT_OUTPUTS, f"_{number}"):
            if table.get(name) is value:
                table[name] = ""
