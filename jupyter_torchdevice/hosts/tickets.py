"""Get work onto the main thread, between cells, at most once.

A click can arrive on a subshell's thread, or in the middle of a cell that awaits. So its handler only issues a
ticket, and an execute request redeems it: that waits its turn like any cell.
"""

import os
from collections.abc import Callable

from ..boundary import boundary

_MOST_OPEN = 64
_open: dict[str, Callable[[], object]] = {}


def issue(work: Callable[[], object]) -> str:
    """Return a ticket that has `work` done when it is redeemed."""
    ticket = os.urandom(16).hex()
    _open[ticket] = work
    for abandoned in list(_open)[:-_MOST_OPEN]:
        _open.pop(abandoned, None)
    return ticket


def code_for(ticket: str) -> str:
    """Return the line of Python that redeems a ticket. js/src/kernel.ts writes the same line."""
    return f"__import__('sys').modules['{__name__}'].redeem('{ticket}')"


def redeem(ticket: str) -> None:
    """Do the work of a ticket, unless it has been done or the ticket is void."""
    if work := _open.pop(ticket, None):
        with boundary("acting on a click"):
            work()


def void_all() -> None:
    _open.clear()
