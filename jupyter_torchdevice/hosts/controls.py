"""The live part of a card or a receipt, whichever front end draws it."""

from collections.abc import Callable
from typing import Protocol


class Controls(Protocol):
    """A row of buttons, and under it what came of a click. It is an output of its own, after the static HTML."""

    def add_button(self, caption: str, tooltip: str, on_click: Callable[[], object], primary: bool = False) -> None:
        """After a click, every button is dead until `finish` or `refuse`."""

    def remove_buttons(self) -> None: ...

    def say(self, html: str) -> None: ...

    def finish(self, html: str) -> None:
        """The button that was clicked stays dead."""

    def refuse(self, html: str) -> None:
        """The button may be tried again: the user can take back an edit, or make room."""

    def show(self) -> None: ...

    def close(self) -> None: ...
