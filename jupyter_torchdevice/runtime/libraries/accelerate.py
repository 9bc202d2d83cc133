"""Models that accelerate has offloaded. It fetches their weights for each call, and they must not be moved."""

import torch

from .. import private
from ..live import read, tensors


def is_offloaded(value: object) -> bool:
    parts = tensors.submodules(value) if read.is_a(value, torch.nn.Module) else ()
    return any(private.OFFLOAD_HOOK in read.fields(part) for _, part in parts)


def is_unmovable(value: object) -> bool:
    """Offloaded, or with weights on the meta device, which have no values to move."""
    weights = tensors.weights(value) if read.is_a(value, torch.nn.Module) else ()
    return is_offloaded(value) or any(tensors.device_of(weight) == "meta" for _, weight in weights)
