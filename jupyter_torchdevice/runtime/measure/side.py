"""Run a call on one device, forward and backward, for its numbers or for its time."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Number
from typing import Any

import torch

from ...model.machine import kind_of
from .. import private
from ..observe import read, tensors
from ..observe.walk import Walk
from .draws import DrawsOnCpu, random_state_kept
from .replica import Moving, Originals, Replica

_WALK_BUDGET = 100_000
_ENOUGH_CALLS, _ENOUGH_SECONDS = 20, 0.3


@dataclass(frozen=True)
class Outcome:
    """The numbers of one call, on the CPU."""

    outputs: list[torch.Tensor]
    gradients: dict[str, list[torch.Tensor]]  # by the name of the layer that has the weights, or of the tensor
    seconds: float


class Side:
    """Runs the compared call on one device, with copies of all that it uses."""

    def __init__(self, originals: Originals, device: str, goes_backward: bool, moving: Moving) -> None:
        self.device, self.goes_backward = device, goes_backward
        self._originals, self._moving = originals, moving
        self._output_gradients: dict[torch.Size, torch.Tensor] = {}
        self.renew()

    def renew(self) -> None:
        """Start again from fresh copies, since a call may change its arguments and its model."""
        vars(self).pop("replica", None)  # there may be no room for two
        self.replica = Replica(self._originals, self.device, self._moving)

    def outcome(self) -> Outcome:
        """Run the call with the random numbers that the other side gets."""
        with random_state_kept(self.device), DrawsOnCpu():
            result, seconds = self._run(nullcontext)
        layers, gradients = set(self.replica.layers.values()), defaultdict(list)
        for name, tensor in self.replica.trainable:
            if tensor.grad is not None:
                owner = name.rpartition(".")[0]
                gradients[owner if owner in layers else name].append(snapshot(tensor.grad))
        return Outcome(list(map(snapshot, _numbers_in(result))), gradients, seconds)

    def times(self, budget: float, has_autocast: bool = False) -> list[float]:
        """Return the seconds of each call that fits in `budget`. The first of several only warms up."""
        context = (lambda: torch.autocast(kind_of(self.device))) if has_autocast else nullcontext
        started, times = time.perf_counter(), list[float]()
        while not times or time.perf_counter() - started + times[-1] < budget:
            try:
                times.append(self._run(context)[1])
            except Exception:  # an earlier call may have used up an argument, or filled a cache
                self.renew()
                times.append(self._run(context)[1])
            if len(times) > _ENOUGH_CALLS and time.perf_counter() - started > _ENOUGH_SECONDS:
                break
        return times[1:] or times

    def _run(self, forward_context: Callable[[], Any]) -> tuple[Any, float]:
        """Return the result of the call and its seconds, which last until the device has finished."""
        for _, tensor in self.replica.trainable:
            tensor.grad = None
        with self.replica.installed(), torch.set_grad_enabled(torch.is_grad_enabled()):
            self._synchronize()
            started = time.perf_counter()
            with forward_context():
                result = self._originals.call.function()
            if self.goes_backward:
                self._backward(result)
            self._synchronize()
            return result, time.perf_counter() - started

    def _backward(self, result: object) -> None:
        outputs = [tensor for tensor in Walk(_WALK_BUDGET).tensors(result) if tensor.requires_grad]
        try:
            torch.autograd.backward(outputs, list(map(self._gradient_for, outputs)))
        except RuntimeError:
            if self.device != "cpu":
                raise
            self.goes_backward = False  # the call has done so itself, or is not meant to be differentiated

    def _gradient_for(self, output: torch.Tensor) -> torch.Tensor:
        """Return fixed random numbers. Ones would give no gradient through a softmax or a normalisation."""
        if output.shape not in self._output_gradients:
            drawn = torch.randn(output.shape, generator=torch.Generator().manual_seed(0), device="cpu")
            self._output_gradients[output.shape] = drawn.float().to(self.device)
        return self._output_gradients[output.shape].to(output.device, output.dtype)

    def _synchronize(self) -> None:
        if self.device != "cpu":
            getattr(torch, kind_of(self.device)).synchronize()


def snapshot(tensor: torch.Tensor) -> torch.Tensor:
    """Return a plain, dense copy of a tensor on the CPU."""
    with private.no_torch_function():
        copied = tensor.detach().to("cpu", copy=True)
        return torch.nested.to_padded_tensor(copied, 0) if copied.is_nested else copied.to_dense()


def _numbers_in(result: object) -> list[torch.Tensor]:
    """Return the tensors of a result, and as tensors its Python numbers and NumPy arrays."""
    plain = (part for _, part in tensors.contents(result))
    arrays = (part for part in plain if isinstance(part, Number) or _is_numeric_array(part))
    return [*Walk(_WALK_BUDGET).tensors(result), *(torch.tensor(array, device="cpu") for array in arrays)]


def _is_numeric_array(value: Any) -> bool:
    return read.is_from(value, "numpy.ndarray") and value.dtype.kind in "bifc"
