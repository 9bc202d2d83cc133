"""Build the device map: which name holds how many bytes, and where."""

import gc
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import filterfalse
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakSet

import torch

from ...model.devicemap import EARLIER, TRACEBACK, DeviceMap, DeviceMemory, Row
from ...model.evidence import Attribute, spelled
from .. import private
from ..adapters import classes_with_role
from . import devices, read, tensors
from .autograd import SavedTensors
from .tracebacks import chain, frames_in, locals_of, message_of
from .walk import Category, Walk

# A container or an object with at most this many members gets a row for each, down to this depth.
_FEW, _DEPTH = 12, 3
# Storage that is shared is charged to the first of these that reaches it.
_ROLES = ("model", "learner", "tensor", "optimizer", "loader", "other")
# Every error pays for a glance at its frames, and only one that holds this much pays for a map.
_FRAMES, _GLANCE_BUDGET, _WORTH_A_MAP, _ERROR_BUDGET = 40, 2_000, 2**20, 50_000
_RAN_OUT = re.compile(r"(CUDA|HIP|XPU) out of memory.*?GPU +(\d+)|MPS backend out of memory")


def build_map(
    variables: Mapping[str, object],
    history: Mapping[str, object],
    budget: int,
    first: frozenset[str],
    error: BaseException | None = None,
) -> DeviceMap:
    """Map `variables`, beginning with those in `first`, and then what only `history` and `error` still hold."""
    with private.no_torch_function():
        maker = _RowMaker(Walk(budget))
        rows = maker.rows(variables)
        if not maker.walk.complete and first:  # there is not time for all, so start again with what matters most
            maker = _RowMaker(Walk(budget))
            rows = maker.rows({name: value for name, value in variables.items() if name in first})
            rows += maker.rows({name: value for name, value in variables.items() if name not in first})
        rows = maker.with_graphs(rows)
        kept = maker.rows(history, depth=0)
        kept.append(
            replace(maker.row(TRACEBACK, _values_in_frames(error), "traceback"), description="frames", shares=None)
        )
        kept = [*maker.with_graphs(kept), Row(EARLIER, "frames", "traceback", _held_by_earlier_errors(error))]
        rows += [replace(row, is_history=True) for row in kept if any(row.bytes.values())]
    totals: Counter[str] = Counter()
    for row in rows:
        totals.update(row.bytes)
    rows.sort(key=lambda row: -sum(row.bytes.values()))
    holding = {device for device, size in totals.items() if size} | _enclosed(variables)
    return DeviceMap(tuple(rows), dict(totals), _memory({*totals}, holding, error), maker.walk.complete)


def _memory(listed: set[str], holding: set[str], error: BaseException | None) -> dict[str, DeviceMemory]:
    """Return the memory of each device that is listed or in use. Those `holding` a tensor are safe to ask about."""
    message = "\n".join(map(message_of, chain(error)))
    if refusal := _RAN_OUT.search(message):
        devices.note_in_use(f"{'xpu' if refusal[1] == 'XPU' else 'cuda'}:{refusal[2]}" if refusal[1] else "mps:0")
    for device in holding:
        devices.note_in_use(device)
    return {name: found for name in {*listed, *devices.in_use()} if (found := devices.memory(name, message))}


def _enclosed(variables: Mapping[str, object]) -> set[str]:
    """Return the devices of the tensors in closures, which get no row but show that a device is in use."""
    cells = (cell for value in variables.values() if type(value) is FunctionType for cell in value.__closure__ or ())
    return {tensors.device_of(value) for value in gc.get_referents(*cells) if read.is_a(value, torch.Tensor)}


def _values_in_frames(error: BaseException | None) -> list[object]:
    """Return the values of the local variables in an error's frames; of a deep recursion, in those at its ends."""
    frames = frames_in(error)
    ends = frames[:_FRAMES] + frames[_FRAMES:][-_FRAMES:]
    values = (value for frame in ends for value in locals_of(frame).values())
    return [value for value in values if not (type(value) is dict and "__builtins__" in value)]  # not the namespace


def held_by_frames(error: BaseException, variables: Mapping[str, object]) -> dict[str, int]:
    """Return the bytes, on each device, that only this error's frames keep alive. Later maps list them too."""
    if not _may_hold_much(error, variables):
        return {}
    found = build_map(variables, {}, _ERROR_BUDGET, frozenset(), error)
    held = next((row.bytes for row in found.rows if row.name == TRACEBACK), {})
    vars(error)[_HeldBytes.__name__] = note = _HeldBytes(held)
    _notes.add(note)
    return held


