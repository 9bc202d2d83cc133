"""What the interpreter computes with. A value is observed, inferred or `Unknown`, and unknown is never guessed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..model.evidence import Observed
from ..model.machine import device_named
from ..source import syntax
from ..source.document import Document
from ..source.site import Site

if TYPE_CHECKING:
    from .graph import Crossing

Node = int  # a vertex of the flow's graph: something that is on one device


class Value:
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
        slot: Slot | None = self
        while slot:
            yield slot
            slot = slot.previous

    def at(self, time: int) -> "Slot | None":
        """The assignment that was in force then."""
        slot: Slot | None = self
        while slot and slot.time > time:
            slot = slot.previous
        return slot


Table = dict[object, Slot]
OPTIMIZER_STATE = "#state"  # among an optimizer's attributes: one tensor that stands for all of its state
ANY = ...  # the key of the items whose own keys are not known


class Unknown(Value):
    __slots__ = ()


@dataclass(eq=False, slots=True)
class Plain(Value):
    """A number, a text or a shape: surely no tensor."""

    dtype: str | None = None  # what a tensor made of it would be
    ending: str = ""  # of a text, such as a file's name


@dataclass(eq=False, slots=True)
class Constant(Value):
    value: object
    site: Site | None = None  # where it is written
    is_exact: bool = False  # of a number: it is no counter, so a test on it can be decided


@dataclass(eq=False, slots=True)
class Symbol(Value):
    """A library's module, class, function or constant."""

    name: str


@dataclass(eq=False, slots=True)
class Device(Value):
    name: str | None
    site: Site | None = None
    follows: "Tensor | None" = None  # the `x` of `x.device`


@dataclass(eq=False, slots=True)
class Storage:
    """The memory that a tensor shares with its views, and with an array that it was made from."""

    born: int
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


@dataclass(eq=False, slots=True)
class Tensor(Value):
    node: Node
    device: str | None
    storage: Storage
    origin: Site | None = None  # where its data first came from
    dtype: str | None = None
    rank: int = 1  # it has at least this many dimensions
    is_scalar: bool = False  # it surely has none; on the CPU, it then mixes with any device
    has_grad: bool = False
    is_leaf: bool = False  # it is trained, so a moved copy cannot take its place
    is_parameter: bool = False
    is_sent_to_cpu: bool = False  # the user has said so, of it or of what it was made from
    work: int = 0  # how much computing has gone into it
    crossing: "Crossing | None" = None  # the last one that it has passed
    is_guessed: bool = False  # its device is only that of what an unread call was given

    def copy(self) -> "Tensor":
        """`dataclasses.replace`, which is too slow for every expression."""
        return Tensor(
            self.node, self.device, self.storage, self.origin, self.dtype, self.rank, self.is_scalar, self.has_grad,
            self.is_leaf, self.is_parameter, self.is_sent_to_cpu, self.work, self.crossing, self.is_guessed,
        )  # fmt: skip


@dataclass(eq=False, slots=True)
class Array(Value):
    """Anything of NumPy's, of pandas' or of a library that is built on them."""

    storage: Storage
    dtype: str | None = None
    rank: int = 0  # at least
    origin: Site | None = None
    crossing: "Crossing | None" = None  # that of the tensor which it is a view of
    is_scalar: bool = False
    columns: dict[str | int, str | None] | None = None  # a table's, with the dtype of each
    overwrites: bool = False  # it is an object that writes to what it is given, as `StandardScaler(copy=False)` does


@dataclass(eq=False, slots=True)
class Container(Value):
    sort: Literal["list", "tuple", "dict", "iterator"]
    born: int
    items: Table = field(default_factory=dict)
    has_to: bool = False  # like a tokenizer's result
    is_special: bool = False  # like a deque, which no comprehension makes
    owner: "Object | None" = None  # the module whose parameters these are
    other_owners: "tuple[Object, ...]" = ()  # those of the lists that it was joined from
    key: Value | None = None  # a dict's latest that is no text or number, such as a parameter

    @property
    def is_exact(self) -> bool:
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
    call: Site | None = None
    variables: Table = field(default_factory=dict)
    depth: int = 0
    owner: Value | None = None  # `self`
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

    def scopes(self) -> Iterator["Frame"]:
        """Itself, and on outwards to the globals."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    def stack(self) -> Iterator["Frame"]:
        """Itself, its caller, and so on."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller

    def find(self, name: str, time: int) -> Slot | None:
        """What a name meant here, at some time."""
        slots = (slot.at(time) for scope in self.scopes() if (slot := scope.variables.get(name)))
        return next(filter(None, slots), None)


@dataclass(eq=False, slots=True)
class Function(Value):
    node: syntax.Function
    document: Document
    parent: Frame
    defaults: dict[str, Value]
    binding: str = "method"  # or else property, staticmethod or classmethod
    records_grad: bool = True
    defined_in: "Class | None" = None
    is_called: bool = False
    is_cached: bool = False


