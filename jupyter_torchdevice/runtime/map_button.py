"""A control under the device map, which a front end or a library's adapter offers."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class MapButton:
    """A button or a switch. `run` is called on the main thread, between cells, and may raise `Refusal`."""

    name: str
    caption: str
    tooltip: str
    run: Callable[..., str | None]  # a switch is given its new state. It may return the text of a cell to add and run.
    checked: bool | None = None  # None for a button; otherwise it is a switch

    def to_dict(self) -> dict[str, object]:
        return {"name": self.name, "caption": self.caption, "tooltip": self.tooltip, "checked": self.checked}
