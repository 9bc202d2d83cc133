"""Write the type that takes the place of one which a device lacks, so that other machines keep the wide one."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from ...flow.graph import Flow
from ...flow.values import Constant, Crossing, Device, Frame, Symbol, Tensor, Value, class_of, tensors_in
from ...libraries import pytorch
from ...libraries.names import behaviour_of
from ...libraries.stub_files import stub_for
from ...model.actions import Action, SetValue
from ...model.machine import lacks_float64
from ...placement import names
from ...placement.cause import Cast, Caster
from ...placement.destination import Occasion, device_text
from ...placement.transfer import Transfer
from ...source import changes
from ...source.changes import CannotEdit, Change
from ...source.site import Site

# The variables that hold the widest type which the device has.
_VARIABLES = {"float64": "widest_float", "complex128": "widest_complex"}
_TAKE_ONE_TYPE = ("layer", "recurrent-layer", "model", "loss", "loss-layer")
_NAMES_A_WIDE_TYPE = re.compile("float64|complex128|[dD]ouble")
# What a cast adds to the cost of a transfer. A late one changes results that the user has seen.
_COST_OF_A_CAST, _COST_OF_A_LATE_CAST, _COST_OF_AN_UNKNOWN_TYPE = 3.0, 9.0, 0.3


class NarrowType:
    """The type for one place. Each way to write it adds to `changes` the import or the variable that it needs."""

    def __init__(
        self, flow: Flow, site: Site, frame: Frame, time: int, wide: str, narrow: str, data: Iterable[Tensor] = ()
    ) -> None:
        self._flow, self._site, self._frame, self._time = flow, site, frame, time
        self._wide, self._narrow = wide, narrow
        self._is_for_mps = wide in _VARIABLES and not _runs_only_on_mps(flow) and not _is_narrowed_anyway(flow, data)
        self.changes: list[Change] = []

    def dtype(self) -> str:
        """Return the value for a `dtype=`."""
        if not self._is_for_mps:
            return self._name(f"torch.{self._narrow}")
        return self._variable() or self.choice(self._name(f"torch.{self._narrow}"), self._name(f"torch.{self._wide}"))

    def cast(self) -> str:
        """Return the method call for a tensor, such as `.float()`."""
        return f".to({self.dtype()})" if self._is_for_mps else f".{pytorch.CAST_METHODS[self._narrow]}()"

    def array_cast(self) -> str:
        """Return the method call for an array."""
        narrow, wide = f'"{self._narrow}"', f'"{self._wide}"'
        return f".astype({self.choice(narrow, wide)})"

    def choice(self, narrow: str, wide: str) -> str:
        """Return an expression that gives the first text on mps, and the second elsewhere."""
        return f"{narrow} if {self._test()} else {wide}" if self._is_for_mps else narrow

    def _name(self, dotted: str) -> str:
        name, importing = names.qualified(self._site, self._frame, self._time, dotted)
        self.changes += importing
        return name

    @cached_property
    def _device(self) -> str:
        return device_text(self._flow, [Occasion(self._frame, self._time, "mps:0")]) or ""

    def _test(self) -> str:
        if not self._device or "mps" in self._device:
            return f"{self._name('torch.backends.mps.is_available')}()"
        slot = self._frame.find(self._device, self._time)
        if slot and type(slot.value) is Constant and slot.value.value == "mps":
            return f'{self._device} == "mps"'
        if slot and type(slot.value) is Device:
            return f'{self._device}.type == "mps"'
        return f'{self._name("torch.device")}({self._device}).type == "mps"'

    def _variable(self) -> str | None:
        """Return the variable that holds the type. A new one goes right after the notebook's device variable."""
        name, top = _VARIABLES[self._wide], self._flow.globals
        if slot := self._frame.find(name, self._time):
            return name if type(slot.value) is Symbol else None
        device = self._frame.find(self._device, self._time)
        if not device or device is not top.find(self._device, self._time) or name in top.variables:
            return None
        line = next(
            (interval for interval in self._flow.intervals if interval.start < device.time < interval.end < self._time),
            None,
        )
        if not line or not names.library_name(top, line.end, "torch"):
            return None
        there = NarrowType(self._flow, line.site, top, line.end, self._wide, self._narrow)
        value = there.choice(there._name(f"torch.{self._narrow}"), there._name(f"torch.{self._wide}"))
        self.changes += changes.insert_after(line.site.document, line.site.statement, f"{name} = {value}")
        return name


def _runs_only_on_mps(flow: Flow) -> bool:
    is_named = any(document.mentioning("mps") for document in flow.documents)
    return is_named and not flow.calls_that("is-available", "current-device")


def _is_narrowed_anyway(flow: Flow, data: Iterable[Tensor]) -> bool:
    """Whether this data is wide by accident: it goes on to a layer, a loss or a cast, which take it narrow everywhere.

    That cannot be told of a program that names a wide type, whose layers may be narrow only here.
    """
    origins = {tensor.origin for tensor in data if tensor.origin}
    if not origins or any(_NAMES_A_WIDE_TYPE.search(document.text) for document in flow.documents):
        return False
    strict = (
        operation
        for operation in flow.operations
        if behaviour_of(operation.name) in _TAKE_ONE_TYPE or stub_for(operation.name)
    )
    taken = [operand.tensor for operation in strict for operand in operation.operands]
    cast = (move.source.value for move in flow.transfers if move.source and move.dtype == "float32")
    taken += [value for value in cast if type(value) is Tensor and not value.work]
    return origins <= {tensor.origin for tensor in taken}


# ---- The casts that the placer's transfers need


def _cost(crossing: Crossing, device: str) -> float:
    if not lacks_float64(device):
        return 0
    if crossing.source.dtype in pytorch.NARROWER:
        return _COST_OF_A_LATE_CAST if crossing.has_run else _COST_OF_A_CAST
    return _COST_OF_AN_UNKNOWN_TYPE if crossing.source.dtype is None else 0


def casts_its_floats(value: Value | None) -> bool:
    """Whether it is a library's batch whose `.to(dtype)` leaves its integers alone."""
    kind = class_of(value)
    return bool(kind and kind.facts.casts_its_floats)


def _cast_for(flow: Flow, transfer: Transfer, as_keyword: bool) -> Cast | None:
    crossing, data = transfer.crossing, tensors_in(transfer.crossing.subject)
    dtypes = {tensor.dtype for tensor in data}
    if not lacks_float64(transfer.device) or not dtypes & pytorch.NARROWER.keys():
        return None
    is_a_batch = casts_its_floats(crossing.subject)
    if len(dtypes) > 1 and not is_a_batch:
        raise CannotEdit("a cast has to spare some of them")
    wide = min(pytorch.NARROWER.keys() & dtypes)
    data = [] if is_a_batch else data  # a model may compute with some of a batch in float64
    narrow = NarrowType(flow, crossing.site, crossing.frame, crossing.time, wide, pytorch.NARROWER[wide], data)
    text = narrow.dtype() if as_keyword else f".to({narrow.dtype()})" if is_a_batch else narrow.cast()
    return Cast(text, narrow.changes, f"{transfer.device} has no 64-bit floats, so this computes in 32.")


def _new_variables(before: Flow, after: Flow) -> Iterator[Action]:
    """Give the kernel the variables that an edit has added."""
    for wide, name in _VARIABLES.items():
        if name in after.globals.variables and name not in before.globals.variables:
            yield SetValue((name,), "library", f"torch.{pytorch.NARROWER[wide]}")


CASTER = Caster(_cost, _cast_for, _new_variables)
