"""Make the card of `%torchdevice compare`: is the accelerator faster, and does it give the CPU's numbers?"""

import gc
import io
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from statistics import median, quantiles
from textwrap import shorten
from typing import Any

import torch

from ...model.devicemap import format_bytes
from ...model.diagnosis import Culprit, Diagnosis
from ...model.machine import is_accelerator, kind_of
from ...model.timing import Bar, Segment
from ..observe import devices, tensors
from ..observe.recognise import recognise
from ..observe.tracebacks import message_of
from .call import PreparedCall, prepare
from .differences import Difference, difference_between, first_difference
from .draws import random_state_kept
from .replica import CannotCopy, Moving, Originals
from .side import Outcome, Side

_SECONDS = 4.5  # for all the calls
_NOTICEABLE = 1.1  # two times that are closer than this count as the same
_OTHER_DRAWS = "It draws random numbers that cannot be made the same on both, or it is not repeatable."


class _CannotCompare(Exception):
    """Ends a comparison early, with a card that says why."""

    def __init__(self, summary: str, explanation: str = "", *culprits: Culprit, is_mismatch: bool = False) -> None:
        self.card, self.is_mismatch = Diagnosis("compare", summary, explanation, culprits), is_mismatch


def compare(text: str, namespace: dict[str, Any], progress: Callable[[str], None]) -> Diagnosis:
    """Measure the call in `text` on copies of all that it uses. Raises `BadCall` if there is none to measure."""
    if not is_accelerator(device := devices.best()):
        return Diagnosis("compare", "This machine has no GPU that PyTorch can use, so there is nothing to compare.")
    card = None
    try:
        with _leaving_no_trace(namespace, device):
            card = _Comparison(prepare(text, namespace), device, progress).card()
    except _CannotCompare as obstacle:
        card = obstacle.card
    except KeyboardInterrupt:
        pass  # its traceback holds the copies, so another is raised once they are freed
    gc.collect()
    devices.note_in_use(device)
    devices.empty_cache()
    if card is None:
        raise KeyboardInterrupt
    return card


@contextmanager
def _leaving_no_trace(namespace: dict[str, Any], device: str) -> Iterator[None]:
    """Hide what the calls print, and take back their random draws and any global variables that they make."""
    names, unread = set(namespace), io.StringIO()
    with random_state_kept(device), redirect_stdout(unread), redirect_stderr(unread), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        finally:
            for name in set(namespace) - names:
                del namespace[name]


