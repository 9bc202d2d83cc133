"""One-click fixes for PyTorch device errors in Jupyter. Start it with `%load_ext jupyter_torchdevice`."""

from typing import TYPE_CHECKING

from .version import __version__

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .model.devicemap import DeviceMap
    from .model.diagnosis import Diagnosis

__all__ = ["__version__", "device_map", "last_diagnosis"]


def last_diagnosis() -> "Diagnosis | None":
    """Return the diagnosis of the last failed cell, or None if that was no device error."""
    from .hosts.ipython.extension import TorchDevice

    return TorchDevice.active.ledger.last_diagnosis if TorchDevice.active else None


def device_map() -> "DeviceMap":
    """Return what lives where in the notebook, and how many bytes it takes."""
    from .hosts.ipython.extension import TorchDevice
    from .runtime.observe.namespace import current_shell, map_of
    from .show.map import DisplayableMap

    found = TorchDevice.active.session.device_map() if TorchDevice.active else map_of(current_shell())
    return DisplayableMap(**vars(found))


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from .hosts.ipython.extension import TorchDevice

    if not TorchDevice.active:
        TorchDevice(shell).start()


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    from .hosts.ipython.extension import TorchDevice

    if TorchDevice.active:
        TorchDevice.active.stop()
