"""The one place where the extension's own failures are caught."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("jupyter_torchdevice")
log.addHandler(logging.NullHandler())


@contextmanager
def boundary(doing: str) -> Iterator[None]:
    """A bug of ours must not hide the user's traceback or break their next cell."""
    try:
        yield
    except Exception:
        log.debug("jupyter_torchdevice failed while %s", doing, exc_info=True)
