"""Send this kernel execute requests of its own, for a front end that will not.

Unlike `shell.run_cell` in a click's handler, they queue behind other cells, can await, and can be interrupted.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ipykernel.connect import get_connection_file
from jupyter_client.blocking.client import BlockingKernelClient

from ...boundary import boundary
from .. import tickets
from .transcript import Output, Transcript

_REDRAW_SECONDS = 0.1


def redeem(ticket: str) -> None:
    """Redeem a ticket once the cells that are queued have run."""

    def send(client: Any) -> None:
        # When a cell fails, the kernel aborts all that was queued behind it.
        while client.execute(tickets.code_for(ticket), silent=True, reply=True)["content"]["status"] == "aborted":
            time.sleep(_REDRAW_SECONDS)

    _in_background(send)


def run(ticket: str, source: str, show: Callable[[list[Output]], None]) -> None:
    """Redeem a ticket, run `source` right after it, and keep showing its outputs."""

    def send(client: Any) -> None:
        _subscribe(client)
        client.execute(tickets.code_for(ticket), silent=True)
        _follow(client, client.execute(source, store_history=False, allow_stdin=False, stop_on_error=False), show)

    _in_background(send)


def _in_background(work: Callable[[Any], None]) -> None:
    def main() -> None:
        with boundary("sending the kernel a request"), _connection() as client:
            work(client)

    threading.Thread(target=main, name="torchdevice-loopback", daemon=True).start()


@contextmanager
def _connection() -> Iterator[BlockingKernelClient]:
    client = BlockingKernelClient(connection_file=get_connection_file())
    client.load_connection_file()
    client.start_channels(stdin=False, hb=False, control=False)
    try:
        yield client
    finally:
        client.stop_channels()


def _subscribe(client: Any) -> None:
    """Wait until the client's subscription has reached the kernel. Until then, broadcasts are lost."""
    while True:
        client.kernel_info(reply=True)
        with suppress(queue.Empty):
            client.get_iopub_msg(timeout=_REDRAW_SECONDS)
            return


def _follow(client: Any, request: str, show: Callable[[list[Output]], None]) -> None:
    """Show a request's outputs as they come, until it is over."""
    transcript, drawn = Transcript(), 0.0
    while not transcript.is_complete:
        with suppress(queue.Empty):
            message = client.get_iopub_msg(timeout=_REDRAW_SECONDS)
            if message["parent_header"].get("msg_id") == request:
                transcript.add(message["msg_type"], message["content"])
        if transcript.is_complete or time.monotonic() - drawn > _REDRAW_SECONDS:
            show(transcript.outputs)
            drawn = time.monotonic()