class _Comparison:
    """Runs a call on both sides for its numbers, and then for its times."""

    def __init__(self, call: PreparedCall, device: str, progress: Callable[[str], None]) -> None:
        self._deadline = time.perf_counter() + _SECONDS
        self._call, self._device, self._kind, self._progress = call.text, device, kind_of(device), progress
        self._originals = Originals(call)
        self._caveat = ""
        self._remarks: list[str] = []

    def card(self) -> Diagnosis:
        self._check_room_on_cpu()
        if not self._originals.tensors:
            self._remarks.append("The call has no tensor to move, so both sides may have done the same work.")
        cpu, expected = self._first_run("cpu", goes_backward=True)
        accelerator, found = self._first_run_on_accelerator(cpu.goes_backward)
        kinds = {name: type(layer).__name__ for layer, name in cpu.replica.layers.items()}
        agreement, difference = self._agreement(cpu, expected, accelerator, found)
        bars = self._bars(cpu, expected, accelerator, found)
        speed, is_slower = _speed(*bars[:2])
        joint = "but" if is_slower != bool(difference) else "and"
        passes = "forward and backward" if expected.gradients else "forward only"
        explanation = f"One call of `{self._call}`, {passes}, with its data already on the device.{self._caveat}"
        if is_slower and not difference:
            explanation += " A GPU gains when each operation has much to do: try a larger batch, or stay on the CPU."
        culprits = []
        if difference:
            explanation += " Given the same input, the numbers first differ here:"
            culprits.append(Culprit(difference.name, self._device, kinds.get(difference.name, ""), difference.detail))
        summary = f"{speed}, {joint} {agreement}."
        return Diagnosis("compare", summary, explanation, tuple(culprits), bars=bars, remarks=tuple(self._remarks))

    def _check_room_on_cpu(self) -> None:
        """Refuse beforehand, since the system would swap or end the kernel where an accelerator raises an error."""
        needed = sum(tensor.nbytes for tensor in self._originals.tensors if _has_plain_values(tensor))
        if (memory := devices.memory("cpu")) and needed > memory.free:
            sizes = f"It uses {format_bytes(needed)}, and {format_bytes(memory.free)} is free."
            raise _CannotCompare(f"There is no room on the CPU for a copy of `{self._call}`.", sizes)

    def _first_run(self, device: str, goes_backward: bool, moving: Moving = "existing") -> tuple[Side, Outcome]:
        self._progress(f"Running {self._call} on {_place(device)}")
        with self._explaining_errors(device):
            side = Side(self._originals, device, goes_backward, moving)
        with self._explaining_errors(device, side):
            return side, side.outcome()

    def _first_run_on_accelerator(self, goes_backward: bool) -> tuple[Side, Outcome]:
        """Run with every tensor moved. If that fails, try again in the way that suits how far the code is ported."""
        try:
            return self._first_run(self._device, goes_backward)
        except _CannotCompare as failure:
            is_on_cpu = {tensors.device_of(tensor) == "cpu" for tensor in self._originals.tensors}
            with suppress(_CannotCompare):
                if is_on_cpu == {True, False}:  # some may have to stay, as the lengths of sequences do
                    return self._first_run(self._device, goes_backward, "accelerated")
                if is_on_cpu == {True} and failure.is_mismatch:
                    where = "".join(f" in `{layer.name}`" for layer in failure.card.culprits)
                    self._caveat = (
                        f" As written it fails on {self._kind}{where}, since it makes a tensor on the CPU. For this "
                        f"measurement new tensors were made on {self._kind}; `%torchdevice gpu` shows the edits."
                    )
                    return self._first_run(self._device, goes_backward, "new too")
            raise

    def _agreement(
        self, cpu: Side, expected: Outcome, accelerator: Side, found: Outcome
    ) -> tuple[str, Difference | None]:
        """Return the verdict on the numbers, and where they first differ."""
        if not (expected.outputs or expected.gradients or found.outputs):
            return "the call gives no numbers to compare", None
        if any(tensor.isnan().any() for tensor in expected.outputs):
            self._remarks.append("The result has NaN on the CPU.")
        results_differ = bool(difference_between(expected, found, self._device, self._call))
        # A later layer, such as a normalisation, can hide a wrong one. So with time to spare, look at each anyway.
        if not results_differ and self._seconds_left() < _SECONDS * 2 / 3:
            return "gives the same numbers", None
        self._progress("Comparing each layer")
        with self._explaining_errors(self._device):
            difference = first_difference(cpu, accelerator, self._call)
            if difference and not self._is_repeatable(accelerator, found):
                self._remarks.append(f"Two calls on {self._kind} differ from each other. {_OTHER_DRAWS}")
                return "its numbers could not be compared", None
        if difference:
            return f"gives other numbers in `{difference.name}`", difference
        if results_differ:
            self._remarks.append("The results drift apart by rounding: each layer agrees, given the same input.")
        return "gives the same numbers" + ", up to rounding" * results_differ, None

    def _is_repeatable(self, side: Side, first: Outcome) -> bool:
        side.renew()
        return not difference_between(first, side.outcome(), self._device, self._call)

    def _seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

    def _bars(self, cpu: Side, expected: Outcome, accelerator: Side, found: Outcome) -> tuple[Bar, ...]:
        """Time each side in a share of the time that is left. With too little left, its first call has to do."""
        with self._explaining_errors(self._device, accelerator):
            times = self._times(accelerator, found.seconds, share=1 / 3)
        with self._explaining_errors("cpu", cpu):
            cpu_times = self._times(cpu, expected.seconds, share=1 / 2)
        bars = [
            _bar("cpu", "cpu", cpu_times or [expected.seconds]),
            _bar(self._kind, self._device, times or [found.seconds]),
        ]
        if not (times and cpu_times):
            self._remarks.append("There was no time to warm up, and a first call is often slower than the next.")
        if _has_autocast(self._kind):
            try:
                if mixed := self._times(accelerator, bars[1].seconds, share=1, has_autocast=True):
                    bars.append(_bar(f"{self._kind}, autocast", self._device, mixed))
            except Exception as error:
                self._remarks.append(f"With autocast it fails. {_described(error)}")
        return tuple(bars)

    def _times(self, side: Side, expected_seconds: float, share: float, has_autocast: bool = False) -> list[float]:
        if (left := self._seconds_left()) < expected_seconds:
            return []
        self._progress(f"Timing {self._call} on {_place(side.device)}{' with autocast' * has_autocast}")
        return side.times(left * share, has_autocast)

    @contextmanager
    def _explaining_errors(self, device: str, side: Side | None = None) -> Iterator[None]:
        """Turn an error of the user's code, or of copying their objects, into a card."""
        try:
            yield
        except CannotCopy as refusal:
            self._check_room(device, cause := refusal.__cause__ or refusal)
            raise _CannotCompare(f"`{refusal}` cannot be copied to {_place(device)}.", _described(cause)) from None
        except Exception as error:
            self._check_room(device, error)
            layers = side.replica.layers if side else {}
            owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
            running = [owner for owner in owners if isinstance(owner, torch.nn.Module) and owner in layers]
            culprits = [
                Culprit(layers[layer], device, type(layer).__name__, "It fails here.") for layer in running[-1:]
            ]
            summary, explanation = f"`{self._call}` fails on {_place(device)}.", _described(error)
            if device != "cpu":
                summary = f"`{self._call}` runs on the CPU, but fails on {self._kind}."
            if (recognised := recognise(error)) and device != "cpu":
                explanation += " Run `%torchdevice gpu` or `%torchdevice check` for the edits that it needs."
            is_mismatch = recognised is not None and recognised.kind == "mismatch"
            raise _CannotCompare(summary, explanation, *culprits, is_mismatch=is_mismatch) from None

    def _check_room(self, device: str, error: BaseException) -> None:
        if (recognised := recognise(error)) and recognised.kind == "out-of-memory":
            advice = "Try a smaller batch or one part of the model, or free memory with `%torchdevice release`."
            raise _CannotCompare(
                f"There is no room on {_place(device)} for a copy of `{self._call}`.", advice
            ) from None


