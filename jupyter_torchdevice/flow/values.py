"""The values that the interpreter computes with, and the questions that can be asked of them."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

from ..libraries.facts import NO_FACTS, Facts
from ..libraries.stub_files import Stub
from ..model.evidence import UNMOVABLE, Observed
from ..model.machine import device_named
from ..source import syntax
from ..source.document import Document
from ..source.site import Site

Node = int  # a vertex of the flow's graph: something that is on one device
# How a transfer would be written at a crossing.
Way = Literal[
    "expression",  # `.to(device)` after it
    "factory",  # `device=` in the call
    "each",  # a comprehension over the container
    "rebind",  # `x = x.to(device)`, right after x is bound
    "before",  # the same, or `model.to(device)`, ahead of a statement that uses it
    "construction",  # `.to(device)` on the call that makes a module
    "discarded",  # `x = ` in front of a move whose result is thrown away
    "retarget",  # another device in a move that is there
    "default",  # an argument for a `device` parameter that was left out
    "cast",  # `.long()` for `.type(torch.LongTensor)`
    "buffer",  # `register_buffer` for a plain attribute
    "layers",  # `ModuleList` for a plain list
    "optimizer",  # reloading its state
]


class Value:
    """What the trace knows of an expression's result."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Slot:
    """One assignment to a variable, an attribute or an item."""

    value: Value
    time: int
    site: Site | None = None  # the target of the assignment
    previous: "Slot | None" = None
    read_at: int = -1

    def history(self) -> Iterator["Slot"]:
        """Yield this assignment and the earlier ones, latest first."""
        slot: Slot | None = self
        while slot:
            yield slot
            slot = slot.previous

    def at(self, time: int) -> "Slot | None":
        """Return the assignment that was in force at a time."""
        slot: Slot | None = self
        while slot and slot.time > time:
            slot = slot.previous
        return slot


Table = dict[object, Slot]
OPTIMIZER_STATE = "#state"  # among an optimizer's attributes: one tensor that stands for all of its state
ANY = ...  # the key of the items whose own keys are not known


class Unknown(Value):
    """A value that may be anything."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Plain(Value):
    """A number, a text or a shape: surely no tensor."""

    dtype: str | None = None  # what a tensor made of it would be
    ending: str = ""  # of a text, such as a file's name


@dataclass(eq=False, slots=True)
class Constant(Value):
    """A literal, or another Python value that is known exactly."""

    value: object
    site: Site | None = None  # where it is written
    is_exact: bool = False  # of a number: it is no counter, so a test on it can be decided


@dataclass(eq=False, slots=True)
class Symbol(Value):
    """A library's module, class, function or constant."""

    name: str


@dataclass(eq=False, slots=True)
class Device(Value):
    """A `torch.device`. Its name is None if that is not known."""

    name: str | None
    site: Site | None = None
    follows: "Tensor | None" = None  # the `x` of `x.device`


@dataclass(eq=False, slots=True)
class Storage:
    """The memory that a tensor shares with its views, and with an array that it was made from."""

    created_at: int
    loops: int = 0  # how many loops were around its making
    is_tensor: bool = True  # if not, it may be a tuple or a record of tensors, for all that is known yet
    is_unread: bool = False  # it came out of code that cannot be read
    has_to: bool = False  # whatever it is, it has a `.to()`
    holder: "Frame | None" = None  # the longest-lived frame with a name for it
    size: int = 0
    is_written: bool = False
    is_foreign: bool = False  # its owner may write to it at any time, so no copy of it can be kept
    is_trained: bool = False  # an optimizer has stepped it
    crossings: "list[Crossing]" = field(default_factory=list)  # those that a write could still make unsafe
    suspect: "Array | None" = None  # a view of it that unread code was given, and may have written to

    @property
    def is_opaque(self) -> bool:
        """Whether it may be anything, such as a picture or a number. No edit calls a method on it."""
        return self.is_unread and not self.is_tensor


@dataclass(eq=False)
class Tensor(Value):
    """A tensor at one point of the program; or, unless `storage.is_tensor`, something that may hold tensors."""

    node: Node
    device: str | None
    storage: Storage
    origin: Site | None = None  # where its data first came from
    _: KW_ONLY
    dtype: str | None = None
    rank: int = 1  # it has at least this many dimensions
    is_scalar: bool = False  # it surely has none; on the CPU, it then mixes with any device
    is_vector: bool = False  # it surely has one, so its items are scalars
    has_grad: bool = False
    is_leaf: bool = False  # it is trained, so a moved copy cannot take its place
    is_parameter: bool = False
    is_sent_to_cpu: bool = False  # the user has said so, of it or of what it was made from
    work: int = 0  # how much computing has gone into it
    crossing: "Crossing | None" = None  # the last crossing that it has passed
    is_guessed: bool = False  # its device is only that of what an unread call was given

    def copy(self, **changes: Any) -> "Tensor":
        """Do what `dataclasses.replace` does, which is too slow to call for every expression."""
        twin = object.__new__(Tensor)
        twin.__dict__ = self.__dict__ | changes
        return twin