def _may_hold_much(error: BaseException, variables: Mapping[str, object]) -> bool:
    """Tell at a glance whether an error's frames hold a graph or large tensors, apart from what variables hold."""
    values = [value.__self__ if type(value) is MethodType else value for value in _values_in_frames(error)]
    named = set(map(id, variables.values()))
    modules = [value for value in values if read.is_a(value, torch.nn.Module)]
    if modules and id(modules[0]) not in named and id(modules[0]) in map(id, _layers_of(variables)):
        named.add(id(modules[0]))  # as in `model.fc(x)` or `models["a"](x)`
    for model in [module for module in modules if id(module) in named][:1]:
        named.update(id(part) for _, part in (*tensors.submodules(model), *tensors.weights(model)))
    glimpsed = Walk(_GLANCE_BUDGET).tensors([value for value in values if id(value) not in named])
    has_graph = any(not tensors.fact(tensor, "is_leaf") for tensor in glimpsed)
    return has_graph or sum(map(tensors.size_of, glimpsed)) >= _WORTH_A_MAP


def _layers_of(variables: Mapping[str, object]) -> Iterator[torch.nn.Module]:
    """Yield the models that have a row on the map, and all their submodules."""
    for _, obj in _listed(variables, _DEPTH, Walk(_GLANCE_BUDGET)):
        if (model := _model_in(obj)) is not None:
            yield from (layer for _, layer in tensors.submodules(model))


@dataclass(eq=False)
class _HeldBytes:
    """The bytes that an error's frames hold. It lives as long as the error, which takes no weak reference itself."""

    held: dict[str, int]


_notes: WeakSet[_HeldBytes] = WeakSet()


def _held_by_earlier_errors(last: BaseException | None) -> dict[str, int]:
    """Return the bytes held by errors that IPython has let go of, which stay in cycles until the collector runs."""
    own = [vars(link).get(_HeldBytes.__name__) for link in chain(last)]
    return dict(sum((Counter(note.held) for note in _notes if note not in own), Counter[str]()))


class _RowMaker:
    """Makes the rows of one map, and charges each block of memory to the first row that reaches it."""

    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self._owners: dict[tuple[torch.device, int], str] = {}
        self._shared: set[str] = set()  # the rows that are charged for memory which a later one holds too
        self._rows: dict[int, Row] = {}
        self._graphs = SavedTensors(walk)
        self._results: dict[str, list[torch.Tensor]] = {}  # by row, the tensors that have a graph

    def rows(self, variables: Mapping[str, object], depth: int = _DEPTH) -> list[Row]:
        """Return a row for each of the variables, or of their parts, that holds a tensor."""
        named = [(name, obj, _role_of(obj)) for name, obj in _listed(variables, depth, self.walk)]
        # Among the rest the small go first, so that one huge container cannot use up the budget for all.
        named.sort(key=lambda entry: (_ROLES.index(entry[2]), read.length(entry[1]) > 1000))
        rows = [row for entry in named if (row := self.row(*entry)).bytes]
        # An optimizer's model may be in a later row, such as a long list's, or beyond the budget.
        in_doubt = self._shared if self.walk.complete else {row.name for row in rows}
        return [replace(row, weights={}) if row.weights and row.name in in_doubt else row for row in rows]

    def with_graphs(self, rows: list[Row]) -> list[Row]:
        """Charge each row for what its graphs have saved. This comes last, since graphs save the weights too."""
        return [self._with_graph(row) if row.name in self._results else row for row in rows]

    def _with_graph(self, row: Row) -> Row:
        charged, _ = self._charge(row.name, self._graphs.saved_by(self._results.pop(row.name)))
        graph = _nonzero(charged)
        grown = {device: row.bytes.get(device, 0) + size for device, size in graph.items()}
        return replace(row, bytes=row.bytes | grown, graph=graph)

    def row(self, name: str, obj: Any, role: str) -> Row:
        if first := self._rows.get(id(obj)):
            return Row(name, first.description, role, dict.fromkeys(first.bytes, 0), shares=first.name)
        # Models are charged before optimizers, so any weight that is still unpaid for has no model on the map.
        weights, _ = self._charge(name, tensors.trained_by(obj) if role == "optimizer" else [])
        held, shares = self._charge(name, self._tensors(name, obj))
        held |= {device: held.get(device, 0) + size for device, size in weights.items()}
        if role == "loader" and (target := devices.device_named(read.attribute(obj, "device"))):
            held.setdefault(target, 0)
        model = _model_in(obj)
        homes = {} if model is None else _homes(name if model is obj else f"{name}.model", model)
        row = self._rows[id(obj)] = Row(name, _describe(obj), role, held, shares, homes, weights=_nonzero(weights))
        return row

    def _charge(self, name: str, found: list[torch.Tensor]) -> tuple[dict[str, int], str | None]:
        """Charge a row for the bytes that no other has paid for. Return those, and the first row that has the rest."""
        sizes: defaultdict[torch.device, int] = defaultdict(int)
        shares = None
        for device, address, size in tensors.blocks(found):
            if (owner := self._owners.get(key := (device, address))) is None:
                self._owners[key] = name
                sizes[device] += size if address else 0  # a meta tensor has a size, and no memory
            elif owner != name:
                self._shared.add(owner)
                shares = shares or (owner if address else None)
                sizes[device] += 0
        return {str(device): size for device, size in sizes.items()}, shares

    def _tensors(self, name: str, obj: object) -> list[torch.Tensor]:
        """Return the tensors that an object holds, with their gradients, and note those that have a graph."""
        found = self.walk.tensors(obj)
        if results := list(filterfalse(tensors.raw_is_leaf, found)):
            self._results[name] = results
        leaves = filter(tensors.raw_is_leaf, found) if results else found
        gradients = [gradient for gradient in map(tensors.raw_gradient, leaves) if gradient is not None]
        if not {torch.Tensor, torch.nn.Parameter}.issuperset(map(type, found)):
            found = [inner for tensor in found for inner in _unwrapped(tensor)]
        return found + gradients


