"""Free the memory that only IPython's history holds."""

import gc
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .. import private
from ..live import devices
from ..namespace import current_shell
from ..recognise import chain
from .transaction import Journal, Step


@dataclass(frozen=True)
class Release(Step):
    """Free what the last error's frames hold, and with `outputs`, what those entries of `Out` hold."""

    is_final = True
    outputs: tuple[int, ...] = ()

    def apply(self, journal: Journal) -> Iterable[Step]:
        shell = current_shell()
        for number in self.outputs:
            _forget_output(shell, number)
        for error in chain(getattr(sys, "last_value", None)):
            traceback.clear_frames(error.__traceback__)
            for frame, _ in traceback.walk_tb(error.__traceback__):
                frame.f_locals  # noqa: B018 - before Python 3.13, reading it drops a stale copy
        private.forget_last_error(shell)
        gc.collect()
        devices.empty_cache()
        return ()


def _forget_output(shell: Any, number: int) -> None:
    """`%reset -f out` misses the hidden namespace, the display hook and `builtins._`."""
    if (value := shell.history_manager.output_hist.pop(number, None)) is None:
        return
    for table in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook), vars(sys.modules["builtins"])):
        for name in (*private.RECENT_OUTPUTS, f"_{number}"):
            if table.get(name) is value:
                table[name] = ""
