"""Move live objects between devices, keeping values, identities, ties, gradients and optimizer state."""

import copy
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import private
from ..live import devices, read, tensors
from ..live.read import Field
from ..live.walk import Sort, Walk
from .places import Place, assign, everything
from .transaction import Journal, Refusal, Step

# Undo holds no object. It knows each by the way to it from its place, which survives the object's being made anew,
# and by its holder's id, which survives a change in the shortest way.
Route = int


@dataclass(frozen=True)
class Move(Step):
    """What `x = x.to(device)` does for a tensor or a container, and `model.to(device)` for a module.

    A `deep` move also takes what `.to()` skips: plain attributes, and the devices that objects remember.
    """

    places: tuple[Place, ...]
    device: str
    deep: bool = False
    only_from: str = ""  # a kind of device, such as cuda, if what is elsewhere is to stay

    def check(self) -> None:
        for place in self.places:
            place.check()

    def apply(self, journal: Journal) -> Iterable[Step]:
        routes: dict[tuple[Route, object], Route] = {}
        origins = relocate(self.places, self.deep, routes, self._destination, journal)
        return [MoveBack(self.places, self.deep, routes, origins)]

    def _destination(self, route: Route, here: str) -> str | None:
        return self.device if here.startswith(self.only_from) else None


@dataclass(frozen=True)
class MoveBack(Step):
    """Return whatever is now in the places that a move emptied."""

    places: tuple[Place, ...]
    deep: bool
    routes: dict[tuple[Route, object], Route]
    origins: Mapping[Route, str]

    def apply(self, journal: Journal) -> Iterable[Step]:
        relocate(self.places, self.deep, dict(self.routes), lambda route, _: self.origins.get(route), journal)
        return ()


@dataclass
class _Graph:
    """The objects under some places, with every reference among them."""

    routes: dict[tuple[Route, object], Route]
    found: dict[int, tuple[Any, list[Route]]] = field(default_factory=dict)
    references: list[tuple[Any, Any, Any]] = field(default_factory=list)

    def explore(self, places: Iterable[Place], deep: bool) -> None:
        walk = Walk(sys.maxsize)
        pending: deque[tuple[Any, Route, int, Any]] = deque((place.get(), 0, 0, place.key) for place in places)
        while pending:
            obj, parent, holder, step = pending.popleft()
            route, reference = (self.routes.setdefault((way, step), len(self.routes) + 1) for way in (parent, -holder))
            known = id(obj) in self.found
            self.found.setdefault(id(obj), (obj, []))[1].extend((route, reference))
            if not known:
                for step, child in _children(obj, walk, deep):
                    self.references.append((obj, step, child))
                    pending.append(
                        (child, route, id(obj), step if type(step) in read.ATOMS or type(step) is Field else id(step))
                    )

    def of_type(self, kind: Any) -> list[Any]:
        return [obj for obj, _ in self.found.values() if read.is_a(obj, kind)]


def _children(obj: Any, walk: Walk, deep: bool) -> Iterator[tuple[Any, Any]]:
    if walk.sort(obj) in (Sort.CLOSED, Sort.TENSOR) or tensors.is_optimizer(obj):
        return
    if read.is_a(obj, torch.nn.Module) and not deep:
        for name in private.MODULE_TABLES:
            yield from ((Field(key), value) for key, value in read.table(obj, name).items() if value is not None)
        return
    # A set's members cannot be replaced by position.
    yield from ((step, child) for step, child in walk.children(obj) if step is not ...)
    if deep and read.length(obj) < 1000:
        for step, value in (*read.members(obj), *(read.entries(obj) if read.is_a(obj, dict) else ())):
            label = step.name if type(step) is Field else step
            if type(label) is str and "device" in label.lower() and devices.device_named(value):
                yield step, _Remembered(value)


@dataclass(eq=False)
class _Remembered:
    """A device that an object keeps, such as `self.device`. Equal ones are often one object, so each gets a box."""

    value: str | torch.device


def relocate(
    places: Iterable[Place],
    deep: bool,
    routes: dict[tuple[Route, object], Route],
    destination: Callable[[Route, str], str | None],
    journal: Journal,
) -> dict[Route, str]:
    """Move what `destination` has a device for, and return where each of those things was."""
    places, graph = list(places), _Graph(routes)
    graph.explore(places, deep)
    origins: dict[Route, str] = {}
    targets: dict[int, str] = {}
    for obj, ways in graph.found.values():
        here = _whereabouts(obj)
        there = here and next(filter(None, (destination(way, here) for way in ways)), None)
        if here and there and here != there:
            targets[id(obj)] = there
            origins.update(dict.fromkeys(ways, here))

    moving = [(tensor, targets[id(tensor)]) for tensor in graph.of_type(torch.Tensor) if id(tensor) in targets]
    replacements = _move_tensors(moving, journal)
    for box in graph.of_type(_Remembered):
        there = targets.get(id(box))
        replacements[id(box)] = type(box.value)(there) if there else box.value
    # The edited source builds a new list or dict, and other names keep the old one.
    rebuilt = () if deep else {id(value) for place in places if type(value := place.get()) in (list, dict)}
    _rewire(graph, places, replacements, rebuilt, journal)
    for module in graph.of_type(torch.nn.Module):
        _finish(module, targets.get(id(module)), journal)
    _bring_optimizers(moving, [obj for obj, _ in graph.found.values() if tensors.is_optimizer(obj)], journal)
    return origins


