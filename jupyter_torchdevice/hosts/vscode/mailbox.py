"""VS Code lends an extension no comm, so the kernel's messages wait until it runs `exchange`.

js/vscode/src/kernel.ts writes that call.
"""

import base64
import json
from typing import Any

from IPython.display import display

from ...boundary import boundary
from ..jupyterlab.channel import NAME, Channel


class Mailbox(Channel):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._sessions: set[str] = set()
        self._outbox: list[dict[str, object]] = []

    @property
    def listeners(self) -> set[str]:
        return self._sessions

    @property
    def caller(self) -> str:
        return str(self._shell.parent_header["header"]["session"])

    def open(self) -> None:
        """There is no comm to open."""

    def send(self, event: str, **content: object) -> None:
        if self._sessions:
            current = [one for one in self._outbox if not one["event"] == event == "status"]
            self._outbox = [*current, {"event": event, **content}]

    def holds(self, event: str) -> bool:
        return any(one["event"] == event for one in self._outbox)

    def exchange(self, messages: list[dict[str, Any]]) -> list[dict[str, object]]:
        self._sessions.add(self.caller)
        for message in messages:
            self._receive({"content": {"data": message}})
        answers, self._outbox = self._outbox, []
        return answers


def exchange(post: str) -> None:
    from ..ipython.extension import TorchDevice
    from .frontend import VSCode

    with boundary("answering VS Code"):
        extension = TorchDevice.active
        assert extension
        if not isinstance(extension.frontend, VSCode):  # we were loaded at start-up, and not from a cell
            extension.frontend.stop()
            extension.frontend = VSCode(extension)
            extension.frontend.start()
        answers = extension.frontend.mailbox.exchange(json.loads(base64.b64decode(post)))
        display({f"application/vnd.{NAME}.answer+json": {"messages": answers}}, raw=True)
