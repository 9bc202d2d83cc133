"""The buttons and switches under the device map."""

from collections.abc import Iterator

from ...model.devicemap import DeviceMap, format_bytes
from ...runtime.adapters import adapters_in_use
from ...runtime.map_button import MapButton
from ...show.map import worth_releasing


def offered(device_map: DeviceMap, is_warning: bool) -> Iterator[MapButton]:
    """Yield the buttons for a map. This only reads, since the CPU warning asks from its own thread during a cell."""
    has_cpu_model = any("cpu" in row.homes and row.role == "model" for row in device_map.rows)
    if (is_warning or has_cpu_model) and _has_accelerator():
        tooltip = "Adds a cell that shows the edits. Nothing changes until you take them."
        yield MapButton("use-gpu", "Use the GPU", tooltip, lambda: "%torchdevice gpu")
    if size := worth_releasing(device_map):
        tooltip = "Frees what only Out and the last traceback hold. No variable changes, and there is no undo."
        yield MapButton("release", f"Release {format_bytes(size)}", tooltip, _release)
    yield from (switch for adapter in adapters_in_use() for switch in adapter.switches() if _has_accelerator())


def _has_accelerator() -> bool:
    from ...runtime.observe import devices

    return devices.best() != "cpu"


def _release() -> None:
    from ...runtime.change.release import release_history

    release_history()
