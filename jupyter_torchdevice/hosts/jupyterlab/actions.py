"""The buttons and switches under the device map."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...model.devicemap import DeviceMap, format_bytes
from ...show.map import worth_releasing

if TYPE_CHECKING:
    from ..ipython.extension import TorchDevice


@dataclass(frozen=True)
class Action:
    """`run` is called on the main thread, between cells. It may raise `Refusal`."""

    name: str
    caption: str
    tooltip: str
    run: Callable[..., str | None]  # a switch is given its new state. It may return the text of a cell to add and run.
    checked: bool | None = None  # None for a button; otherwise it is a switch

    def to_dict(self) -> dict[str, object]:
        return {"name": self.name, "caption": self.caption, "tooltip": self.tooltip, "checked": self.checked}


@dataclass(frozen=True)
class Situation:
    extension: "TorchDevice"
    found: DeviceMap  # the latest, which may be from before the cell that is running
    is_warned: bool  # whether the CPU warning is up


def _use_gpu(situation: Situation) -> Iterator[Action]:
    if situation.is_warned or any("cpu" in row.homes and row.role == "model" for row in situation.found.rows):
        from ...runtime.observe import devices

        if devices.best() != "cpu":
            tooltip = "Adds a cell that shows the edits. Nothing changes until you take them."
            yield Action("use-gpu", "Use the GPU", tooltip, lambda: "%torchdevice gpu")


def _release(situation: Situation) -> Iterator[Action]:
    def release() -> None:
        from ...runtime.change.release import release_history

        release_history()

    if size := worth_releasing(situation.found):
        tooltip = "Frees what only Out and the last traceback hold. No variable changes, and there is no undo."
        yield Action("release", f"Release {format_bytes(size)}", tooltip, release)


def _fastai_switch(situation: Situation) -> Iterator[Action]:
    if "fastai.torch_core" not in sys.modules:
        return
    from ...runtime.libraries import fastai
    from ...runtime.observe import devices

    if devices.best() != "cpu":
        yield Action(
            "fastai-on-cpu",
            "Have fastai use the CPU",
            "Sets default_device in this kernel, and takes each Learner along. No cell is edited.",
            fastai.switch_default_device,
            checked=fastai.uses_the_cpu(),
        )


# Each only reads, since the CPU warning asks from its own thread while a cell runs.
OFFERS: list[Callable[[Situation], Iterator[Action]]] = [_use_gpu, _release, _fastai_switch]


def offered(situation: Situation) -> list[Action]:
    return [action for offer in OFFERS for action in offer(situation)]
