"""Keeps a re-run from updating running statistics, such as batch normalisation's, twice for one batch.

The statistics are copied when the re-run begins. Each forward pass that it repeats puts the copy back.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import nn

from . import private
from .observe import read, tensors

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


def has_statistics(module: object) -> bool:
    """Whether a module has a layer that is in training mode, and has updated its running statistics."""
    with suppress(RuntimeError):  # the device may be past use
        return any(layer.training and layer.running_mean.any() for layer in _norm_layers(module))
    return True


def is_between_norm_layers(called: Sequence[nn.Module]) -> bool:
    """Whether the innermost of the modules on a traceback failed in its own code, and not in one of its layers."""
    return any(has_statistics(layer) for module in called[-1:] for layer in tensors.children(module).values())


class RepeatedPasses:
    """The forward passes that a re-run makes for the second time. It keeps no module alive."""

    def __init__(self, called: Sequence[object], unfinished: Sequence[nn.Module]) -> None:
        """Count the passes: `called` has a module for each, and `unfinished` those that failed, outermost first."""
        self._finished = Counter(weakref.ref(module) for module in called if read.is_a(module, nn.Module))
        self._finished -= Counter(set(map(weakref.ref, unfinished)))
        self._unfinished = [weakref.ref(module) for module in unfinished]

    def take_back_updates(self, cleanup: ExitStack) -> None:
        """Have each repeated pass restore the statistics, by hooks that last no longer than `cleanup`."""
        for reference, passes in self._finished.items():
            if (module := reference()) is not None and (saved := _saved(module)):
                _restore_on(nn.Module.register_forward_hook, module, passes, saved, cleanup)
        outer, inner = (self._unfinished[0](), self._unfinished[-1]()) if self._unfinished else (None, None)
        if inner is not None and (saved := _saved(outer)):
            if inner.training and (count := saved.get((inner, "num_batches_tracked"))):
                count -= 1  # a layer counts its batch before it fails on it
            _restore_on(nn.Module.register_forward_pre_hook, inner, 1, saved, cleanup)


def _norm_layers(module: object) -> list[Any]:
    layers = tensors.submodules(module) if read.is_a(module, nn.Module) else ()
    return [layer for _, layer in layers if read.table(layer, private.BUFFERS).get("running_mean") is not None]


def _saved(module: object) -> dict[tuple[nn.Module, str], torch.Tensor]:
    """Copy the running statistics of a module's layers, by layer and name."""
    buffers = (
        (layer, *buffer) for layer in _norm_layers(module) for buffer in read.table(layer, private.BUFFERS).items()
    )
    return {
        (layer, name): tensor.clone() for layer, name, tensor in buffers if name in _STATISTICS and tensor is not None
    }


def _restore_on(
    register: Callable[..., Any],
    module: nn.Module,
    times: int,
    saved: dict[tuple[nn.Module, str], torch.Tensor],
    cleanup: ExitStack,
) -> None:
    """Put the saved statistics back, the next few times that a kind of hook fires on a module."""

    def restore(*_: object) -> None:
        nonlocal times
        for (layer, name), tensor in saved.items():
            getattr(layer, name).data.copy_(tensor)  # through `data`, or the backward pass would refuse the write
        if not (times := times - 1):
            handle.remove()

    handle = cleanup.enter_context(register(module, restore))