@dataclass(eq=False, slots=True)
class Crossing:
    """A place where a transfer could be written. Unless one is, `source` and `target` are on one device."""

    way: Way
    site: Site
    frame: "Frame"
    time: int
    loops: int  # how many loops are around it, in all the calls that lead here
    source: Tensor
    target: Node
    subject: Value  # the tensor, or the container or module that it is in
    name: str = ""  # of the variable or attribute, where the way needs one
    has_run: bool = False
    is_shared: bool = False  # something else had a name for the storage already
    is_unsafe: bool = False  # a copy made here would miss a write, or take one that is meant for the original
    kept_by: "Frame | None" = None  # the longest-lived frame with a name for what has crossed
    viewed_by: "Frame | None" = None  # the same, for an array that shares its memory

    def trail(self) -> Iterator["Crossing"]:
        """Yield this crossing, and then the others that the same memory has passed, latest first."""
        crossing: Crossing | None = self
        while crossing:
            yield crossing
            crossing = crossing.source.crossing


@dataclass(eq=False, slots=True)
class Array(Value):
    """An array of NumPy's, or a table or another object of a library that is built on it."""

    storage: Storage
    dtype: str | None = None
    rank: int = 0  # at least
    origin: Site | None = None
    crossing: "Crossing | None" = None  # that of the tensor which it is a view of
    is_scalar: bool = False
    columns: dict[str | int, str | None] | None = None  # a table's, with the dtype of each
    overwrites: bool = False  # it is an object that writes to what it is given, as a scaler with `copy=False` does


@dataclass(eq=False, slots=True)
class Container(Value):
    """A list, a tuple, a dict or an iterator. The items whose keys are not known are joined under `ANY`."""

    sort: Literal["list", "tuple", "dict", "iterator", "range"]  # only an empty range has a sort of its own
    created_at: int
    items: Table = field(default_factory=dict)
    has_to: bool = False  # like a tokenizer's result
    stub: "Class | None" = None  # its class, if a stub's `Record` has made it
    is_special: bool = False  # like a deque, which no comprehension makes
    owner: "Object | None" = None  # the module whose parameters these are
    other_owners: "tuple[Object, ...]" = ()  # those of the lists that it was joined from
    key: Value | None = None  # a dict's latest key that is no string or number, such as a parameter

    @property
    def is_exact(self) -> bool:
        """Whether the key of each item is known."""
        return ANY not in self.items

    def values(self) -> list[Value]:
        return [slot.value for slot in self.items.values()]


@dataclass(eq=False, slots=True)
class Frame:
    """A call of one of the user's functions, a class's body, a comprehension, or the top level."""

    document: Document
    function: syntax.Function | None = None
    parent: "Frame | None" = None  # where its free variables are
    caller: "Frame | None" = None
    call: Site | None = None  # always in the user's code, like `caller`: the frames of stubs are left out
    variables: Table = field(default_factory=dict)
    depth: int = 0
    owner: Value | None = None  # the value of `self`
    defined_in: "Class | None" = None
    passed: dict[str, Site] = field(default_factory=dict)  # the caller's expression for each parameter
    outer_names: dict[str, "Frame"] = field(default_factory=dict)  # declared `global` or `nonlocal`
    results: list[Value] = field(default_factory=list)
    yields: list[Value] | None = None
    is_running: bool = True
    is_class_body: bool = False
    is_cached: bool = False  # its results are remembered, so an edit to it would not reach those
    started: int = 0
    level: int | None = None  # its position in the failure's traceback

    @property
    def name(self) -> str:
        return getattr(self.function, "name", "")

    @property
    def is_stub(self) -> bool:
        return type(self.document) is Stub

    def scopes(self) -> Iterator["Frame"]:
        """Yield this frame and those that enclose it, out to the globals."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    def stack(self) -> Iterator["Frame"]:
        """Yield this frame, its caller, and so on."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller

    def find(self, name: str, time: int) -> Slot | None:
        """Return the assignment that a name referred to in this frame, at some time."""
        slots = (slot.at(time) for scope in self.scopes() if (slot := scope.variables.get(name)))
        return next(filter(None, slots), None)


