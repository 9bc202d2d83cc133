"""The one place where the extension's own failures are caught."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("jupyter_torchdevice")
log.addHandler(logging.NullHandler())


@contextmanager
def boundary(doing: str, faults: list[str] | None = None) -> Iterator[None]:
    """Log and swallow any exception, and add `doing` to `faults`.

    A bug of ours must not hide the user's traceback or break their next cell.
    """
    try:
        yield
    except Exception:
        log.debug("jupyter_torchdevice failed while %s", doing, exc_info=True)
        if faults is not None:
            faults.append(doing)


def fault_remarks(faults: list[str]) -> list[str]:
    """Return the remark that tells the reader of a card about the first of these faults."""
    how = 'To report it, set the logger "jupyter_torchdevice" to DEBUG, run the cell again, and send us the traceback.'
    return [f"The extension hit a fault of its own while {doing}. {how}" for doing in faults[:1]]