def _nonzero(sizes: dict[str, int]) -> dict[str, int]:
    return {device: size for device, size in sizes.items() if size}


def _listed(variables: Mapping[str, object], deepest: int, walk: Walk) -> Iterator[tuple[str, object]]:
    """Yield the things that get a row, by name: variables, opened up while they are small and of no known role."""
    pending = deque((name, obj, 0) for name, obj in variables.items() if walk.category(obj) is not Category.CLOSED)
    seen = {id(obj) for _, obj, _ in pending}
    while pending:
        name, obj, depth = pending.popleft()
        if depth == deepest or _role_of(obj) != "other" or read.length(obj) > _FEW:
            yield name, obj
            continue
        for step, child in walk.children(obj):
            if id(child) not in seen:
                seen.add(id(child))
                pending.append((_name_of_part(name, step), child, depth + 1))


def _name_of_part(whole: str, step: object) -> str:
    """Spell one step from a name. A long key is cut short, and the `repr` of an object is never called."""
    if type(step) is Attribute:
        return spelled((whole, step))
    return f"{whole}[{step!r:.40}]" if type(step) in read.ATOMS else f"{whole}[…]"


def _role_of(obj: object) -> str:
    if read.is_a(obj, torch.Tensor):
        return "tensor"
    if read.is_a(obj, torch.nn.Module):
        return "model"
    if read.is_from(obj, *classes_with_role("learner")):
        return "learner"
    if tensors.is_optimizer(obj):
        return "optimizer"
    return "loader" if tensors.is_loader(obj) else "other"


def _model_in(obj: object) -> torch.nn.Module | None:
    """Return a module itself, or the model of a learner."""
    model = read.attribute(obj, "model") if _role_of(obj) == "learner" else obj
    return model if read.is_a(model, torch.nn.Module) else None


def _describe(obj: object) -> str:
    """Return a description such as `Tensor [4, 3]` or `list of 20`."""
    if read.is_a(obj, torch.Tensor):
        return read.type_name(obj) + ("" if tensors.fact(obj, "is_nested") else f" {list(tensors.fact(obj, 'shape'))}")
    if read.backing(obj) is not None and not read.is_a(obj, torch.nn.Module):
        return f"{read.type_name(obj)} of {read.length(obj):,}"
    return read.type_name(obj)


def _unwrapped(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Return the real tensors inside a wrapper subclass, such as a quantized weight; or else the tensor itself."""
    if read.class_attribute(type(tensor), private.WRAPPER_MARK) is read.UNKNOWN:
        return [tensor]
    return [value for value in read.fields(tensor).values() if read.is_a(value, torch.Tensor)] or [tensor]


def _homes(name: str, model: torch.nn.Module) -> dict[str, tuple[str, ...]]:
    """Return the largest parts of a model that are wholly on each device, starting with the device that has most."""
    placed = [(path, str(tensors.raw_device(tensor))) for path, tensor in tensors.weights(model)]
    order = [device for device, _ in Counter(device for _, device in placed).most_common()]
    if len(order) == 1:
        return {order[0]: (name,)}
    return {device: tuple(spelled((name, *part)) for part in _parts_on(device, placed)) for device in order}


def _parts_on(device: str, placed: list[tuple[tensors.Steps, str]]) -> list[tensors.Steps]:
    """Return the shortest paths under which everything is on `device`."""
    mixed = {path[:depth] for path, other in placed if other != device for depth in range(len(path))}
    shortest = (
        next(path[:depth] for depth in range(len(path) + 1) if path[:depth] not in mixed)
        for path, other in placed
        if other == device
    )
    return list(dict.fromkeys(shortest))
