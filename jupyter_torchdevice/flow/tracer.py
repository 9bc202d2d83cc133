"""The state of a trace, and the few things that can happen to a tensor: it is made, crosses, is used or is written."""

import ast
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..model.machine import Machine, is_accelerator
from ..model.program import Program
from ..source import syntax
from ..source.site import Site
from .budget import Budget
from .graph import Effect, ExistingTransfer, Flow, Need, Operand, Operation, expect_a_write
from .memory import Memory
from .values import (
    ANY,
    NONE,
    UNKNOWN,
    Argument,
    Array,
    Constant,
    Container,
    Crossing,
    Frame,
    Node,
    Object,
    OneOf,
    Storage,
    Table,
    Tensor,
    Value,
    Way,
    constant,
    contents,
    is_module,
    is_none,
    leaves,
    options_of,
    tensors_in,
    weight_slots,
    weights,
)

MOST_ITEMS = 24  # a longer container is known by a sample of its items


class Tracer(ABC):
    def __init__(self, program: Program, machine: Machine, top: Frame) -> None:
        self.program, self.machine = program, machine
        self.flow = Flow(top)
        self.memory = Memory(self.flow)
        self.frame, self.budget = top, Budget()
        self.settings: Table = {}  # the libraries' global state, such as the default device
        self.loops = 0  # how many are around the code that is being read
        self.open_since = -1  # when the innermost loop or branch began whose course is not known
        self.uncertainty = 0  # above 0, an error here may not come, or may be caught
        self.has_run = self.is_dormant = False
        self.globals_read: set[str] = set()  # by the top-level statement that is being read
        self._nodes = 0

    @property
    def user_frame(self) -> Frame:
        """The frame that is being read or, inside a stub, the user's frame that has called it."""
        return self.frame.caller if self.frame.is_stub and self.frame.caller else self.frame

    def is_editable(self, site: Site) -> bool:
        """Whether an edit could be written there. All that a stub does has the site of the user's call, and is not."""
        return site is not self.frame.call or not self.frame.is_stub

    # ---- Python's own rules, for the libraries' to call on

    @abstractmethod
    def invoke(
        self, callee: Value, site: Site, arguments: Sequence[Argument], keywords: dict[str, Argument] | None = None
    ) -> Value: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str, site: Site) -> Value: ...

    @abstractmethod
    def method(self, owner: Value, name: str, site: Site) -> Value: ...

    @abstractmethod
    def special(self, owner: Value, name: str, site: Site) -> Value | None:
        """Return a method such as `__getitem__`, if the user's or a stub's class has it."""

    @abstractmethod
    def element(self, iterable: Value, site: Site) -> Value:
        """What a loop over it would get, on any lap."""

    @abstractmethod
    def is_failing(self, site: Site) -> bool: ...

    # ---- Making values

    def node(self) -> Node:
        self._nodes += 1
        return self._nodes

    def storage(self, is_tensor: bool = True) -> Storage:
        return Storage(self.memory.tick(), self.loops, is_tensor)

    def origin(self, device: str | None, site: Site | None, is_tensor: bool = True, **facts: Any) -> Tensor:
        """A tensor that starts on a device."""
        self.flow.fixed[node := self.node()] = device
        return Tensor(node, device, self.storage(is_tensor), site, **facts)

    def part_of(self, whole: Tensor) -> Tensor:
        """An item or a field of something that may be a tuple or a record, and may be a tensor after all."""
        part = whole.copy(storage=self.storage(is_tensor=False), crossing=None, dtype=None, is_leaf=False)
        part.storage.holder = whole.storage.holder
        part.storage.is_unread = whole.storage.is_opaque and not whole.storage.has_to
        return part

    def opaque(self, beside: Tensor) -> Tensor:
        """Something that unread code gives. If it has any tensors, they are where this one is."""
        made = Tensor(beside.node, beside.device, self.storage(is_tensor=False), beside.origin, rank=0)
        made.has_grad, made.work, made.is_guessed = beside.has_grad, beside.work, beside.is_guessed
        made.storage.is_unread, made.storage.holder = True, beside.storage.holder
        return made

    def container(self, sort: Any, items: Iterable[tuple[object, Value]] = ()) -> Container:
        made = Container(sort, self.memory.tick())
        for key, value in items:
            self.put(made, key, value, by=_NOBODY)
        return made

    def sequence(self, values: Iterable[Value], sort: str = "tuple") -> Container:
        return self.container(sort, enumerate(values))

    def many(self, value: Value, sort: str = "list") -> Container:
        """Any number of things like `value`."""
        return self.container(sort, [(ANY, value)])

    def put(
        self, into: Container, key: object, value: Value, site: Site | None = None, by: Frame | None = None
    ) -> None:
        if key is ANY or (len(into.items) >= MOST_ITEMS and key not in into.items):
            key, old = ANY, into.items.get(ANY)
            value = self.memory.join([old.value, value]) if old else value
        self.memory.store(into.items, key, value, site, by)

    def instance(
        self, role: str, site: Site | None, type_name: str = "", behaviour: str = "", /, **fields: Value
    ) -> Object:
        made = Object(role, self.memory.tick(), site, type_name, behaviour=behaviour)
        for name, value in fields.items():
            self.memory.store(made.attributes, name, value)
        return made

    def field(self, owner: Value | None, name: str) -> Value:
        """An attribute that an object stores outright."""
        return (self.memory.load(owner.attributes, name) if type(owner) is Object else None) or UNKNOWN

    def setting(self, name: str, default: object = None) -> Any:
        return constant(self.memory.load(self.settings, name) or Constant(default))

    def change_setting(self, name: str, value: object) -> None:
        self.memory.store(self.settings, name, Constant(value))

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Act on each thing that a value may be. `None` is left out, since the code must have tested for it."""
        if type(value) is not OneOf:
            return action(value)
        options = [one for one in value.options if not is_none(one)]
        differ = len({(type(one), getattr(one, "device", None)) for one in options}) > 1
        if any(map(is_module, options)):  # what stands in for a model, as a loaded file may, is used as one
            options = [one for one in options if one is not UNKNOWN]
        self.uncertainty += differ
        try:
            return self.memory.join([action(one) for one in options])
        finally:
            self.uncertainty -= differ

    # ---- Crossings

    def cross(
        self, tensor: Tensor, way: Way, site: Site, subject: Value | None = None, name: str = "", node: Node = 0
    ) -> Tensor:
        """Note that a transfer could be written here, and return the tensor as it is afterwards."""
        if not self.is_editable(site):
            return tensor
        crossed, holder = tensor.copy(node=node or self.node()), tensor.storage.holder
        when = self.user_frame, self.memory.time, self.loops
        crossed.crossing = Crossing(way, site, *when, tensor, crossed.node, subject or tensor, name, self.has_run)
        self.flow.crossings.append(crossed.crossing)
        # What a call has returned is no longer shared with that call's variables.
        if holder and (holder.is_running or _is_read_by_name(way, site)):
            crossed.crossing.is_shared = True
            tensor.storage.crossings.append(crossed.crossing)
        return crossed

    def cross_all(self, value: Value, way: Way, site: Site, name: str = "") -> Value:
        """`cross`, for whatever tensors a value has. A container is copied, and its tensors go together."""
        if not self.is_editable(site):
            return value
        if type(value) is Tensor:
            return value if value.is_leaf else self.cross(value, way, site, name=name)
        if type(value) is OneOf:
            return OneOf(tuple(self.cross_all(one, way, site, name) for one in value.options))
        if not (found := tensors_in(value)) or any(one.is_leaf for one in found):
            return value
        home = "cpu" if any(one.device == "cpu" for one in found) else found[0].device
        way, node = "each" if way == "expression" else way, self.node()
        return self.mapped(
            value, lambda one: self.cross(one, way, site, value, name, node) if one.device == home else one
        )

    def rebound(self, value: Value, site: Site, name: str, is_new: bool) -> Value:
        """A name is being bound, and a line of its own could move it. Only a new container may be copied for that."""
        if type(value) is Object and is_module(value):
            self.cross_module(value, "rebind", site, name)
        for one in options_of(value):
            is_mutable = type(one) is Container and one.sort != "tuple" and not one.has_to
            is_callers = type(one) is Object and one.has_to and isinstance(site.node, ast.arg)
            if (is_mutable and not is_new) or is_callers:
                return value
        return self.cross_all(value, "rebind", site, name)

    def mapped(self, value: Value, action: Callable[[Tensor], Value], depth: int = 4) -> Value:
        """A copy of a container, with each tensor in it replaced."""
        if type(value) is Tensor:
            return action(value)
        if type(value) is OneOf:
            return self.memory.join([self.mapped(one, action, depth) for one in value.options])
        if type(value) is Object and value.has_to and depth:
            fields = {str(name): self.mapped(slot.value, action, depth - 1) for name, slot in value.attributes.items()}
            batch = self.instance(value.role, value.site, **fields)
            batch.of_class, batch.has_to = value.of_class, True
            return batch
        if not depth or not (type(value) is Container or (type(value) is Object and value.role == "record")):
            return value
        items = contents(value)
        new = {key: self.mapped(slot.value, action, depth - 1) for key, slot in items.items.items()}
        copy = self.container(items.sort, new.items())
        copy.has_to, copy.stub, copy.key = items.has_to, items.stub, items.key
        if not isinstance(value, Object):
            return copy
        names = value.of_class.fields if value.of_class else []
        record = self.instance("record", value.site, **dict(zip(names, new.values(), strict=False)))
        record.of_class, record.items = value.of_class, copy
        return record

    def cross_weights(
        self, slots: Iterable[tuple[Table, object]], subject: Value, way: Way, site: Site, name: str = ""
    ) -> None:
        """`cross`, for a module or an optimizer. It changes in place, and what it has on the CPU goes together."""
        junction, crossed = self.node(), None
        for table, key in list(slots) if self.is_editable(site) else ():
            if type(weight := table[key].value) is Tensor and weight.device == "cpu":
                self.flow.ties.append((weight.node, junction))
                crossed = crossed or self.cross(weight.copy(node=junction), way, site, subject, name)
                self.memory.store(table, key, weight.copy(node=crossed.node), table[key].site)
        if crossed and crossed.crossing:
            crossed.crossing.is_shared = False

    def rehome(self, module: Object, leader: Tensor) -> None:
        """From now on a module's weights are wherever this tensor is."""
        for table, key in list(weight_slots(module)):
            weight = tensors_in(table[key].value)[0].copy()
            weight.node, weight.device, weight.is_sent_to_cpu = leader.node, leader.device, leader.is_sent_to_cpu
            self.memory.store(table, key, weight, table[key].site)

    def cross_module(self, module: Object, way: Way, site: Site, name: str = "") -> None:
        self.cross_weights(weight_slots(module), module, way, site, name)

    # ---- Uses

    def operands(self, argument: Argument, need: Need = "together", is_written: bool = False) -> list[Operand]:
        """The tensors that an operation gets from one argument."""
        value, site = argument
        if type(value) is Tensor and not value.is_leaf:
            return [Operand(value, argument, need, is_written)]
        found = tensors_in(value)
        if site and not is_written and need != "free" and not syntax.is_written_out(site.node):
            found = [one for option in options_of(value) for one in self._for_one_use(option, site, need == "host")]
        for module in (leaf for leaf in leaves(value) if type(leaf) is Object and is_module(leaf)):
            found += {weight.node: weight for weight in weights(module)}.values() if need == "together" else ()
        return [Operand(tensor, argument, need, is_written) for tensor in found]

    def _for_one_use(self, value: Value, site: Site, is_for_host: bool) -> list[Tensor]:
        """What cannot be replaced by a copy for good, as a leaf or a list cannot, can still lend one."""
        if type(value) is Tensor:
            return [self.cross(value, "expression", site) if value.is_leaf else value]
        node, inner = self.node(), tensors_in(value)
        from_cpu = not is_for_host and any(one.device == "cpu" for one in inner)
        going = [one for one in inner if (one.device == "cpu") == from_cpu or len({two.device for two in inner}) == 1]
        return [self.cross(one, "each", site, value, node=node) if one in going else one for one in inner]

    def operate(self, site: Site, name: str, operands: list[Operand], gives: bool = True) -> Tensor | None:
        """Record an operation, and return a new tensor on the device where it belongs."""
        if not operands:
            return None
        frame = self.user_frame
        operation = Operation(site, frame, self.memory.tick(), name, operands, None, not self.uncertainty, self.has_run)
        operation.is_failed, operation.is_dormant = self.is_failing(site), self.is_dormant
        operation.is_repeated = frame.function is not None
        self.flow.operations.append(operation)
        inputs = [one.tensor for one in operands if one.need in ("together", "lenient")]
        for tensor, *_ in operands:
            operation.is_guess |= tensor.is_guessed or tensor.storage.is_opaque
            if tensor.storage.suspect:  # a write would show here
                expect_a_write(tensor.storage.suspect)
        is_undecided = any(_is_undecided(value) for value in {one.argument.value for one in operands})
        operation.is_certain &= not (is_undecided or operation.is_guess)
        if not gives or not inputs:
            return None
        leader = _leader(inputs)
        operation.result = Tensor(
            self.node(),
            leader.device,
            self.storage(),
            leader.origin,
            dtype=_promoted(inputs),
            rank=max(one.rank for one in inputs),
            is_scalar=all(one.is_scalar for one in inputs),
            has_grad=any(one.has_grad for one in inputs) and self.setting("grad", True) is not False,
            is_sent_to_cpu=leader.device == "cpu" and any(one.is_sent_to_cpu for one in inputs),
            work=max(one.work for one in inputs) + 1,
            is_guessed=leader.is_guessed,
        )
        if all(one.storage.is_opaque for one in inputs):
            operation.result.storage.is_tensor, operation.result.storage.is_unread = False, True
        return operation.result

    def transfer(self, site: Site, source: Argument | None, device: str | None, dtype: str | None) -> None:
        facts = self.loops, self.has_run or self.is_dormant, self.is_failing(site)
        transfer = ExistingTransfer(site, self.user_frame, self.memory.tick(), source, device, dtype, *facts)
        self.flow.transfers.append(transfer)

    def write(self, value: Value, site: Site) -> None:
        """A change in place."""
        for target in leaves(value):
            if type(target) is Tensor or type(target) is Array:
                expect_a_write(target)
                target.storage.is_written = True
                self.effect("change", site, target.storage.created_at)

    def effect(self, sort: Any, site: Site, created_at: int = 0, until: float = math.inf) -> None:
        if not self.is_dormant:
            self.flow.effects.append(Effect(sort, site, self.user_frame, self.memory.tick(), created_at, until))