def _has_plain_values(tensor: torch.Tensor) -> bool:
    return not (torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.layout is not torch.strided)


def _has_autocast(kind: str) -> bool:
    return torch.amp.is_autocast_available(kind) if hasattr(torch.amp, "is_autocast_available") else kind == "cuda"


def _place(device: str) -> str:
    return "the CPU" if device == "cpu" else kind_of(device)


def _described(error: BaseException) -> str:
    first_line = message_of(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {shorten(first_line, 300, placeholder='…').rstrip('.!')}."


def _speed(cpu: Bar, accelerator: Bar) -> tuple[str, bool]:
    """Return the verdict on the times, and whether the accelerator is the slower."""
    kind, gain = accelerator.label, cpu.seconds / accelerator.seconds
    ratio, (faster, slower) = max(gain, 1 / gain), sorted((cpu, accelerator), key=lambda bar: bar.seconds)
    times = f"{ratio:,.{int(ratio < 10)}f} times"
    if ratio < _NOTICEABLE or (faster.spread and faster.spread[1] > slower.seconds):
        return f"{kind} is about as fast as the CPU", False
    return (f"{kind} is {times} as fast", False) if gain > 1 else (f"{kind} takes {times} as long as the CPU", True)


def _bar(label: str, device: str, times: list[float]) -> Bar:
    segments = (Segment("cpu" if device == "cpu" else "accelerator", median(times)),)
    if len(times) == 1:
        return Bar(label, segments, note="1 call")
    low, _, high = quantiles(times, method="inclusive")
    return Bar(label, segments, (low, high), f"{len(times):,} calls")