@dataclass(eq=False, slots=True)
class Class(Value):
    name: str
    bases: list[Value]
    attributes: Table = field(default_factory=dict)
    fields: list[str] = field(default_factory=list)  # of a dataclass or a named tuple
    is_record: bool = False  # its constructor is made from its fields
    is_tuple: bool = False

    def lineage(self) -> list[Value]:
        """Itself and its bases, in the order in which an attribute is looked for."""
        above = [one for base in self.bases for one in (base.lineage() if isinstance(base, Class) else [base])]
        return [self, *reversed(dict.fromkeys(reversed(above)))]


@dataclass(eq=False, slots=True)
class Object(Value):
    """An instance of the user's class or of a library's, or one of the user's own modules."""

    role: str  # the `<role>` under which the tables list its methods
    born: int
    site: Site | None = None
    type_name: str = ""  # the library's class
    of_class: Class | None = None
    attributes: Table = field(default_factory=dict)
    items: Container | None = None  # a Sequential's layers, a named tuple's values, a loader's batches
    buffers: set[str] = field(default_factory=set)
    behaviour: str = ""  # the one that made it
    is_guessed: bool = False  # it is an attribute of a library's model, and may be no layer at all
    has_bias: bool = False  # its `weight` stands for that too, until another is assigned
    is_cast: bool = False  # `.half()` and its like have been called on it
    has_to: bool = False  # it is a batch of the user's own class, with a `.to()`
    was_away: bool = False  # it has been on an accelerator
    skipped: list[tuple[Table, object, Slot, Slot]] = field(default_factory=list)  # by its last move: before and after
    moved_by: str = ""  # the framework that last moved it
    moved_with: "Object | None" = None  # the whole model whose `.to()` has skipped a plain attribute of this one
    observed: Observed | None = None


@dataclass(eq=False, slots=True)
class Bound(Value):
    """A method with its owner, or a `partial` with its arguments."""

    function: Value
    arguments: "tuple[Argument, ...]"
    keywords: "dict[str, Argument]" = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class OneOf(Value):
    """The value after a branch that could have gone either way."""

    options: tuple[Value, ...]


class Argument(NamedTuple):
    value: Value
    site: Site | None = None


UNKNOWN, NONE, PLAIN = Unknown(), Constant(None), Plain()


def assignments(table: Table, key: object) -> list[Slot]:
    """The latest first."""
    return list(table[key].history()) if key in table else []


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if type(value) is OneOf else (value,)


def is_module(value: Value | None) -> bool:
    return type(value) is Object and value.role == "module"


def is_opaque(value: Value | None) -> bool:
    return type(value) is Tensor and value.storage.is_opaque


def is_none(value: Value | None) -> bool:
    return type(value) is Constant and value.value is None


def is_plain(value: Value) -> bool:
    return type(value) in (Plain, Constant)


def constant(value: Value | None) -> object:
    return value.value if type(value) is Constant else None


def contents(value: Value) -> Container:
    """The items of a container, or of an object that acts as one."""
    found = value.items if type(value) is Object else value
    return found if type(found) is Container else Container("list", 0)


def leaves(value: Value, depth: int = 4) -> Iterator[Value]:
    """The value itself, or each thing that it may be or that it contains."""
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
    """Where the tensors are kept that `module.to()` moves."""
    for part in submodules(module):
        for name, slot in part.attributes.items():
            if any(
                type(one) is Tensor and (one.is_parameter or name in part.buffers) for one in options_of(slot.value)
            ):
                yield part.attributes, name
        for key, slot in part.items.items.items() if part.items else ():
            if type(slot.value) is Tensor and part.items:
                yield part.items.items, key


def submodules(module: Object) -> list[Object]:
    """The module, and all that are registered under it."""
    found, seen = [module], {module}
    for part in found:
        for slot in (*part.attributes.values(), *(part.items.items.values() if part.items else ())):
            for child in options_of(slot.value):
                if type(child) is Object and child.role == "module" and child not in seen:
                    seen.add(child)
                    found.append(child)
    return found


def weights(module: Object) -> list[Tensor]:
    return [tensor for table, key in weight_slots(module) for tensor in tensors_in(table[key].value)]


def placed(value: Value) -> list[Tensor]:
    """The tensors that an operation gets with this value: its own, or a module's weights."""
    found = (weights(leaf) if type(leaf) is Object and is_module(leaf) else [leaf] for leaf in leaves(value))
    return [tensor for some in found for tensor in some if type(tensor) is Tensor]


def device_of(value: Value | None) -> str | None:
    """The device that a value names, as the argument of `.to()`."""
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
    """The one that all of them are, if there is one."""
    distinct = set(things)
    return distinct.pop() if len(distinct) == 1 else None


def truth(value: Value) -> bool | None:
    """A number may be a loop's counter, which will have other values, so it decides nothing."""
    match value:
        case Constant(value=known, is_exact=is_exact):
            return bool(known) if is_exact or type(known) not in (int, float) else None
        case Function() | Class() | Device() | Bound():
            return True
        case Object(is_guessed=False):
            return True if not value.items and value.role in ("module", "optimizer", "transform", "scaler") else None
        case OneOf(options):
            verdicts = set(map(truth, options))
            return verdicts.pop() if len(verdicts) == 1 else None
    return None
