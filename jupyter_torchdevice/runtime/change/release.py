"""Free the memory that only IPython's history holds."""

import gc
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...model.devicemap import DeviceMap
from .. import private, suspended
from ..observe import devices
from ..observe.namespace import current_shell, map_of
from ..observe.recognise import chain
from .transaction import Journal, Step


@dataclass(frozen=True)
class Release(Step):
    """Free what the last error's frames hold, and with `outputs`, what those entries of `Out` hold."""

    is_final = True
    outputs: tuple[int, ...] = ()

    def apply(self, journal: Journal) -> Iterable[Step]:
        _release(current_shell(), self.outputs)
        return ()


def release_history() -> DeviceMap:
    """Free all that the map shows as releasable, and give the new map. No variable changes."""
    shell = current_shell()
    suspended.take()
    # Where several outputs hold one tensor the map lists the first, and the next only once that is gone.
    while numbers := _outputs_in(map_of(shell)):
        for number in numbers:
            _forget_output(shell, number)
    _release(shell, ())
    return map_of(shell)


def _outputs_in(found: DeviceMap) -> list[int]:
    return [int(row.name[4:-1]) for row in found.rows if row.is_history and row.role != "traceback"]


def _release(shell: Any, outputs: Iterable[int]) -> None:
    for number in outputs:
        _forget_output(shell, number)
    for error in chain(getattr(sys, "last_value", None)):
        traceback.clear_frames(error.__traceback__)
        for frame, _ in traceback.walk_tb(error.__traceback__):
            frame.f_locals  # noqa: B018 - before Python 3.13, reading it drops a stale copy
    private.forget_last_error(shell)
    gc.collect()
    devices.empty_cache()


def _forget_output(shell: Any, number: int) -> None:
    """`%reset -f out` misses the hidden namespace, the display hook and `builtins._`."""
    if (value := shell.history_manager.output_hist.pop(number, None)) is None:
        return
    for table in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook), vars(sys.modules["builtins"])):
        for name in (*private.RECENT_OUTPUTS, f"_{number}"):
            if table.get(name) is value:
                table[name] = ""
