"""What a live kernel shows, as plain facts. It holds no frame and no tensor."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..source.site import Site
from .devicemap import DeviceMap
from .kinds import Kind

Sort = Literal["tensor", "array", "module", "list", "tuple", "dict", "device", "constant", "library", "object", "other"]
# What a library has done to a model, or could do. One that is quantized or dispatched stays where it was loaded.
Trait = Literal["quantized", "dispatched", "may-checkpoint", "checkpoints"]
UNMOVABLE: frozenset[Trait] = frozenset({"quantized", "dispatched"})


class Attribute(NamedTuple):
    """An attribute's name, as a step of a path. Any other step is a key or an index."""

    name: str


class Local(str):
    """The name of a variable of a call on the traceback. It is spelled like `1:x`, so that it equals no other."""

    @classmethod
    def of(cls, level: int, name: object) -> "Local":
        return cls(f"{level}:{name}")

    @property
    def level(self) -> int:
        return int(self.partition(":")[0])

    @property
    def name(self) -> str:
        return self.partition(":")[2]


Path = tuple[str | int | Attribute, ...]  # a variable's name, and the steps from there


def spelled(path: Path) -> str:
    """Return a path as the user would write it: `batch['ids']`, `model.layers[0]`."""
    text = path[0].name if isinstance(path[0], Local) else str(path[0])
    for step in path[1:]:
        if isinstance(step, Attribute):
            text += f"[{step.name}]" if step.name.isdigit() else f".{step.name}"
        else:
            text += f"[{step!r}]"
    return text


@dataclass(eq=False, slots=True)
class Observed:
    """The facts about one live object. Two paths to the same object lead to the same `Observed`."""

    sort: Sort
    types: tuple[str, ...] = ()  # the qualified names of its class and of the class's bases
    device: str | None = None  # a tensor's, the one that a device names, or that of a module's own weights
    dtype: str | None = None
    shape: tuple[int, ...] = ()
    requires_grad: bool = False
    is_leaf: bool = True
    size: int = 0  # the bytes of a tensor or of a module's weights, or a container's length
    value: object = None  # a constant, or the qualified name of a library's module, class or function
    is_users: bool = False  # whether the user wrote its class
    is_iterator: bool = False  # it is used up as it is read
    has_to: bool = False  # it is neither a tensor nor a module, and its own `.to()` moves what it holds
    items: dict[str | int, "Observed"] = field(default_factory=dict)  # the first few
    unnamed: list["Observed"] = field(default_factory=list)  # a dict's values whose keys no path can spell
    members: dict[str, "Observed"] = field(default_factory=dict)
    buffers: frozenset[str] = frozenset()  # the members that are no parameters, and that a module's `.to()` moves
    traits: frozenset[Trait] = frozenset()  # of a module, or of any of its layers
    trained_size: int = 0  # the bytes of a module's weights that take a gradient

    @property
    def type_name(self) -> str:
        return self.types[0].rpartition(".")[2] if self.types else ""

    @property
    def description(self) -> str:
        """The type and size, such as `Tensor [4, 3]` or `list of 20`."""
        if self.sort == "tensor":
            return f"{self.type_name} {list(self.shape)}"
        return f"{self.type_name} of {self.size:,}" if self.sort in ("list", "tuple", "dict") else self.type_name

    def parts(self) -> Iterator[tuple[str | int | Attribute, "Observed"]]:
        """Yield each item and member, with the step that leads to it."""
        yield from self.items.items()
        yield from ((Attribute(name), member) for name, member in self.members.items())

    def modules(self, depth: int = 3) -> Iterator["Observed"]:
        """Yield itself if it is a module, and else the modules that it holds, as a trainer or a list does."""
        if self.sort == "module":
            yield self
        elif depth:
            yield from (module for _, part in self.parts() for module in part.modules(depth - 1))

    def devices(self, depth: int = 12) -> set[str]:
        """Return the devices of a tensor, of a module's weights, or of a container's tensors."""
        found = {self.device} if self.device and self.sort in ("tensor", "module") else set()
        weights = (
            part for name, part in self.members.items() if name in self.buffers or "torch.nn.Parameter" in part.types
        )
        inner = [part for part in self.members.values() if part.sort == self.sort == "module"]
        inner += weights if self.sort == "module" else [*self.items.values(), *self.unnamed]
        return found.union(*(part.devices(depth - 1) for part in inner if depth))


@dataclass(frozen=True)
class LoopProgress:
    """How far a `for` loop had come when it failed, and how to get the items that it has left."""

    begun: int | None = None  # how many iterations, with the one that failed
    # by-count: go over the source again, and skip `begun` items. as-left: an iterator has kept its place.
    # afresh: a loader starts again, and what its first iteration had done with the batch is done with the new one.
    rest: Literal["by-count", "as-left", "afresh", "lost"] = "lost"
    iterators: tuple[str, ...] = ()  # the variables in its header that have kept their place
    shuffles: tuple[tuple[str, tuple[int, ...]], ...] = ()  # each shuffled loader in its header, and its order of rows


@dataclass(frozen=True)
class UserFrame:
    """A frame of the traceback that was running the user's own code."""

    site: Site  # what it was running
    variables: dict[str, Observed]  # without the globals
    arguments: dict[int | str, Observed] = field(default_factory=dict)  # as the call at `site` received them
    intact_arguments: tuple[int | str, ...] = ()  # the keys of those that are certainly the objects that were passed
    loops: dict[ast.AST, LoopProgress] = field(default_factory=dict)  # those around `site`
    is_direct: bool = False  # its result goes straight to the frame before it, with no library's work in between


@dataclass(frozen=True)
class LibraryFrame:
    """A call of a library's function on the traceback."""

    module: str
    function: str
    parameters: tuple[str, ...]
    variables: dict[str, Observed]
    names: tuple[str, ...] = ()  # the attributes and globals that its code mentions

    def is_in(self, *packages: str) -> bool:
        return f"{self.module}.".startswith(tuple(f"{package}." for package in packages))


@dataclass(frozen=True)
class Failure:
    """A device error, with the frames of its traceback."""

    kind: Kind
    message: str
    frames: tuple[UserFrame, ...] = ()  # outermost first
    beneath: tuple[LibraryFrame, ...] = ()  # under the last of those, outermost first
    seconds: float = 0.0  # how long the cell had run
    was_resumed: bool = False  # the cell had gone on from an earlier error
    optimizer_step: Literal["", "finishable", "half-made"] = ""  # if the error came out of one that had changed things
    is_between_norm_layers: bool = False  # in a library's `forward`, which may have updated some of their statistics

    @property
    def site(self) -> Site | None:
        """The innermost place of the traceback that is in the user's code."""
        return self.frames[-1].site if self.frames else None


@dataclass(frozen=True)
class Evidence:
    """All that the engine is told of a live kernel."""

    variables: dict[str, Observed] = field(default_factory=dict)
    failure: Failure | None = None
    default_device: str = "cpu"
    torch_version: str = ""
    absences: dict[str, str] = field(default_factory=dict)  # for a kind of device, why the machine cannot give it
    memory: DeviceMap | None = None  # only when that is what has run out
    kept_on_cpu: tuple[str, ...] = ()  # for each library that a live setting keeps there, how to undo that
    has_mps_fallback: bool = False  # the kernel's environment has PYTORCH_ENABLE_MPS_FALLBACK=1
