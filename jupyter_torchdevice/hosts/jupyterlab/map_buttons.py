"""The buttons and switches under the device map."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...model.devicemap import DeviceMap, format_bytes
from ...show.map import worth_releasing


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


def offered(device_map: DeviceMap, is_warning: bool) -> Iterator[MapButton]:
    """Yield the buttons for a map. This only reads, since the CPU warning asks from its own thread during a cell."""
    has_cpu_model = any("cpu" in row.homes and row.role == "model" for row in device_map.rows)
    if (is_warning or has_cpu_model) and has_accelerator():
        tooltip = "Adds a cell that shows the edits. Nothing changes until you take them."
        yield MapButton("use-gpu", "Use the GPU", tooltip, lambda: "%torchdevice gpu")
    if size := worth_releasing(device_map):
        tooltip = "Frees what only Out and the last traceback hold. No variable changes, and there is no undo."
        yield MapButton("release", f"Release {format_bytes(size)}", tooltip, _release)


def has_accelerator() -> bool:
    from ...runtime.observe import devices

    return devices.best() != "cpu"


def _release() -> None:
    from ...runtime.change.release import release_history

    release_history()
