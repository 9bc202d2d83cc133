"""Tell whether two devices give the same numbers, and find the first layer in which they do not."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import torch

from ...model.machine import kind_of
from .. import private
from ..observe import tensors
from .side import Outcome, Side, snapshot

_NEGLIGIBLE = 1e-5  # as for float32 in `torch.testing.assert_close`
_TF32_TOLERANCE = 5e-3  # CUDA's convolutions round float32 to 10 bits


class Difference(NamedTuple):
    """Where the accelerator's numbers part from the CPU's."""

    name: str  # of a layer, of a tensor that has a gradient, or else the call
    detail: str


def difference_between(expected: Outcome, found: Outcome, device: str, call: str) -> Difference | None:
    """Compare the results of two calls, and then their gradients."""
    if gap := _gap(expected.outputs, found.outputs, device):
        return Difference(call, f"Its result {gap}.")
    for name in reversed(expected.gradients | found.gradients):
        if gap := _gap(expected.gradients.get(name, []), found.gradients.get(name, []), device):
            return Difference(name, f"Its gradient {gap}.")
    return None


def first_difference(cpu: Side, accelerator: Side, call: str) -> Difference | None:
    """Run both sides again, giving each layer on the accelerator the input that it had on the CPU.

    None means that every step agrees, and that only their rounding has added up.
    """
    cpu.renew()
    accelerator.renew()
    recorder = _Recorder(cpu, call)
    expected = recorder.run()
    checker = _Checker(accelerator, call, recorder.recorded)
    found = checker.run()
    return checker.first or difference_between(expected, found, accelerator.device, call)


def _gap(expected: Sequence[torch.Tensor], found: Sequence[torch.Tensor], device: str) -> str:
    """Say how tensors differ by more than rounding explains, or return "".

    Half of a type's digits must agree. A sum can cancel to nothing, so the typical size of the numbers counts too.
    """
    if len(expected) != len(found):
        return f"is missing, in whole or in part, on {kind_of(device) if len(found) < len(expected) else 'the CPU'}"
    if [tensor.shape for tensor in expected] != [tensor.shape for tensor in found]:
        return "has another shape"
    sizes = [tensor[tensor.isfinite() & (tensor != 0)].abs() for tensor in expected if _is_inexact(tensor)]
    typical = max((size.double().mean().item() for size in sizes if size.numel()), default=0.0)
    for on_cpu, on_device in zip(expected, found, strict=True):
        if not _is_inexact(on_cpu):
            if count := int((on_cpu != on_device).sum()):
                return f"differs in {count:,} of {on_cpu.numel():,} places"
            continue
        for name, is_odd in (("NaN", torch.isnan), ("an infinity", torch.isinf)):
            if not torch.equal(is_odd(on_cpu), is_odd(on_device)):
                has_more = is_odd(on_device).sum() >= is_odd(on_cpu).sum()
                return f"has {name} only on {kind_of(device) if has_more else 'the CPU'}"
        tolerance = max(torch.finfo(on_cpu.dtype).eps ** 0.5, _TF32_TOLERANCE * (kind_of(device) == "cuda"))
        allowed = max(tolerance * typical, _NEGLIGIBLE)
        if not torch.allclose(on_device.to(on_cpu.dtype), on_cpu, tolerance, allowed, equal_nan=True):
            largest = (on_device - on_cpu).abs().nan_to_num(0).max().item()
            return f"is off by up to {largest:.2g}, in numbers of about {typical:.2g}"
    return ""


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _tensors_in(values: Iterable[object]) -> list[torch.Tensor]:
    return [part for value in values for _, part in tensors.contents(value) if isinstance(part, torch.Tensor)]


class _LayerHooks:
    """Passes to `observe` each tensor that goes into or out of a layer of a replica, forward and backward."""

    def __init__(self, side: Side, call: str) -> None:
        self._side, self._names, self._calls = side, side.replica.layers, Counter[str]()
        self._running = [call]  # the layers whose `forward` is under way, outermost first

    def run(self) -> Outcome:
        """Run the call with the hooks in place."""
        with ExitStack() as hooks:
            for layer in self._names:
                if not isinstance(layer, torch.jit.ScriptModule):
                    hooks.enter_context(layer.register_forward_pre_hook(self._enter, with_kwargs=True))
                    hooks.enter_context(layer.register_forward_hook(self._leave))
            return self._side.outcome()

    def observe(self, key: Hashable, tensor: torch.Tensor, maker: str, description: str) -> torch.Tensor:
        """Take note of a tensor that the code of `maker` has computed, and return the one to go on with."""
        raise NotImplementedError

    def _enter(self, layer: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        name, caller = self._names[layer], self._running[-1]
        self._running.append(name)
        self._calls[name] += 1
        inputs, views = _tensors_in([*args, *kwargs.values()]), {}
        for index, tensor in enumerate(inputs):
            self.observe((name, self._calls[name], "input", index), tensor, caller, f"What it gives to `{name}`")
            if tensor.requires_grad and torch.is_grad_enabled() and not getattr(layer, "inplace", False):
                # Only this layer uses the view, so the view's gradient is the work of this layer alone.
                views[id(tensor)] = view = tensor.view_as(tensor)
                key = name, self._calls[name], "input gradient", index
                view.register_hook(
                    partial(self.observe, key, maker=name, description="The gradient that it passes back")
                )
        return (
            tuple(views.get(id(value), value) for value in args),
            {key: views.get(id(value), value) for key, value in kwargs.items()},
        )

    def _leave(self, layer: torch.nn.Module, args: object, result: object) -> None:
        name = self._running.pop()
        for index, tensor in enumerate(_tensors_in([result])):
            replacement = self.observe((name, self._calls[name], "output", index), tensor, name, "Its output")
            with suppress(RuntimeError), private.no_torch_function():  # an expanded tensor cannot be written to
                tensor.data.copy_(replacement)
            if tensor.requires_grad:
                key, description = (name, self._calls[name], "output gradient", index), f"Its gradient for `{name}`"
                tensor.register_hook(partial(self.observe, key, maker=self._running[-1], description=description))


class _Recorder(_LayerHooks):
    """Keeps the tensors of the run on the CPU."""

    def __init__(self, side: Side, call: str) -> None:
        super().__init__(side, call)
        self.recorded: dict[Hashable, torch.Tensor] = {}

    def observe(self, key: Hashable, tensor: torch.Tensor, maker: str, description: str) -> torch.Tensor:
        if tensor is not None:  # autograd has no gradient for an output that is not used
            self.recorded[key] = snapshot(tensor)
        return tensor


class _Checker(_LayerHooks):
    """Compares each tensor on the accelerator with the CPU's, and goes on with the CPU's."""

    def __init__(self, side: Side, call: str, recorded: dict[Hashable, torch.Tensor]) -> None:
        super().__init__(side, call)
        self._device, self._recorded = side.device, recorded
        self.first: Difference | None = None

    def observe(self, key: Hashable, tensor: torch.Tensor, maker: str, description: str) -> torch.Tensor:
        if self.first or tensor is None or (expected := self._recorded.pop(key, None)) is None:
            return tensor
        if gap := _gap([expected], [snapshot(tensor)], self._device):
            self.first = Difference(maker, f"{description} {gap}.")
            return tensor
        is_plain = tensor.layout is torch.strided and not tensor.is_nested
        return expected.to(tensor.device, tensor.dtype) if is_plain else tensor
