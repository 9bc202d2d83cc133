"""Tell the user's variables from IPython's, and map them."""

import re
import sys
from collections.abc import Iterable
from typing import Any

from IPython.core.getipython import get_ipython

from ...model.devicemap import DeviceMap
from ...source import syntax
from ...source.document import Document
from .tracebacks import last_error

WALK_BUDGET = 250_000
_HISTORY = re.compile(r"_+|_\d+|_i+|_i\d+|_[iod]h|__\w+__")


def current_shell() -> Any:
    if (shell := get_ipython()) is None:
        raise RuntimeError("jupyter_torchdevice works only in IPython or Jupyter.")
    return shell


def variables(shell: Any, first: Iterable[str] = ()) -> dict[str, object]:
    """Return the user's own variables, beginning with those named in `first`."""
    namespace, hidden = dict(shell.user_ns), shell.user_ns_hidden
    names = (name for name in dict.fromkeys([*first, *namespace]) if type(name) is str and name in namespace)
    return {
        name: namespace[name]
        for name in names
        if not (name in hidden and hidden[name] is namespace[name])
        and not (name[:1] == "_" and _HISTORY.fullmatch(name))
    }


def _outputs(shell: Any) -> dict[str, object]:
    return {f"Out[{number}]": value for number, value in dict(shell.history_manager.output_hist).items()}


def map_of(shell: Any, budget: int = WALK_BUDGET, failed: Document | None = None) -> DeviceMap:
    """Return the device map of a shell. The variables that a `failed` cell names are found even on a small budget."""
    if "torch" not in sys.modules:
        return DeviceMap()
    from .device_map import build_map

    first = sorted(syntax.names_in(failed.parsed)) if failed and failed.parsed else []
    return build_map(variables(shell, first), _outputs(shell), budget, frozenset(first), last_error())
