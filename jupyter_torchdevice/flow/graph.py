"""The result of a trace: where tensors meet, where a transfer could be written, and what else the program does."""

import ast
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from ..libraries.backends import DEVICE_KEYWORDS, DEVICE_POSITIONS
from ..libraries.effects import SEEDS
from ..libraries.facts import NO_FACTS, Facts
from ..model.evidence import Observed, Path
from ..model.machine import is_accelerator
from ..source.document import Document
from ..source.site import Site
from .values import Argument, Array, Crossing, Frame, Node, Object, Slot, Tensor, Value, is_module

Need = Literal[
    "together",  # an operand is where the result is
    "lenient",  # or else on the CPU, as an index or a scalar may be
    "host",  # on the CPU
    "kept",  # where it is now, as what a data set or a file holds
    "free",  # anywhere
]


def forbid_copies(value: Tensor | Array) -> None:
    """Mark the crossings that a value has passed as unsafe: it has to stay the tensor that its other names have."""
    for crossing in value.crossing.trail() if value.crossing else ():
        if crossing.is_unsafe or not crossing.is_shared:
            break
        crossing.is_unsafe = True


def expect_a_write(value: Tensor | Array) -> None:
    """Mark as unsafe each crossing whose copy would be in use when this value's storage is written to."""
    forbid_copies(value)
    for other in value.storage.crossings:
        other.is_unsafe |= any(frame and frame.is_running for frame in (other.kept_by, other.viewed_by))
    value.storage.crossings.clear()


class Operand(NamedTuple):
    """A tensor that an operation takes, and where the operation needs it."""

    tensor: Tensor
    argument: Argument  # the tensor, or the container or module that it is in
    need: Need = "together"
    is_written: bool = False


@dataclass(eq=False, slots=True)
class Operation:
    """A place where tensors are used."""

    site: Site
    frame: Frame
    time: int
    name: str  # the qualified name of what is called, or else an operator's
    operands: list[Operand]
    result: Tensor | None = None
    is_certain: bool = True  # its operands are known, and no `try` would catch its error
    has_run: bool = False  # without an error, in the live kernel
    is_failed: bool = False  # it is on the failure's traceback
    is_dormant: bool = False  # it is in a function that nothing calls
    has_unknown: bool = False  # one of its arguments cannot be seen
    is_repeated: bool = False  # it is in a function, whose other calls count too
    is_unread: bool = False  # it is a call that no table has, so its tensors are only taken to meet
    is_guess: bool = False  # it is unread, or an operand's type or device is not known
    is_ignored: bool = False  # it had a conflict before any edit, and that needs no fix

    @property
    def conflict(self) -> Literal["mismatch", "host", ""]:
        """How the operation will fail: on mixed devices, on a tensor that has to be on the CPU, or not at all."""
        devices = set()
        for operand in self.operands:
            device = operand.tensor.device
            if operand.need == "host" and is_accelerator(device):
                return "host"
            if device and (operand.need == "together" or (operand.need == "lenient" and device != "cpu")):
                devices.add(device)
        return "mismatch" if len(devices) > 1 and "meta" not in devices else ""


class ExistingTransfer(NamedTuple):
    """A transfer that the program makes, or a tensor that it makes on a device or gives another type."""

    site: Site
    frame: Frame
    time: int
    source: Argument | None
    device: str | None
    dtype: str | None  # what arrives there
    loops: int
    has_run: bool
    is_failed: bool

    @property
    def sends_a_tensor(self) -> bool:
        """Whether it brings a tensor, and not a model, to an accelerator."""
        source = self.source.value if self.source else None
        return is_accelerator(self.device) and not is_module(source) and getattr(source, "device", None) != self.device


@dataclass(eq=False, slots=True)
class Call:
    """A call of a library's function, class or method. A method's owner is its first argument."""

    name: str  # such as `torch.zeros` or `<tensor>.view`
    site: Site
    frame: Frame
    time: int
    arguments: list[Argument]
    keywords: dict[str, Argument]
    behaviour: str = "unknown"  # from the tables. A stub's call is a `model`, a `trainer` or else a `stub`.
    is_open: bool = False  # it has a `*` or `**` whose items are not known
    may_name_more: bool = False  # it has such a `**`
    result: Value | None = None
    has_run: bool = False
    is_failed: bool = False
    is_dormant: bool = False
    is_from_stub: bool = False  # a stub has made it, inside the user's call that has the same site
    facts: Facts = NO_FACTS

    @property
    def last_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def seeds(self) -> tuple[str, ...]:
        """The packages whose random numbers it makes repeatable."""
        return ("torch", "numpy", "random") if self.facts.seeds else SEEDS.get(self.name, ())

    @property
    def is_method(self) -> bool:
        return self.name.startswith("<")

    @property
    def all(self) -> list[Argument]:
        return [*self.arguments, *self.keywords.values()]

    def argument(self, position: int | None, *names: str) -> Argument | None:
        """Return the argument at a position, or else the one that is passed under one of these names."""
        if position is not None and position < len(self.arguments):
            return self.arguments[position]
        return next((self.keywords[name] for name in names if name in self.keywords), None)

    def value(self, position: int | None, *names: str) -> Value | None:
        """Return the value of an argument, found as by `argument`."""
        found = self.argument(position, *names)
        return found.value if found else None

    @property
    def device_arguments(self) -> list[Argument]:
        """The arguments that may name a device."""
        if self.facts.knows_only_cuda:  # its "cuda" means the CPU on any other machine, and it takes no third device
            return []
        position = 1 if self.is_method and self.last_name == "to" else DEVICE_POSITIONS.get(self.name)
        given = [self.argument(position), *map(self.keywords.get, DEVICE_KEYWORDS)]
        return [argument for argument in given if argument]


