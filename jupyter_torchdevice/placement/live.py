"""Work out the actions that bring live objects to the state that the edited source would have made."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from ..flow.graph import Flow, LiveValue
from ..flow.live_values import devices_seen
from ..flow.values import (
    UNKNOWN,
    Bound,
    Container,
    Device,
    Function,
    Node,
    Object,
    Tensor,
    Value,
    contents,
    device_of,
    is_module,
    is_plain,
    options_of,
    tensors_in,
)
from ..libraries.pytorch import NARROWER
from ..model.actions import Action, DropGraphs, MoveTo, Narrow, SetValue
from ..model.evidence import Local, Observed, Path
from ..model.machine import lacks_float64

_Places = dict[tuple[Path, Observed], list[LiveValue]]


def actions(before: Flow, after: Flow) -> list[Action]:
    """Return the actions for the global variables. An object moves if the edit changes its device in the trace."""
    return _differences(_by_place(before.seen_globals), _by_place(after.seen_globals))


def actions_in_calls(before: Flow, after: Flow) -> list[Action]:
    """Return the actions for the variables of the calls on the traceback, their device arguments included."""
    found = _differences(_by_place(_seen_locals(before)), _by_place(_seen_locals(after)))
    for old, new in zip(before.failing_frames[1:], after.failing_frames[1:], strict=False):
        for name in old.variables.keys() & new.variables.keys():
            was, now = (
                getattr(frame.find(str(name), flow.arrival or 0), "value", UNKNOWN)
                for frame, flow in ((old, before), (new, after))
            )
            if type(now) is Device and now.name and now.name != device_of(was) and old.level:
                found.append(SetValue((Local.of(old.level, name),), "device", now.name))
    return found


def joined(general: list[Action], in_calls: list[Action], deepest: int) -> list[Action]:
    """Add to the general actions those for the calls that go on, down to the level `deepest`.

    All that goes to one device goes in one move, so that aliases stay aliases.
    """

    def goes_on(path: Path) -> bool:
        return isinstance(path[0], Local) and path[0].level <= deepest

    found = list(general)
    for action in in_calls:
        if not isinstance(action, MoveTo):
            found[:0] = [action] if goes_on(getattr(action, "path", ("",))) else []
        elif paths := tuple(filter(goes_on, action.paths)):
            same = next((other for other in found if isinstance(other, MoveTo) and other.device == action.device), None)
            merged = replace(same, paths=same.paths + paths) if same else replace(action, paths=paths)
            found = [merged if other is same else other for other in found] if same else [*found, merged]
    return found


def _seen_locals(flow: Flow) -> Iterator[LiveValue]:
    for live in flow.live_values:
        if live.frame.level and live.frame.function:
            yield live._replace(path=(Local.of(live.frame.level, live.path[0]), *live.path[1:]))


def _differences(old: _Places, new: _Places) -> list[Action]:
    """Return the casts, moves and detaches that take the live objects from the old trace to the new."""
    moves: defaultdict[str, dict[Path, None]] = defaultdict(dict)
    drops: dict[Path, Action] = {}
    casts: list[Action] = []
    for (path, seen), live_values in new.items():
        earlier = old.get((path, seen), [])
        devices, were = _devices(live_values), _devices(earlier)
        if (
            seen.sort == "tensor"
            and were
            and all(is_plain(option) for live in live_values for option in options_of(live.slot.value))
        ):
            drops[path] = DropGraphs(path, as_numbers=True)
        elif len(devices) == 1 and devices != were and (really := devices_seen(seen)) and really != devices:
            if device := devices.pop():
                moves[device][path] = None
                casts += _casts(path, seen) if lacks_float64(device) else ()
            tensors = [tensor for live in live_values for tensor in tensors_in(live.slot.value)]
            if device == "cpu" and seen.requires_grad and tensors and not any(tensor.has_grad for tensor in tensors):
                drops[path] = DropGraphs(path)
    return [
        *casts,
        *(MoveTo(_outermost(paths), device) for device, paths in moves.items()),
        *drops.values(),
    ]


def _casts(path: Path, seen: Observed) -> Iterator[Action]:
    """Return the casts that a live object needs before it moves to a device without 64-bit floats."""
    dtypes = {part.dtype for part in (seen, *seen.items.values())}
    return (Narrow(path, wide, narrow) for wide, narrow in NARROWER.items() if wide in dtypes)


def _by_place(live_values: Iterable[LiveValue]) -> _Places:
    found = defaultdict(list)
    for live_value in live_values:
        found[live_value.path, live_value.observed].append(live_value)
    return found


def _devices(live_values: list[LiveValue]) -> set[str | None]:
    return {device for live in live_values for device in live.devices}


def _outermost(paths: dict[Path, None]) -> tuple[Path, ...]:
    """Drop the paths to the weights of a module that moves as a whole."""
    return tuple(path for path in paths if not (path[:-1] in paths and _is_weight(path)))


def _is_weight(path: Path) -> bool:
    return getattr(path[-1], "name", "") == "weight"


def inseparable(flow: Flow) -> Iterator[tuple[Node, Node]]:
    """Yield the pairs of live tensors that the trace cannot tell apart, and that are written to.

    Each pair moves together, since one that was left behind would miss a later write.
    """
    for value in dict.fromkeys(live.slot.value for live in flow.seen_globals):
        tensors = [option for option in options_of(value) if type(option) is Tensor]
        if any(tensor.storage.is_written for tensor in tensors):
            yield from ((first.node, other.node) for first, other in pairwise(tensors) if first.device == other.device)


def out_of_reach(flow: Flow) -> Iterator[Tensor]:
    """Yield the live tensors that no action could replace: no variable has them, or a hook or an iterator does."""
    named = {live.observed for live in flow.seen_globals}
    started = flow.failed.start if flow.failed else 0
    for live_value in flow.live_values:
        if (
            live_value.observed not in named
            and live_value.slot.time < started
            and type(live_value.slot.value) is Tensor
        ):
            yield live_value.slot.value
    holders = {option for live in flow.seen_globals for option in options_of(live.slot.value)}
    for hook in (hook for hook in flow.hooks if hook.created_at < started and "function" in hook.attributes):
        yield from _held_by(hook.attributes["function"].value, holders)
    for slot in filter(None, (latest.at(flow.arrival) for latest in flow.globals.variables.values() if flow.arrival)):
        if type(slot.value) is Object and slot.value.role == "iterator":
            yield from (tensor for part in slot.value.attributes.values() for tensor in tensors_in(part.value))
        elif type(slot.value) is Container and slot.value.sort == "iterator":
            yield from (tensor for tensor in tensors_in(slot.value) if not tensor.is_parameter)


def _held_by(value: Value, passed: set[Value]) -> Iterator[Tensor]:
    """Yield the tensors that a callable has bound or closed over, except those inside one of the `passed` values."""
    for option in options_of(value):
        if type(option) is Tensor and not option.is_leaf:
            yield option
        elif option not in passed and not is_module(option):
            passed.add(option)
            yield from (tensor for part in _parts(option) for tensor in _held_by(part, passed))


def _parts(value: Value) -> list[Value]:
    match value:
        case Bound():
            return [value.function, *(argument.value for argument in (*value.arguments, *value.keywords.values()))]
        case Function():
            return [
                slot.value for scope in value.parent.scopes() if scope.function for slot in scope.variables.values()
            ]
        case Object():
            return [slot.value for slot in value.attributes.values()]
    return contents(value).values()