_NOBODY = Frame(None, is_running=False)  # type: ignore[arg-type]  # a container that is being made has no name yet


def _is_read_by_name(way: Way, site: Site) -> bool:
    return way in ("before", "discarded") or (way != "rebind" and syntax.is_path(site.node))


def _leader(inputs: list[Tensor]) -> Tensor:
    """The one whose device the result has. Where they conflict, it is the one that the others are likely to join."""
    if not any(one.is_parameter for one in inputs):
        for one in inputs:
            if one.is_sent_to_cpu and not one.is_scalar and not one.has_grad:
                return one
    return min(inputs, key=lambda one: (not is_accelerator(one.device), one.device is not None, one.is_guessed))


def _promoted(inputs: list[Tensor]) -> str | None:
    dtypes = {one.dtype for one in inputs if not one.is_scalar} or {one.dtype for one in inputs}
    return dtypes.pop() if len(dtypes) == 1 else "float64" if "float64" in dtypes else None


def _is_undecided(value: Value) -> bool:
    """Whether it, or one of its weights, may be in two places."""
    if type(value) is Object and is_module(value):
        return any(_is_undecided(table[key].value) for table, key in weight_slots(value))
    if type(value) is Container:
        return any(type(one) is OneOf and _is_undecided(one) for one in value.values())
    options = options_of(value)
    return len(options) > 1 and len({(type(one), getattr(one, "device", 0)) for one in options if one is not NONE}) > 1