class Effect(NamedTuple):
    """Something that would happen twice if its statement ran again."""

    # change: of an object, a storage or an iterator. outside: a file, say. unknown: a call that cannot be read.
    # loading: a loader starts, and draws a seed even if it does not shuffle.
    sort: Literal["change", "step", "backward", "random", "loading", "outside", "unknown"]
    site: Site
    frame: Frame
    time: int
    created_at: int = 0  # when the thing that changes was made
    until: float = math.inf  # for an overwrite, when the old value was last read: a later start does not notice it


class LiveValue(NamedTuple):
    """A live object, beside what the trace has in its place."""

    path: Path
    frame: Frame  # whose variable the path starts at
    slot: Slot
    observed: Observed
    devices: frozenset[str | None]  # of the value, at that time


class Interval(NamedTuple):
    """A statement, with the times at which the trace entered and left it."""

    site: Site
    start: int
    end: int


@dataclass(eq=False)
class Flow:
    """All that one trace has recorded. Its lists are in the order of time."""

    globals: Frame
    fixed: dict[Node, str | None] = field(default_factory=dict)  # the device of each node where a tensor starts
    ties: list[tuple[Node, Node]] = field(default_factory=list)  # each pair is on one device
    crossings: list[Crossing] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    transfers: list[ExistingTransfer] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    array_stores: list[Call] = field(default_factory=list)  # each `tensor[...] = array`, which PyTorch refuses
    effects: list[Effect] = field(default_factory=list)
    globals_read: dict[ast.AST, set[str]] = field(default_factory=dict)  # by top-level statement, with its calls
    intervals: list[Interval] = field(default_factory=list)  # of the top-level statements
    visits: list[tuple[int, Interval]] = field(
        default_factory=list
    )  # of the statements in the traceback's frames, by level
    live_values: list[LiveValue] = field(default_factory=list)
    optimizers: list[Object] = field(default_factory=list)
    hooks: list[Object] = field(default_factory=list)
    losses: list[Node] = field(default_factory=list)  # what `backward` is called on
    plain: set[object] = field(default_factory=set)  # the expressions that at times give a number or an array
    undecided: set[object] = field(default_factory=set)  # each test and `try` whose outcome was not known
    documents: list[Document] = field(default_factory=list)  # the cells and files that were read
    unseen: dict[str, Site] = field(default_factory=dict)  # the unread functions that were given a tensor
    failing_frames: list[Frame] = field(default_factory=list)  # those of the traceback, outermost first
    failing_operands: dict[object, Argument] = field(
        default_factory=dict
    )  # the operands on the traceback, by syntax node
    failed: Interval | None = None  # the top-level statement that failed
    arrival: int | None = None  # when the trace first came to the failure
    cut_short: Site | None = None  # the first place where the trace met one of its limits

    @property
    def is_first_try(self) -> bool:
        """Whether the program has moved models at most, and no tensor."""
        return not any(transfer.sends_a_tensor for transfer in self.transfers)

    def conflicts(self) -> Iterator[Operation]:
        """Yield the operations that will fail."""
        return (operation for operation in self.operations if not operation.is_ignored and operation.conflict)

    @cached_property
    def _sources(self) -> dict[Node, list[Node]]:
        sources = defaultdict(list)
        for crossing in self.crossings:
            sources[crossing.target].append(crossing.source.node)
        for operation in self.operations:
            sources[operation.result.node if operation.result else 0] += [
                operand.tensor.node for operand in operation.operands
            ]
        for first, second in self.ties:
            sources[second].append(first)
        return sources

    def upstream(self, nodes: Iterable[Node]) -> list[Node]:
        """Return these nodes and all that they are computed from, nearest first. A transfer ends the trail."""
        found = list(dict.fromkeys(nodes))
        seen = set(found)
        for node in found:
            found += (new := [source for source in dict.fromkeys(self._sources.get(node, ())) if source not in seen])
            seen.update(new)
        return found

    def calls_of(self, *names: str) -> list[Call]:
        """Return the calls with one of these qualified names."""
        return [call for call in self.calls if call.name in names]

    def calls_that(self, *behaviours: str) -> list[Call]:
        """Return the calls with one of these behaviours."""
        return [call for call in self.calls if call.behaviour in behaviours]

    @property
    def seen_globals(self) -> list[LiveValue]:
        """The live objects that a fix can reach, since a global variable leads to them."""
        return [live_value for live_value in self.live_values if live_value.frame is self.globals]
