"""The faults that can be foreseen, before the cell has reached them."""

from .host import host_conversion
from .mixing import mixed_devices
from .operands import on_accelerator, written_out
from .precision import narrowed, too_precise

FORESEEABLE = (mixed_devices, host_conversion, too_precise)

__all__ = ["FORESEEABLE", "host_conversion", "mixed_devices", "narrowed", "on_accelerator", "written_out"]
