"""What the status bar has for fastai's Learners: where they will train, and a switch that keeps them on the CPU."""

import sys
from collections.abc import Iterator, Mapping

from ...model.devicemap import DeviceMap
from ...model.machine import is_accelerator
from .map_buttons import MapButton, has_accelerator


def destinations(device_map: DeviceMap, variables: Mapping[str, object]) -> dict[str, str]:
    """Return, for each Learner that is still on the CPU, the accelerator that it will be moved to."""
    if not (names := [row.name for row in device_map.rows if row.role == "learner" and "cpu" in row.homes]):
        return {}
    from ...runtime.libraries import fastai

    devices = {name: fastai.device_of_batches(variables.get(name)) for name in names}
    return {name: device for name, device in devices.items() if device and is_accelerator(device)}


def notes(destinations: Mapping[str, str]) -> list[str]:
    return [f"fastai moves `{name}` to {device} when it trains or predicts." for name, device in destinations.items()]


def switch() -> Iterator[MapButton]:
    """Yield the switch, once fastai has been imported on a machine with an accelerator."""
    if "fastai.torch_core" in sys.modules and has_accelerator():
        from ...runtime.libraries import fastai

        caption = "Have fastai use the CPU"
        tooltip = "Sets default_device in this kernel, and takes each Learner along. No cell is edited."
        yield MapButton("fastai-on-cpu", caption, tooltip, fastai.switch_default_device, fastai.uses_the_cpu())
