"""The channel to our VS Code extension, which is lent no comm: messages wait here until it runs code to fetch them."""

import base64
import json
from typing import Any

from IPython.display import display

from .. import tickets
from ..jupyterlab.channel import NAME, Channel


class Mailbox(Channel):
    """A channel that keeps the messages for our VS Code extension until it fetches them."""

    can_replace_outputs = False  # only a cell's kernel controller can

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._vscode = self._caller
        self._clients: set[str] = set()
        self._outbox: list[dict[str, object]] = []
        self.on("redeem", tickets.redeem)

    @property
    def clients(self) -> set[str]:
        return self._clients

    @property
    def _caller(self) -> str:
        return str(self._shell.parent_header["header"]["session"])

    def is_cell(self, info: Any) -> bool:
        """Whether a request is not an extension's code, which comes from VS Code and stays out of the history."""
        return info.store_history or self._caller != self._vscode

    def start(self) -> None:
        """There is no comm to open."""

    def send(self, event: str, **content: object) -> None:
        if self._clients:
            current = [message for message in self._outbox if not message["event"] == event == "status"]
            self._outbox = [*current, {"event": event, **content}]

    def holds(self, event: str) -> bool:
        return any(message["event"] == event for message in self._outbox)

    def exchange(self, post: str) -> None:
        """Handle the extension's messages, which are JSON in base 64, and display those that wait for it."""
        self._clients.add(self._caller)
        for message in json.loads(base64.b64decode(post)):
            self._receive(message)
        answers, self._outbox = self._outbox, []
        display({f"application/vnd.{NAME}.answer+json": {"messages": answers}}, raw=True)
