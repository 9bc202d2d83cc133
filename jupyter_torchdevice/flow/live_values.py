"""Pair the trace's values with the live objects in their places, and correct those on the wrong device."""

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
    """A slot of the trace's, as its table and key, with the live object that is in its place."""

    table: Table
    key: object
    seen: Observed
    path: Path
    is_in_a_whole: bool = False  # a tuple or a long list can only move as a whole, so `path` stays that container's


class LiveMatcher:
    """Walks the trace's variables and the kernel's side by side.

    A variable in `assigned_below` has its value from a later cell, and after a restart will have this one's.
    """

    def __init__(
        self, tracer: Tracer, observed_values: ObservedValues, misplaced: frozenset[Observed], assigned_below: set[str]
    ) -> None:
        self._tracer, self._observed_values, self._misplaced = tracer, observed_values, set(misplaced)
        self._assigned_below = assigned_below
        self._matched: set[Observed] = set()

    def match_variables(
        self, frame: Frame, variables: dict[str, Observed], is_wanted: Callable[[str], bool], is_recorded: bool
    ) -> None:
        """Match the wanted variables of a frame and of the functions around it. `is_recorded` adds them to the flow."""
        top, visited = self._tracer.flow.globals, set[tuple[Value, Observed]]()
        tables = [scope.variables for scope in frame.scopes() if frame is top or scope.variables is not top.variables]
        for name, seen in variables.items():
            if is_wanted(name) and (table := next((candidate for candidate in tables if name in candidate), None)):
                self._match(_Pair(table, name, seen, (name,)), frame if is_recorded else None, visited)

    def stop_correcting(self) -> None:
        """Correct the objects that have been matched no more, since an edit may go on to move them."""
        self._misplaced -= self._matched

    def _match(self, pair: _Pair, frame: Frame | None, visited: set[tuple[Value, Observed]]) -> None:
        """Match one slot with its live object, and then the parts of the two."""
        table, key, seen, path, _ = pair
        self._matched.add(seen)
        value = table[key].value
        if seen in self._misplaced and (devices_of(value) != devices_seen(seen) or is_vague(value)):
            actual, memory = self._observed_values.corrected(value, seen), self._tracer.memory
            is_either = path[0] in self._assigned_below and type(value) is Tensor and not is_vague(value)
            value = memory.join([value, actual]) if is_either else actual
            self._misplaced -= {seen} if is_either else set()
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
                self._match(part, frame, visited)


def _parts(value: Value, whole: _Pair) -> Iterator[_Pair]:
    """Yield the pairs for the items, attributes and captured variables that both sides have."""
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
            scopes = (scope.variables for scope in value.parent.scopes() if scope.function and name in scope.variables)
            yield from (part(table, name, inner, Attribute(name)) for table in islice(scopes, 1))
        elif type(value) is Bound and name == "keywords":
            given: Table = {name: Slot(argument.value, 0) for name, argument in value.keywords.items()}
            yield part({name: Slot(Container("dict", 0, given), 0)}, name, inner, Attribute(name))


def is_vague(value: Value) -> bool:
    """Return whether the trace is unsure what a value is, or where."""
    if type(value) is Tensor:
        return value.is_guessed or not (value.storage.is_tensor and value.device)
    return value is UNKNOWN


def says_less_than(value: Value, seen: Observed) -> bool:
    """Return whether a live object says more than the value. Some of NumPy's functions give a tensor for a tensor."""
    return is_vague(value) or (type(value) is Array and (seen.sort == "tensor" or bool(seen.dtype and not value.dtype)))


def devices_of(value: Value) -> frozenset[str | None]:
    """Return the devices of a tensor, a module, a distribution, an optimizer's state, or a batch with a `.to()`."""
    if type(value) is Container and value.has_to:
        return frozenset(tensor.device for tensor in tensors_in(value))
    if type(value) is Object and value.role in ("optimizer", "distribution"):
        names = (OPTIMIZER_STATE, "state") if value.role == "optimizer" else ("parameters",)
        slots = filter(None, map(value.attributes.get, names))
        return frozenset(tensor.device for slot in slots for tensor in tensors_in(slot.value))
    own = (option for option in options_of(value) if type(option) is Tensor or is_module(option))
    return frozenset(tensor.device for part in own for tensor in placed(part))


def devices_seen(seen: Observed) -> frozenset[str | None]:
    """Return the devices of a live object, to compare with `devices_of`."""
    if seen.sort == "module":
        return frozenset(seen.devices())
    return frozenset([seen.device] if seen.sort in ("tensor", "object") and seen.device else ())
