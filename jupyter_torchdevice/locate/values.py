"""Values as the analysis sees them: live objects where there are any, and stand-ins where there are none."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from ..runtime.live import devices, read, tensors
from ..runtime.live.read import UNKNOWN
from .scopes import Site


@dataclass(frozen=True, eq=False)
class Ghost:
    """A tensor that is gone, or is yet to be made. It can also be a module, or some other holder of tensors."""

    device: str
    dtype: str | None = None
    scalar: bool = False  # a 0-dimensional CPU tensor mixes with any device
    grad: bool = False
    role: Literal["tensor", "module", "other"] = "tensor"


class Many(list[Any]):
    """A sequence of unknown length, all of whose items are like the ones given."""


# The one key of a dict that a comprehension made.
ANY_KEY = ...


class _Host:
    """Something from NumPy, pandas or matplotlib, as is all that it returns."""


HOST: Any = _Host()
HOST_PACKAGES = frozenset(
    {"numpy", "matplotlib", "mpl_toolkits", "pandas", "sklearn", "scipy", "seaborn", "PIL", "cv2"}
)


@dataclass(frozen=True)
class Operand:
    site: Site
    value: Any

    @property
    def node(self) -> ast.expr:
        assert isinstance(self.site.node, ast.expr)
        return self.site.node


@dataclass(frozen=True)
class Operation:
    """A place where values meet."""

    site: Site
    operands: tuple[Operand, ...]
    # compute: all must be on one device. host: all must be on the CPU. move: the first is sent to `device`.
    sort: Literal["compute", "index", "host", "move", "other"] = "compute"
    callee: Any = UNKNOWN
    written: Operand | None = None  # the operand that is changed in place
    device: str | None = None
    failed: bool = False


def is_tensor(value: object) -> bool:
    return read.is_a(value, torch.Tensor) or (type(value) is Ghost and value.role == "tensor")


def or_host(value: Any) -> Any:
    return HOST if value is UNKNOWN else value


def is_array(value: object) -> bool:
    return value is HOST or read.package_of(type(value)) in ("numpy", "pandas")


def is_trainable(value: object) -> bool:
    return read.is_a(value, torch.Tensor) and tensors.is_trainable(value)


def is_module(value: object) -> bool:
    return read.is_a(value, torch.nn.Module) or (type(value) is Ghost and value.role == "module")


class Placement:
    """Where values are, given the moves that have been planned."""

    def __init__(self) -> None:
        self._assumed: dict[int, tuple[object, str]] = {}
        self._weights: dict[int, tuple[object, list[Any]]] = {}

    def assume(self, value: object, device: str) -> None:
        self._assumed.update((id(leaf), (leaf, device)) for leaf in self.leaves(value))

    def leaves(self, value: object) -> list[Any]:
        if type(value) is Ghost:
            return [value]
        if id(value) in self._weights:
            return self._weights[id(value)][1]
        found = [leaf for _, leaf in tensors.contents(value) if type(leaf) is Ghost or read.is_a(leaf, torch.Tensor)]
        if read.is_a(value, torch.nn.Module):
            self._weights[id(value)] = value, found
        return found

    def device(self, leaf: Any) -> str:
        if id(leaf) in self._assumed:
            return self._assumed[id(leaf)][1]
        return leaf.device if type(leaf) is Ghost else tensors.device_of(leaf)

    def devices(self, value: object, scalars: bool = False) -> set[str]:
        """CPU scalars are left out unless asked for."""
        placed = ((self.device(leaf), leaf) for leaf in self.leaves(value))
        return {device for device, leaf in placed if scalars or device != "cpu" or not _is_scalar(leaf)}

    def accelerator_among(self, values: Iterable[object]) -> str | None:
        """The device of the first tensor or module that is on one."""
        placed = (value for value in values if is_tensor(value) or is_module(value))
        return next((one for value in placed for one in self.devices(value) if devices.is_accelerator(one)), None)

    def ghost(self, leaf: Any) -> Ghost:
        """What there is to know of a tensor."""
        if type(leaf) is Ghost:
            return replace(leaf, device=self.device(leaf))
        return Ghost(self.device(leaf), tensors.dtype_of(leaf), _is_scalar(leaf), tensors.fact(leaf, "requires_grad"))

    def result(self, values: Iterable[object], device: str | None = None) -> Any:
        """What an operation on `values` gives."""
        inputs = [self.ghost(leaf) for value in values for leaf in _some(self.leaves(value))]
        if not inputs:
            return UNKNOWN
        device = device or next((one.device for one in inputs if devices.is_accelerator(one.device)), inputs[0].device)
        dtypes = {one.dtype for one in inputs}
        dtype = dtypes.pop() if len(dtypes) == 1 else None
        return Ghost(device, dtype, all(one.scalar for one in inputs), any(one.grad for one in inputs))


def _some(leaves: list[Any]) -> Iterator[Any]:
    yield from leaves[:4]
    yield from leaves[4:][-4:]


def _is_scalar(leaf: Any) -> bool:
    return bool(leaf.scalar if type(leaf) is Ghost else tensors.fact(leaf, "ndim") == 0)


def either(first: Any, second: Any, placement: Placement) -> Any:
    """The value after a branch that could have gone both ways."""
    if first is second or second is None:
        return first
    if first is None:
        return second
    if is_tensor(first) and is_tensor(second) and placement.device(first) == placement.device(second):
        return placement.result([first, second])
    return UNKNOWN


def dtype_of(value: Any) -> str | None:
    return value.dtype if type(value) is Ghost else tensors.array_dtype(value)
