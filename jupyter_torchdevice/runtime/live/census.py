"""Draw up the device map: which name holds how many bytes, and where."""

import traceback
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ...model.devicemap import DeviceMap, Row
from .. import private
from . import devices, read, tensors
from .walk import Sort, Walk

# A container or an object with at most this many members gets a row for each, down to this depth.
_FEW, _DEPTH = 12, 3
# Storage that is shared is charged to the first of these that reaches it.
_ROLES = ("model", "learner", "tensor", "optimizer", "loader", "other")
# Every error pays for a look at its frames, so that is a short one.
_FRAMES, _FRAMES_BUDGET = 40, 2_000


def role_of(obj: object) -> str:
    if read.is_a(obj, torch.Tensor):
        return "tensor"
    if read.is_a(obj, torch.nn.Module):
        return "model"
    if tensors.is_learner(obj):
        return "learner"
    if tensors.is_optimizer(obj):
        return "optimizer"
    return "loader" if tensors.is_loader(obj) or tensors.is_loader_group(obj) else "other"


def census(
    variables: Mapping[str, object], history: Mapping[str, object], budget: int, first: frozenset[str]
) -> DeviceMap:
    """Map `variables`, beginning with those in `first`, and then what only `history` still holds."""
    with private.no_torch_function():
        count = _Count(Walk(budget))
        rows = count.rows(variables)
        if not count.walk.complete and first:  # there is not time for all, so start again with what matters most
            count = _Count(Walk(budget))
            rows = count.rows({name: value for name, value in variables.items() if name in first})
            rows += count.rows({name: value for name, value in variables.items() if name not in first})
        rows += [row for row in count.rows(history, depth=0) if any(row.bytes.values())]
    totals: Counter[str] = Counter()
    for row in rows:
        totals.update(row.bytes)
    memory = {name: found for name in {*totals, *devices.in_use()} if (found := devices.memory(name))}
    rows.sort(key=lambda row: -sum(row.bytes.values()))
    return DeviceMap(tuple(rows), dict(totals), memory, count.walk.complete)


def held_by_frames(error: BaseException, variables: Mapping[str, object]) -> dict[str, int]:
    """The bytes, on each device, that only this error's frames keep alive. IPython holds them until the next error."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_locals is not frame.f_globals]
    named = set(map(id, variables.values()))
    values = [value for frame in frames[-_FRAMES:] for value in frame.f_locals.values() if id(value) not in named]
    plain = [value for value in values if type(value) in (list, tuple, dict) or read.is_a(value, torch.Tensor)]
    held: Counter[str] = Counter()
    for tensor in Walk(_FRAMES_BUDGET).tensors(plain):
        if id(tensor) not in named and not tensors.is_trainable(tensor):
            held[tensors.device_of(tensor)] += tensors.size_of(tensor)
    return dict(held)


class _Count:
    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self._owners: dict[tuple[torch.device, int], str] = {}
        self._rows: dict[int, Row] = {}

    def rows(self, variables: Mapping[str, object], depth: int = _DEPTH) -> list[Row]:
        named = [(name, obj, role_of(obj)) for name, obj in self._named(variables, depth)]
        # Among the rest the small go first, so that one huge container cannot use up the budget for all.
        named.sort(key=lambda entry: (_ROLES.index(entry[2]), read.length(entry[1]) > 1000))
        return [row for entry in named if (row := self._row(*entry)).bytes]

    def _named(self, variables: Mapping[str, object], deepest: int) -> Iterator[tuple[str, object]]:
        """The things that get a row: variables, opened up while they are small and of no known role."""
        pending = deque((name, obj, 0) for name, obj in variables.items() if self.walk.sort(obj) is not Sort.CLOSED)
        seen = {id(obj) for _, obj, _ in pending}
        while pending:
            name, obj, depth = pending.popleft()
            if depth == deepest or role_of(obj) != "other" or read.length(obj) > _FEW:
                yield name, obj
                continue
            for step, child in self.walk.children(obj):
                if id(child) not in seen:
                    seen.add(id(child))
                    pending.append((read.spell(name, [step]), child, depth + 1))

    def _row(self, name: str, obj: Any, role: str) -> Row:
        if first := self._rows.get(id(obj)):
            return Row(name, first.description, role, dict.fromkeys(first.bytes, 0), shares=first.name)
        sizes: defaultdict[torch.device, int] = defaultdict(int)
        shares = None
        for device, address, size in tensors.blocks(self._tensors(obj)):
            if (owner := self._owners.get(key := (device, address))) is None:
                self._owners[key] = name
                sizes[device] += size if address else 0  # a meta tensor has a size, and no memory
            elif owner != name:
                shares = shares or (owner if address else None)
                sizes[device] += 0
        held = {str(device): size for device, size in sizes.items()}
        if role == "loader" and (target := devices.device_named(read.attribute(obj, "device"))):
            held.setdefault(target, 0)
        model = read.attribute(obj, "model") if role == "learner" else obj
        homes = _homes(f"{name}.model" if role == "learner" else name, model) if role in ("model", "learner") else {}
        row = self._rows[id(obj)] = Row(name, tensors.describe(obj), role, held, shares, homes)
        return row

    def _tensors(self, obj: object) -> list[torch.Tensor]:
        found = self.walk.tensors(obj)
        gradients = [one for one in map(_gradient, filter(_is_leaf, found)) if one is not None]
        real = [inner for one in found for inner in ((one,) if type(one) is torch.Tensor else _unwrapped(one))]
        return real + gradients


_device, _is_leaf, _gradient = (getattr(private.tensor_base(), name).__get__ for name in ("device", "is_leaf", "grad"))


def _unwrapped(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The real tensors inside a wrapper subclass, such as a quantized weight; or else the tensor itself."""
    if read.class_attribute(type(tensor), private.WRAPPER_MARK) is read.UNKNOWN:
        return [tensor]
    return [value for value in read.fields(tensor).values() if read.is_a(value, torch.Tensor)] or [tensor]


def _homes(name: str, model: object) -> dict[str, tuple[str, ...]]:
    """For each device, the largest parts of a model that are wholly on it. The device with most of it comes first."""
    if not read.is_a(model, torch.nn.Module):
        return {}
    placed = [(path, str(_device(tensor))) for path, tensor in tensors.weights(model)]
    order = [device for device, _ in Counter(device for _, device in placed).most_common()]
    if len(order) == 1:
        return {order[0]: (name,)}
    return {device: tuple(read.spell(name, part) for part in parts_on(device, placed)) for device in order}


def parts_on(device: str, placed: list[tuple[tensors.Path, str]]) -> list[tensors.Path]:
    """The shortest paths under which everything is on `device`."""
    mixed = {path[:depth] for path, other in placed if other != device for depth in range(len(path))}
    shortest = (
        next(path[:depth] for depth in range(len(path) + 1) if path[:depth] not in mixed)
        for path, other in placed
        if other == device
    )
    return list(dict.fromkeys(shortest))
