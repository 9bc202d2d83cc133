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
    Keywords,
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
    """The base of the interpreter, and all of it that the behaviours in `library` use."""

    def __init__(self, program: Program, machine: Machine, top: Frame) -> None:
        self.program, self.machine = program, machine
        self.flow = Flow(top)
        self.memory = Memory(self.flow)
        self.frame, self.budget = top, Budget()
        self.settings: Table = {}  # the libraries' global state, such as the default device
        self.loops = 0  # how many loops are around the code that is being read
        self.undecided_since = -1  # when the innermost loop or branch began whose course is not known
        self.uncertainty = 0  # above 0, an error here may not come, or may be caught
        self.has_run = self.is_dormant = False
        self.globals_read: set[str] = set()  # by the top-level statement that is being read
        self._nodes = 0

    @property
    def user_frame(self) -> Frame:
        """The frame that is being read or, inside a stub, the user's frame that has called it."""
        return self.frame.caller if self.frame.is_stub and self.frame.caller else self.frame

    def is_editable(self, site: Site) -> bool:
        """Return whether an edit could be written at a site. It cannot where a stub borrows that of the user's call."""
        return site is not self.frame.call or not self.frame.is_stub

    # ---- Python's own rules, which the subclasses supply

    @abstractmethod
    def invoke(
        self, callee: Value, site: Site, arguments: Sequence[Argument], keywords: Keywords | None = None
    ) -> Value:
        """Call a value, and return the result."""

    @abstractmethod
    def attribute(self, owner: Value, name: str, site: Site) -> Value:
        """Return `owner.name`."""

    @abstractmethod
    def method(self, owner: Value, name: str, site: Site) -> Value:
        """Return `owner.name`, where it is about to be called."""

    @abstractmethod
    def from_class(self, owner: Value, name: str, site: Site) -> Value | None:
        """Return a method such as `__getitem__`, if the user's or a stub's class has it."""

    @abstractmethod
    def element(self, iterable: Value, site: Site) -> Value:
        """Return what a loop over a value would get, in any iteration."""

    @abstractmethod
    def is_failing(self, site: Site) -> bool:
        """Return whether the failure's traceback points at this site, in the current call."""

    # ---- Making values

    def node(self) -> Node:
        """Return a new node of the graph."""
        self._nodes += 1
        return self._nodes

    def storage(self, is_tensor: bool = True) -> Storage:
        return Storage(self.memory.tick(), self.loops, is_tensor)

    def origin(self, device: str | None, site: Site | None, is_tensor: bool = True, **facts: Any) -> Tensor:
        """Return a new tensor that starts on a device."""
        self.flow.fixed[node := self.node()] = device
        return Tensor(node, device, self.storage(is_tensor), site, **facts)

    def part_of(self, whole: Tensor) -> Tensor:
        """Return an item or a field of something that may be a tuple or a record, and may be a tensor after all."""
        part = whole.copy(storage=self.storage(is_tensor=False), crossing=None, dtype=None, is_leaf=False)
        part.storage.holder = whole.storage.holder
        part.storage.is_unread = whole.storage.is_opaque and not whole.storage.has_to
        return part

    def opaque(self, beside: Tensor) -> Tensor:
        """Return a result of unread code. If it has any tensors, they are on the device of `beside`."""
        made = Tensor(beside.node, beside.device, self.storage(is_tensor=False), beside.origin, rank=0)
        made.has_grad, made.work, made.is_guessed = beside.has_grad, beside.work, beside.is_guessed
        made.storage.is_unread, made.storage.holder = True, beside.storage.holder
        return made

    def container(self, sort: Any, items: Iterable[tuple[object, Value]] = ()) -> Container:
        made = Container(sort, self.memory.tick())
        for key, value in items:
            self.put(made, key, value, by=_NO_FRAME)
        return made

    def sequence(self, values: Iterable[Value], sort: str = "tuple") -> Container:
        """Return a container of exactly these values."""
        return self.container(sort, enumerate(values))

    def many(self, value: Value, sort: str = "list") -> Container:
        """Return a container of any number of things like `value`."""
        return self.container(sort, [(ANY, value)])

    def put(
        self, into: Container, key: object, value: Value, site: Site | None = None, by: Frame | None = None
    ) -> None:
        """Store an item in a container. One with an unknown key, or one too many, is joined to the item under `ANY`."""
        if key is ANY or (len(into.items) >= MOST_ITEMS and key not in into.items):
            key, old = ANY, into.items.get(ANY)
            value = self.memory.join([old.value, value]) if old else value
        self.memory.store(into.items, key, value, site, by)

    def instance(
        self, role: str, site: Site | None, type_name: str = "", behaviour: str = "", /, **fields: Value
    ) -> Object:
        """Return a new object with these attributes."""
        made = Object(role, self.memory.tick(), site, type_name, behaviour=behaviour)
        for name, value in fields.items():
            self.memory.store(made.attributes, name, value)
        return made

    def field(self, owner: Value | None, name: str) -> Value:
        """Return an attribute that an object stores itself, without asking its class."""
        return (self.memory.load(owner.attributes, name) if type(owner) is Object else None) or UNKNOWN

    def setting(self, name: str, default: object = None) -> Any:
        """Return a part of the libraries' global state, such as the default device."""
        return constant(self.memory.load(self.settings, name) or Constant(default))

    def change_setting(self, name: str, value: object) -> None:
        self.memory.store(self.settings, name, Constant(value))

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Act on each thing that a value may be, and join the results. `None` is skipped: the code must test for it."""
        if type(value) is not OneOf:
            return action(value)
        options = [option for option in value.options if not is_none(option)]
        differ = len({(type(option), getattr(option, "device", None)) for option in options}) > 1
        if any(map(is_module, options)):  # what stands in for a model, as a loaded file may, is used as one
            options = [option for option in options if option is not UNKNOWN]
        self.uncertainty += differ
        try:
            return self.memory.join([action(option) for option in options])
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
        """Note a crossing for whatever tensors a value has. A container is copied, and its tensors go together."""
        if not self.is_editable(site):
            return value
        if type(value) is Tensor:
            return value if value.is_leaf else self.cross(value, way, site, name=name)
        if type(value) is OneOf:
            return OneOf(tuple(self.cross_all(option, way, site, name) for option in value.options))
        if not (found := tensors_in(value)) or any(tensor.is_leaf for tensor in found):
            return value
        home = "cpu" if any(tensor.device == "cpu" for tensor in found) else found[0].device
        way, node = "each" if way == "expression" else way, self.node()
        return self.mapped(
            value, lambda tensor: self.cross(tensor, way, site, value, name, node) if tensor.device == home else tensor
        )

    def rebound(self, value: Value, site: Site, name: str, is_new: bool) -> Value:
        """Note a crossing on the line after a name is bound. A mutable container has one only if it is new."""
        if type(value) is Object and is_module(value):
            self.cross_module(value, "rebind", site, name)
        for option in options_of(value):
            is_mutable = type(option) is Container and option.sort != "tuple" and not option.has_to
            is_callers = type(option) is Object and option.has_to and isinstance(site.node, ast.arg)
            if (is_mutable and not is_new) or is_callers:
                return value
        return self.cross_all(value, "rebind", site, name)

    def mapped(self, value: Value, action: Callable[[Tensor], Value], depth: int = 4) -> Value:
        """Return a copy of a value, with `action` applied to each tensor in it."""
        if type(value) is Tensor:
            return action(value)
        if type(value) is OneOf:
            return self.memory.join([self.mapped(option, action, depth) for option in value.options])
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
        """Note a crossing for a module or an optimizer. It changes in place, and its CPU tensors go together."""
        junction, crossed = self.node(), None
        for table, key in list(slots) if self.is_editable(site) else ():
            if type(weight := table[key].value) is Tensor and weight.device == "cpu":
                self.flow.ties.append((weight.node, junction))
                crossed = crossed or self.cross(weight.copy(node=junction), way, site, subject, name)
                self.memory.store(table, key, weight.copy(node=crossed.node), table[key].site)
        if crossed and crossed.crossing:
            crossed.crossing.is_shared = False

    def move_weights(self, module: Object, leader: Tensor) -> None:
        """Put a module's weights on the node and the device of `leader`."""
        for table, key in list(weight_slots(module)):
            weight = tensors_in(table[key].value)[0].copy()
            weight.node, weight.device, weight.is_sent_to_cpu = leader.node, leader.device, leader.is_sent_to_cpu
            self.memory.store(table, key, weight, table[key].site)

    def cross_module(self, module: Object, way: Way, site: Site, name: str = "") -> None:
        self.cross_weights(weight_slots(module), module, way, site, name)

    # ---- Uses

    def operands(self, argument: Argument, need: Need = "together", is_written: bool = False) -> list[Operand]:
        """Return the tensors that an operation gets from one argument."""
        value, site = argument
        if type(value) is Tensor and not value.is_leaf:
            return [Operand(value, argument, need, is_written)]
        found = tensors_in(value)
        if site and not is_written and need != "free" and not syntax.is_written_out(site.node):
            found = [
                tensor for option in options_of(value) for tensor in self._for_one_use(option, site, need == "host")
            ]
        for module in (leaf for leaf in leaves(value) if type(leaf) is Object and is_module(leaf)):
            found += {weight.node: weight for weight in weights(module)}.values() if need == "together" else ()
        return [Operand(tensor, argument, need, is_written) for tensor in found]

    def _for_one_use(self, value: Value, site: Site, is_for_host: bool) -> list[Tensor]:
        """Return a value's tensors, crossed for this use alone, as a leaf or a list cannot be replaced for good."""
        if type(value) is Tensor:
            return [self.cross(value, "expression", site) if value.is_leaf else value]
        node, inner = self.node(), tensors_in(value)
        from_cpu = not is_for_host and any(tensor.device == "cpu" for tensor in inner)
        are_together = len({tensor.device for tensor in inner}) == 1
        going = [tensor for tensor in inner if are_together or (tensor.device == "cpu") == from_cpu]
        return [self.cross(tensor, "each", site, value, node=node) if tensor in going else tensor for tensor in inner]

    def operate(
        self, site: Site, name: str, operands: list[Operand], gives: bool = True, is_doubtful: bool = False
    ) -> Tensor | None:
        """Record an operation, and return a new tensor on the device where it belongs.

        With `is_doubtful`, it may work even if its operands are not where it needs them.
        """
        if not operands:
            return None
        frame, is_certain = self.user_frame, not (self.uncertainty or is_doubtful)
        operation = Operation(site, frame, self.memory.tick(), name, operands, None, is_certain, self.has_run)
        operation.is_failed, operation.is_dormant = self.is_failing(site), self.is_dormant
        operation.is_repeated = frame.function is not None
        self.flow.operations.append(operation)
        inputs = [operand.tensor for operand in operands if operand.need in ("together", "lenient")]
        for tensor, *_ in operands:
            operation.is_guess |= tensor.is_guessed or tensor.storage.is_opaque
            if tensor.storage.suspect:  # a write would show here
                expect_a_write(tensor.storage.suspect)
        is_undecided = any(_is_undecided(value) for value in {operand.argument.value for operand in operands})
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
            rank=max(given.rank for given in inputs),
            is_scalar=all(given.is_scalar for given in inputs),
            has_grad=any(given.has_grad for given in inputs) and self.setting("grad", True) is not False,
            is_sent_to_cpu=leader.device == "cpu" and any(given.is_sent_to_cpu for given in inputs),
            work=max(given.work for given in inputs) + 1,
            is_guessed=leader.is_guessed,
        )
        if all(given.storage.is_opaque for given in inputs):
            operation.result.storage.is_tensor, operation.result.storage.is_unread = False, True
        return operation.result

    def transfer(self, site: Site, source: Argument | None, device: str | None, dtype: str | None) -> None:
        """Record a transfer that the program makes already."""
        facts = self.loops, self.has_run or self.is_dormant, self.is_failing(site)
        transfer = ExistingTransfer(site, self.user_frame, self.memory.tick(), source, device, dtype, *facts)
        self.flow.transfers.append(transfer)

    def write(self, value: Value, site: Site) -> None:
        """Record a change in place to a value's tensors and arrays."""
        for target in leaves(value):
            if type(target) is Tensor or type(target) is Array:
                expect_a_write(target)
                target.storage.is_written = True
                self.effect("change", site, target.storage.created_at)

    def effect(self, sort: Any, site: Site, created_at: int = 0, until: float = math.inf) -> None:
        """Record something that would happen twice if its statement ran again."""
        if not self.is_dormant:
            self.flow.effects.append(Effect(sort, site, self.user_frame, self.memory.tick(), created_at, until))


