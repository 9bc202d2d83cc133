"""Copy all that a call can reach to one device, and put the copies in place of the originals while it runs.

A function finds a model or a tensor through its globals, its closure, its defaults or a class, so those are swapped.
"""

import copy
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from sys import maxsize
from types import FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

import torch

from ...model.evidence import Attribute
from ...model.machine import kind_of
from ...source.files import is_installed
from .. import private
from ..observe import devices, read, tensors
from ..observe.reach import globals_of, reachable
from ..observe.walk import Category, Walk
from .call import PreparedCall

# Library objects that hold no tensor, and that a call may still change.
_STATEFUL = ("numpy.ndarray", "numpy.random.Generator", "numpy.random.RandomState", "random.Random", "torch.Generator")
# Which tensors a replica has on its device: all that exist, only those that are on an accelerator now, or all that
# exist and all that the call makes.
Moving = Literal["existing", "accelerated", "new too"]


class CannotCopy(Exception):
    """The object with this name could not be copied, for the reason in `__cause__`."""


class _Variable(NamedTuple):
    """A global, a closure variable, a default or a class attribute, with the means to give it another value."""

    name: str
    value: Any
    assign: Callable[[Any], None]


class Originals:
    """The objects and variables that a call can reach."""

    def __init__(self, call: PreparedCall) -> None:
        self.call = call
        hooks = [hook for part in reachable([call.function], through_code=True) for hook in _hooks_of(part)]
        self.objects = list(reachable([call.function, *hooks], through_code=True))
        self.tensors = [part for part in self.objects if read.is_a(part, torch.Tensor)]
        self.variables = [variable for part in self.objects for variable in _variables_of(part)]
        self._names: dict[int, str] = {}
        for variable in self.variables:
            self._name_parts(call.spellings.get(variable.name, variable.name), variable.value)

    def name_of(self, part: object) -> str:
        """Return the user's name for an object, such as `model.blocks.1`."""
        return self._names.get(id(part), read.type_name(part))

    def _name_parts(self, name: str, value: object) -> None:
        walk, pending = Walk(maxsize), deque([(name, value)])
        while pending:
            name, value = pending.popleft()
            if id(value) in self._names:
                continue
            self._names[id(value)] = name
            if walk.category(value) in (Category.CONTAINER, Category.OBJECT):
                for step, part in walk.children(value):
                    key = repr(step) if type(step) in read.ATOMS else "…"
                    pending.append((f"{name}.{step.name}" if type(step) is Attribute else f"{name}[{key}]", part))


class Replica:
    """A copy of the `Originals` on one device. Weights that are tied stay tied."""

    def __init__(self, originals: Originals, device: str, moving: Moving) -> None:
        self.originals, self.device, self._moving = originals, device, moving
        self._copies: dict[int, Any] = {}  # by the original's id, as `deepcopy` keeps them
        staying = {id(tensor) for part in originals.objects for tensor in _belonging_on_cpu(part)}
        for part in originals.objects:
            if read.is_a(part, torch.Tensor):
                stays = id(part) in staying or (moving == "accelerated" and tensors.device_of(part) == "cpu")
                with self._copying(part):
                    self._copies[id(part)] = _copy_of_tensor(part, "cpu" if stays else device)
            elif type(part) is torch.device:
                self._copies[id(part)] = torch.device(kind_of(device))
            elif read.is_a(part, ModuleType):
                self._copies[id(part)] = part
        self._values = [self._copy_of(variable) for variable in originals.variables]
        for part in originals.objects:
            if (copied := self._copies.get(id(part), part)) is not part:
                self._settle(part, copied)
        self.layers: dict[torch.nn.Module, str] = {
            part: name for name, part in self._named(originals.objects) if read.is_a(part, torch.nn.Module)
        }
        self.trainable = [(name, tensor) for name, tensor in self._named(originals.tensors) if tensor.requires_grad]

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Have the variables hold the copies. Afterwards each has its old value, whatever the call has assigned."""
        with ExitStack() as stack:
            for variable, value in zip(self.originals.variables, self._values, strict=True):
                stack.callback(variable.assign, variable.value)
                variable.assign(value)
            if self._moving == "new too" or private.default_device() != "cpu":
                stack.enter_context(torch.device(self.device))
            yield

    def _named(self, originals: list[Any]) -> Iterator[tuple[str, Any]]:
        """Yield the name and the copy of each of these objects that has been copied."""
        pairs = ((part, self._copies.get(id(part), part)) for part in originals)
        return ((self.originals.name_of(part), copied) for part, copied in pairs if copied is not part)

    @contextmanager
    def _copying(self, part: object) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise CannotCopy(self.originals.name_of(part)) from error

    def _copy_of(self, variable: _Variable) -> Any:
        """Copy what has a device, and what the call may change. A logger, a file or a tokenizer is shared."""
        value = variable.value
        if type(value) is str and devices.device_variable(variable.name, value):
            return kind_of(self.device)
        if _has_a_device(value):
            with self._copying(value):
                return copy.deepcopy(value, self._copies)
        is_container = Walk(0).category(value) is Category.CONTAINER
        if is_container or read.is_the_users(type(value)) or read.is_from(value, *_STATEFUL):
            try:
                return copy.deepcopy(value, self._copies)
            except Exception:
                self._copies[id(value)] = value
        return value

    def _settle(self, original: object, copied: Any) -> None:
        """Finish a copy's move to the device, where that takes more than moving its tensors."""
        table = _table_of(copied)
        table.update(dict.fromkeys(_device_fields(table), kind_of(self.device)))
        if read.is_a(copied, torch.nn.RNNBase):
            copied.flatten_parameters()
        if read.is_a(original, torch.jit.ScriptModule):  # it clones its weights itself, and links them to the old ones
            for layer, twin in zip(original.modules(), copied.modules(), strict=True):
                for name, weight in tensors.own_weights(layer).items():
                    setattr(twin, name, self._copies[id(weight)])


