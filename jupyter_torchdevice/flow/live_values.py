"""Pair the trace's values with the live objects that are in their places, and correct those that are doubted."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from ..model.evidence import Attribute, Observed, Path
from .graph import LiveValue
from .observed_values import ObservedValues
from .tracer import Tracer
from .values import (
    ANY,
    OPTIMIZER_STATE,
    UNKNOWN,
    Array,
    Bound,
    Class,
    Container,
    Frame,
    Function,
    Object,
    Slot,
    Table,
    Tensor,
    Value,
    contents,
    is_module,
    options_of,
    placed,
    tensors_in,
)

_DEEPEST = 8


class _Pair(NamedTuple):
    table: Table
    key: object
    seen: Observed
    path: Path
    is_in_a_whole: bool = False  # a tuple or a long list can only move as a whole, so `path` stays that container's


class LiveMatcher:
    def __init__(
        self, tracer: Tracer, observed_values: ObservedValues, doubted: frozenset[Observed], made_below: set[str]
    ) -> None:
        """A variable in `made_below` has its value from a later cell, and after a restart will have this one's."""
        self._tracer, self._observed_values, self._doubted = tracer, observed_values, set(doubted)
        self._made_below = made_below
        self._looked_at: set[Observed] = set()

    def look(
        self, frame: Frame, variables: dict[str, Observed], is_wanted: Callable[[str], bool], is_recorded: bool
    ) -> None:
        """At the variables that `frame` has of its own, or from a function around it."""
        top, visited = self._tracer.flow.globals, set[tuple[Value, Observed]]()
        tables = [one.variables for one in frame.scopes() if frame is top or one.variables is not top.variables]
        for name, seen in variables.items():
            if is_wanted(name) and (table := next((one for one in tables if name in one), None)):
                self._sight(_Pair(table, name, seen, (name,)), frame if is_recorded else None, visited)

    def trust_from_now_on(self) -> None:
        """What has been corrected once is right, and an edit may go on to move it."""
        self._doubted -= self._looked_at

    def _sight(self, pair: _Pair, frame: Frame | None, visited: set[tuple[Value, Observed]]) -> None:
        table, key, seen, path, _ = pair
        self._looked_at.add(seen)
        value = table[key].value
        if seen in self._doubted and (devices_of(value) != devices_seen(seen) or is_vague(value)):
            really, memory = self._observed_values.corrected(value, seen), self._tracer.memory
            is_either = path[0] in self._made_below and type(value) is Tensor and not is_vague(value)
            value = memory.join([value, really]) if is_either else really
            self._doubted -= {seen} if is_either else set()
            memory.store(table, key, value, table[key].site)
        if frame and (seen.sort not in ("constant", "library", "other") or value is UNKNOWN):
            self._tracer.flow.live_values.append(LiveValue(path, frame, table[key], seen, devices_of(value)))
        if (value, seen) in visited or len(path) > _DEEPEST:
            return
        visited.add((value, seen))
        for option in options_of(value):
            self._observed_values.refine(option, seen, is_sure=option is value)
            if frame and option is value:
                self._observed_values.complete(option, seen)
            for part in list(_parts(option, pair)):
                self._sight(part, frame, visited)


def _parts(value: Value, whole: _Pair) -> Iterator[_Pair]:
    seen, items = whole.seen, contents(value).items

    def part(table: Table, key: object, inner: Observed, step: str | int | Attribute, stops: bool = False) -> _Pair:
        stops |= whole.is_in_a_whole or seen.sort == "tuple"
        return _Pair(table, key, inner, whole.path if stops else (*whole.path, step), stops)

    for key, inner in seen.items.items():
        if key in items or ANY in items:
            yield part(items, key if key in items else ANY, inner, key, key not in items or seen.size > len(seen.items))
    for inner in seen.unnamed if ANY in items else ():
        yield part(items, ANY, inner, 0, stops=True)
    for name, inner in seen.members.items():
        key = int(name) if name.isdigit() else name
        if (type(value) is Object or type(value) is Class) and name in value.attributes:
            yield part(value.attributes, name, inner, Attribute(name))
        elif seen.sort == "module" and (key in items or ANY in items):
            yield part(items, key if key in items else ANY, inner, Attribute(name))
        elif type(value) is Function:
            scopes = (one.variables for one in value.parent.scopes() if one.function and name in one.variables)
            yield from (part(table, name, inner, Attribute(name)) for table in islice(scopes, 1))
        elif type(value) is Bound and name == "keywords":
            given: Table = {name: Slot(one.value, 0) for name, one in value.keywords.items()}
            yield part({name: Slot(Container("dict", 0, given), 0)}, name, inner, Attribute(name))


def is_vague(value: Value) -> bool:
    if type(value) is Tensor:
        return value.is_guessed or not (value.storage.is_tensor and value.device)
    return value is UNKNOWN


def is_less_than(value: Value, seen: Observed) -> bool:
    """Whether the live object says more. Some of NumPy's functions give a tensor for a tensor."""
    return is_vague(value) or (type(value) is Array and (seen.sort == "tensor" or bool(seen.dtype and not value.dtype)))


def devices_of(value: Value) -> frozenset[str | None]:
    """Of a tensor, a module, a distribution, an optimizer's state, or a batch that has a `.to()`."""
    if type(value) is Container and value.has_to:
        return frozenset(tensor.device for tensor in tensors_in(value))
    if type(value) is Object and value.role in ("optimizer", "distribution"):
        names = (OPTIMIZER_STATE, "state") if value.role == "optimizer" else ("parameters",)
        slots = filter(None, map(value.attributes.get, names))
        return frozenset(one.device for slot in slots for one in tensors_in(slot.value))
    own = (one for one in options_of(value) if type(one) is Tensor or is_module(one))
    return frozenset(tensor.device for one in own for tensor in placed(one))


def devices_seen(seen: Observed) -> frozenset[str | None]:
    """The same, of a live object."""
    if seen.sort == "module":
        return frozenset(seen.devices())
    return frozenset([seen.device] if seen.sort in ("tensor", "object") and seen.device else ())
