"""Lightning takes a model off the accelerator when a run fails, which hides where it was."""

from collections.abc import Iterator
from types import FrameType

from ..live import devices, read

_TRAINERS = ("lightning.pytorch.Trainer", "pytorch_lightning.Trainer")


def homes(frames: list[FrameType]) -> Iterator[tuple[object, str]]:
    """The model of a Trainer that was running, and the device that it was on."""
    selves = (frame.f_locals.get("self", read.UNKNOWN) for frame in frames if "lightning" in frame.f_code.co_filename)
    trainer = next((one for one in selves if read.is_from(one, *_TRAINERS)), None)
    is_built = read.attribute(trainer, "_accelerator_connector") is not read.UNKNOWN  # it may have failed in __init__
    if trainer and is_built and (device := devices.device_named(trainer.strategy.root_device)):
        yield trainer.strategy.lightning_module, device