@dataclass(eq=False, slots=True)
class Function(Value):
    """A function or a lambda, of the user's or of a stub's."""

    node: syntax.Function
    document: Document
    parent: Frame
    defaults: dict[str, Value]
    binding: str = "method"  # or else property, staticmethod or classmethod
    records_grad: bool = True
    defined_in: "Class | None" = None
    is_called: bool = False
    is_cached: bool = False
    facts: Facts = NO_FACTS

    @property
    def is_stub(self) -> bool:
        return type(self.document) is Stub


@dataclass(eq=False, slots=True)
class Class(Value):
    """A class of the user's or of a stub's."""

    name: str
    bases: list[Value]
    attributes: Table = field(default_factory=dict)
    fields: list[str] = field(default_factory=list)  # of a dataclass or a named tuple
    is_record: bool = False  # its constructor is made from its fields
    is_tuple: bool = False
    package: str = ""  # the library, if it is a stub's class
    facts: Facts = NO_FACTS

    def lineage(self) -> list[Value]:
        """Return this class and its bases, in the order in which an attribute is looked for."""
        above = [
            ancestor for base in self.bases for ancestor in (base.lineage() if isinstance(base, Class) else [base])
        ]
        return [self, *reversed(dict.fromkeys(reversed(above)))]

    def defines(self, name: str) -> bool:
        return any(name in base.attributes for base in self.lineage() if type(base) is Class)


@dataclass(eq=False, slots=True)
class Object(Value):
    """An instance of the user's class or of a library's, or one of the user's own modules."""

    role: str  # the `<role>` under which the tables list its methods
    created_at: int
    site: Site | None = None
    type_name: str = ""  # the library's class
    of_class: Class | None = None  # the user's
    stub: Class | None = None  # or else a stub's
    attributes: Table = field(default_factory=dict)
    items: Container | None = None  # a Sequential's layers, a named tuple's values, a loader's batches
    buffers: set[str] = field(default_factory=set)
    behaviour: str = ""  # the behaviour that made it
    is_guessed: bool = False  # it is an attribute of a library's model, and may be no layer at all
    has_bias: bool = False  # its `weight` stands for that too, until another is assigned
    is_cast: bool = False  # `.half()` and its like have been called on it
    has_to: bool = False  # it is a batch of the user's own class, with a `.to()`
    was_away: bool = False  # it has been on an accelerator
    skipped: list[tuple[Table, object, Slot, Slot]] = field(default_factory=list)  # what its last move left on the CPU
    moved_by: str = ""  # if a library moved it last, the sentence that says when
    moved_with: "Object | None" = None  # the whole model whose `.to()` has skipped a plain attribute of this one
    observed: Observed | None = None

    @property
    def facts(self) -> Facts:
        cls = class_of(self)
        return cls.facts if cls else NO_FACTS


@dataclass(eq=False, slots=True)
class Bound(Value):
    """A method with its owner, or a `partial` with its arguments."""

    function: Value
    arguments: "tuple[Argument, ...]"
    keywords: "dict[str, Argument]" = field(default_factory=dict)

    @property
    def is_stub(self) -> bool:
        return type(self.function) is Function and self.function.is_stub


@dataclass(eq=False, slots=True)
class OneOf(Value):
    """The value after a branch that could have gone either way."""

    options: tuple[Value, ...]


class Argument(NamedTuple):
    """A value, with the place where the user wrote it, if there is one."""

    value: Value
    site: Site | None = None


Keywords = dict[str, Argument]
SPREAD = "*"  # the keyword for what a `*` or a `**` gives, when its items are not known
NAMED_SPREAD = "**"  # a second keyword for the same, if that is a `**`

UNKNOWN, NONE, PLAIN = Unknown(), Constant(None), Plain()


def assignments(table: Table, key: object) -> list[Slot]:
    """Return the assignments to a key, latest first."""
    return list(table[key].history()) if key in table else []


def options_of(value: Value) -> tuple[Value, ...]:
    """Return each thing that a value may be."""
    return value.options if type(value) is OneOf else (value,)


def class_of(value: Value | None) -> Class | None:
    """Return the class of an instance, if the user or a stub has defined it."""
    if type(value) is Object:
        return value.of_class or value.stub
    return value.stub if type(value) is Container else None


def is_module(value: Value | None) -> bool:
    return type(value) is Object and value.role == "module"