_NO_FRAME = Frame(None, is_running=False)  # type: ignore[arg-type]  # a container that is being made has no name yet


def _is_read_by_name(way: Way, site: Site) -> bool:
    return way in ("before", "discarded") or (way != "rebind" and syntax.is_path(site.node))


def _leader(inputs: list[Tensor]) -> Tensor:
    """Return the input whose device the result has. In a conflict, that is the one that the others will likely join."""
    if not any(tensor.is_parameter for tensor in inputs):
        for tensor in inputs:
            if tensor.is_sent_to_cpu and not tensor.is_scalar and not tensor.has_grad:
                return tensor
    return min(
        inputs, key=lambda tensor: (not is_accelerator(tensor.device), tensor.device is not None, tensor.is_guessed)
    )


def _promoted(inputs: list[Tensor]) -> str | None:
    """Return the dtype of an operation's result, if it is known."""
    dtypes = {tensor.dtype for tensor in inputs if not tensor.is_scalar} or {tensor.dtype for tensor in inputs}
    return dtypes.pop() if len(dtypes) == 1 else "float64" if "float64" in dtypes else None


def _is_undecided(value: Value) -> bool:
    """Return whether a value, or one of its weights, may be in two places."""
    if type(value) is Object and is_module(value):
        return any(_is_undecided(table[key].value) for table, key in weight_slots(value))
    if type(value) is Container:
        return any(type(item) is OneOf and _is_undecided(item) for item in value.values())
    options = options_of(value)
    return (
        len(options) > 1
        and len({(type(option), getattr(option, "device", 0)) for option in options if option is not NONE}) > 1
    )