def _hooks_of(part: object) -> list[object]:
    """Return a module's hooks, which `reachable` passes over."""
    fields = read.fields(part) if read.is_a(part, torch.nn.Module) else {}
    return [hook for name, table in fields.items() if name.endswith("_hooks") for _, hook in read.entries(table)]


def _variables_of(code: Any) -> Iterator[_Variable]:
    """Yield the variables that a function, a class or a Python module has. Of a library's, only those with tensors."""
    if type(code) is FunctionType:
        is_the_users = not is_installed(code.__code__.co_filename)
        for name in globals_of(code):
            yield _Variable(name, code.__globals__[name], partial(code.__globals__.__setitem__, name))
        for name, cell in read.closure(code).items():
            if (value := read.contents_of(cell)) is not read.UNKNOWN and (is_the_users or _has_a_device(value)):
                yield _Variable(name, value, partial(setattr, cell, "cell_contents"))
        for name in ("__defaults__", "__kwdefaults__"):
            if is_the_users and (value := getattr(code, name)):
                yield _Variable(f"{code.__name__}.{name}", value, partial(setattr, code, name))
    elif (read.is_a(code, type) or read.is_a(code, ModuleType)) and read.is_the_users(code):
        for name, value in vars(code).items():
            is_data = not (name.startswith("_") or hasattr(type(value), "__get__") or type(value) is code)
            if is_data:
                yield _Variable(f"{code.__name__}.{name}", value, partial(setattr, code, name))


def _table_of(part: object) -> dict[Any, Any]:
    return part if type(part) is dict else read.fields(part)


def _device_fields(table: dict[Any, Any]) -> list[str]:
    """Return the keys under which a device is named by a string, as in `self.device = "cuda"`."""
    strings = ((name, value) for name, value in table.items() if type(name) is type(value) is str)
    return [name for name, value in strings if devices.device_variable(name, value)]


def _has_a_device(value: object) -> bool:
    """Tell whether a value is or holds a tensor, a module or the name of a device."""
    if read.is_a(value, ModuleType) or read.is_a(value, type):
        return False
    return any(
        issubclass(type(part), torch.Tensor | torch.nn.Module | torch.device)
        or _device_fields(table := _table_of(part))
        or any(type(field) is torch.device for field in table.values())
        for part in reachable([value], through_code=False)
    )


def _belonging_on_cpu(part: object) -> list[Any]:
    """Return the tensors of an object that PyTorch keeps on the CPU, wherever the others are."""
    if read.is_a(part, torch.nn.utils.rnn.PackedSequence):
        return [part.batch_sizes]
    states = part.state.values() if read.is_a(part, torch.optim.Optimizer) else ()
    steps = (state.get("step") for state in states)
    return [step for step in steps if read.is_a(step, torch.Tensor) and tensors.device_of(step) == "cpu"]


def _copy_of_tensor(tensor: torch.Tensor, device: str) -> torch.Tensor:
    if torch.nn.parameter.is_lazy(tensor):
        raise ValueError("It has no values until its layer has been called once.")
    with private.no_torch_function():
        copied = tensor.detach().to(device, copy=True)
        if isinstance(tensor, torch.nn.Parameter):
            copied = torch.nn.Parameter(copied, requires_grad=False)
        elif type(copied) is not type(tensor):
            copied = copied.as_subclass(type(tensor))
        vars(copied).update(vars(tensor))  # a subclass may carry metadata there
        return copied.requires_grad_(tensor.requires_grad)