def _whereabouts(obj: object) -> str | None:
    if read.is_a(obj, torch.Tensor):
        return tensors.device_of(obj)
    if read.is_a(obj, _Remembered):
        return devices.device_named(obj.value)
    if read.is_a(obj, torch.nn.Module) and _extends_to(obj):
        weight = next((tensors.device_of(tensor) for _, tensor in tensors.weights(obj)), None)
        return weight or devices.device_named(read.attribute(obj, "device"))
    return None


def _extends_to(module: torch.nn.Module) -> bool:
    remembers = private.DEVICE_FIELD in read.fields(module)
    return remembers or tensors.moves_its_own(module) or read.is_a(module, torch.nn.RNNBase)


def _finish(module: torch.nn.Module, device: str | None, journal: Journal) -> None:
    """Let a class do what it adds to `.to()`: an RNN packs its weights, and a metric moves its state."""
    if device is None:
        return
    journal.keep_contents(read.fields(module))
    for value in read.fields(module).values():
        if type(value) in (dict, list):
            journal.keep_contents(value)
    if tensors.moves_its_own(module) or read.is_a(module, torch.nn.RNNBase):
        module.to(device)
    else:
        read.fields(module)[private.DEVICE_FIELD] = torch.device(device)


def _move_tensors(moving: list[tuple[torch.Tensor, str]], journal: Journal) -> dict[int, Any]:
    """Trainable tensors move in place, so optimizers keep them. For the others, return the copies."""
    if any(tensors.device_of(tensor) == "meta" for tensor, _ in moving):
        raise Refusal("Some of these weights are on the meta device, where they have no values to move.")
    replacements = {}
    for tensor, moved in _copies(moving):
        if tensors.is_trainable(tensor):
            _swap_data(tensor, moved, journal)
        else:
            if type(moved) is not type(tensor):
                moved = moved.as_subclass(type(tensor))
            read.fields(moved).update(read.fields(tensor))  # fastai's tensors carry their metadata there
            replacements[id(tensor)] = moved
    return replacements


def _copies(moving: list[tuple[torch.Tensor, str]]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Tensors that shared a storage share its copy."""
    groups = defaultdict(list)
    copies = []
    with private.no_torch_function():
        for tensor, device in moving:
            blocks = tensors.storages(tensor)
            plain = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
            shareable = plain and tensor.is_leaf and len(blocks) == 1 and blocks[0][0]
            groups[(blocks[0], tensor.device, tensor.dtype, device) if shareable else (id(tensor), device)].append(
                tensor
            )
        for (*_, device), group in groups.items():
            sources = [tensor.detach() if tensors.is_trainable(tensor) else tensor for tensor in group]
            if len(group) == 1:
                copies.append((group[0], sources[0].to(device)))
                continue
            whole = sources[0].as_strided([tensors.size_of(group[0]) // group[0].element_size()], [1], 0).to(device)
            copies += [(one, whole.as_strided(one.shape, one.stride(), one.storage_offset()).detach()) for one in group]
    return copies


def _swap_data(tensor: torch.Tensor, data: torch.Tensor, journal: Journal) -> None:
    def put(data: torch.Tensor, gradient: torch.Tensor | None) -> None:
        with private.no_torch_function():
            tensor.grad = None
            tensor.data = data
            tensor.grad = gradient

    with private.no_torch_function():
        old_data, old_gradient = tensor.data, tensor.grad
        gradient = None if old_gradient is None else old_gradient.to(data.device)
    journal.on_rollback(lambda: put(old_data, old_gradient))
    put(data, gradient)


def _rewire(graph: _Graph, places: list[Place], new: dict[int, Any], rebuilt: Any, journal: Journal) -> None:
    """Point every reference at the copies. A tuple cannot be changed, so it is replaced in its turn."""
    for key in rebuilt:
        new[key] = copy.copy(graph.found[key][0])
    holders = defaultdict(list)
    for holder, step, child in graph.references:
        holders[id(child)].append((holder, step))
    pending = deque(new)
    while pending:
        key = pending.popleft()
        for holder, step in holders[key]:
            if read.is_a(holder, tuple) and type(step) is int:
                parts = [part for _, part in read.entries(new.get(id(holder), holder))]
                parts[step] = new[key]
                structseq = hasattr(type(holder), "n_sequence_fields")  # such as the result of torch.max
                new[id(holder)] = type(holder)(parts) if structseq else tuple.__new__(type(holder), parts)
                pending.append(id(holder))
            else:
                assign(new.get(id(holder), holder), step, new[key], journal)
    for place in places:
        if id(value := place.get()) in new:
            place.set(new[id(value)], journal)


def _bring_optimizers(moved: list[tuple[torch.Tensor, str]], named: list[Any], journal: Journal) -> None:
    """`model.to()` leaves optimizer state behind."""
    parameters = {id(tensor) for tensor, _ in moved if tensors.is_trainable(tensor)}
    for optimizer in everything(tensors.is_optimizer) if parameters else named:
        is_named = any(optimizer is other for other in named)
        for parameter, state, key in tensors.optimizer_state(optimizer):
            if is_named or id(parameter) in parameters:
                journal.set_item(state, key, state[key].to(tensors.device_of(parameter)))