def is_trainer(value: Value | None) -> bool:
    """Return whether it is a library's object that runs the training loop by itself."""
    return type(value) is Object and bool(value.facts.steps_taken)


def is_opaque(value: Value | None) -> bool:
    return type(value) is Tensor and value.storage.is_opaque


def is_none(value: Value | None) -> bool:
    return type(value) is Constant and value.value is None


def is_plain(value: Value) -> bool:
    return type(value) in (Plain, Constant)


def constant(value: Value | None) -> object:
    """Return the Python value of a constant, and None for anything else."""
    return value.value if type(value) is Constant else None


def contents(value: Value) -> Container:
    """Return the items of a container, or of an object that acts as one. Anything else has none."""
    found = value.items if type(value) is Object else value
    return found if type(found) is Container else Container("list", 0)


def leaves(value: Value, depth: int = 4) -> Iterator[Value]:
    """Yield the value itself, or each thing that it may be or that it contains."""
    if type(value) is OneOf:
        for option in value.options:
            yield from leaves(option, depth)
    elif type(value) is Container or (type(value) is Object and value.role == "record" and value.items):
        for item in contents(value).values() if depth else ():
            yield from leaves(item, depth - 1)
    elif type(value) is Object and value.has_to:
        for slot in value.attributes.values() if depth else ():
            yield from leaves(slot.value, depth - 1)
    else:
        yield value


def tensors_in(value: Value) -> list[Tensor]:
    return [value] if type(value) is Tensor else [leaf for leaf in leaves(value) if type(leaf) is Tensor]


def weight_slots(module: Object) -> Iterator[tuple[Table, object]]:
    """Yield the table and the key of each tensor that `module.to()` moves."""
    for part in submodules(module):
        for name, slot in part.attributes.items():
            if any(
                type(option) is Tensor and (option.is_parameter or name in part.buffers)
                for option in options_of(slot.value)
            ):
                yield part.attributes, name
        for key, slot in part.items.items.items() if part.items else ():
            if type(slot.value) is Tensor and part.items:
                yield part.items.items, key


def submodules(module: Object) -> list[Object]:
    """Return a module, and all that are registered under it."""
    found, seen = [module], {module}
    for part in found:
        for slot in (*part.attributes.values(), *(part.items.items.values() if part.items else ())):
            for child in options_of(slot.value):
                if type(child) is Object and child.role == "module" and child not in seen:
                    seen.add(child)
                    found.append(child)
    return found


def why_unmovable(value: Value | None) -> set[str]:
    """Return "quantized" and "dispatched", as far as they hold for a part of a module. No edit may move such a one."""
    parts = submodules(value) if type(value) is Object and is_module(value) else []
    declared = {trait for part in parts for trait in UNMOVABLE if f"_is_{trait}" in part.attributes}
    return {*declared, *(trait for part in parts if part.observed for trait in part.observed.traits & UNMOVABLE)}


def weights(module: Object) -> list[Tensor]:
    return [tensor for table, key in weight_slots(module) for tensor in tensors_in(table[key].value)]


def placed(value: Value) -> list[Tensor]:
    """Return the tensors that an operation gets with this value: its own, or a module's weights."""
    found = (weights(leaf) if type(leaf) is Object and is_module(leaf) else [leaf] for leaf in leaves(value))
    return [tensor for some in found for tensor in some if type(tensor) is Tensor]


def device_of(value: Value | None) -> str | None:
    """Return the device that a value names, as the argument of `.to()`."""
    match value:
        case Device(name=name) | Tensor(device=name):
            return name
        case Constant(value=int() as index) if not isinstance(index, bool):
            return f"cuda:{index}"
        case Constant(value=text):
            return device_named(text)
        case OneOf(options):
            return sole(map(device_of, options))
    return None


def sole(things: Iterable[str | None]) -> str | None:
    """Return the value that all of these are equal to, if there is one."""
    distinct = set(things)
    return distinct.pop() if len(distinct) == 1 else None


def truth(value: Value) -> bool | None:
    """Return whether a value is true, or None if that is not known. A number may be a counter, and decides nothing."""
    match value:
        case Constant(value=known, is_exact=is_exact):
            return bool(known) if is_exact or type(known) not in (int, float) else None
        case Function() | Class() | Device() | Bound():
            return True
        case Object(stub=Class() as stub, items=None) if not stub.defines("__len__"):
            return True
        case Object(is_guessed=False):
            return True if not value.items and value.role in ("module", "optimizer", "scaler") else None
        case OneOf(options):
            verdicts = set(map(truth, options))
            return verdicts.pop() if len(verdicts) == 1 else None
    return None
