"""The comm between the kernel and our JupyterLab extension. js/src/protocol.ts lists the messages."""

import sys
from collections.abc import Callable
from typing import Any

from ...boundary import boundary
from ..frontend import Listener

NAME = "jupyter-torchdevice"
_INBOX = f"{NAME}-inbox"  # in Run All, an answer to "loaded" would queue behind every cell, so it is left here first


class Channel(Listener):
    """Sends and receives messages. The comm is never announced, since a client without our extension would complain."""

    can_replace_outputs = True  # whether the other end can change an output in the saved notebook

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._comm: Any = None
        self._handlers: dict[str, Callable[..., object]] = {}

    @property
    def clients(self) -> Any:
        """The session ids of the clients that have our extension. They sign in on connecting, even before we load."""
        return self._shell.meta.get(NAME, ())

    @property
    def is_caller_listening(self) -> bool:
        """Whether the request that this thread is handling came from such a client."""
        request = self._shell.kernel.get_parent("shell") if self.clients else {}
        return request.get("header", {}).get("session") in self.clients

    def start(self) -> None:
        from ipykernel.comm import comm as kernel_comms

        # ipykernel 6.17 has its own class, which later ones deprecate for the `comm` package.
        create = sys.modules["comm"].create_comm if hasattr(kernel_comms, "BaseComm") else kernel_comms.Comm
        self._comm = create(target_name=NAME, comm_id=NAME, primary=False)
        self._shell.kernel.comm_manager.register_comm(self._comm)
        self._comm.on_msg(lambda message: self._receive(message["content"]["data"]))
        self.send("loaded")
        for message in self._shell.meta.pop(_INBOX, ()):
            self._receive(message)

    def stop(self) -> None:
        self.send("unloaded")
        comm, self._comm = self._comm, None
        if comm is not None and self._shell.kernel.comm_manager.comms.get(NAME) is comm:
            comm.close()

    def on(self, event: str, handler: Callable[..., object]) -> None:
        """Have `handler` called for each message of a kind, with its fields as keywords."""
        self._handlers[event] = handler

    def send(self, event: str, **content: object) -> None:
        if self._comm is not None and self.clients:
            self._comm.send({"event": event, **content})

    def _receive(self, message: dict[str, Any]) -> None:
        with boundary("reading a message from JupyterLab"):
            content = dict(message)
            self._handlers[content.pop("event")](**content)
