"""The function through which our VS Code extension reaches the kernel. js/vscode/src/kernel.ts writes the call."""

from ...boundary import boundary
from ..vscode.frontend import build
from ..vscode.mailbox import Mailbox
from .extension import TorchDevice


def exchange(post: str) -> None:
    """Pass the extension's messages to the mailbox, which displays its answers."""
    with boundary("answering VS Code"):
        extension = TorchDevice.active
        assert extension
        if not _mailboxes(extension):  # we were loaded at start-up, and not from a cell
            extension.switch_to(build(extension.session))
        _mailboxes(extension)[0].exchange(post)


def _mailboxes(extension: TorchDevice) -> list[Mailbox]:
    return [listener for listener in extension.frontend.listeners if isinstance(listener, Mailbox)]
