"""Write a device so that it is right each time that the edited line runs."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..flow.graph import Flow
from ..flow.values import (
    UNKNOWN,
    Class,
    Constant,
    Container,
    Device,
    Frame,
    Node,
    Object,
    Slot,
    Symbol,
    Table,
    Tensor,
    Value,
    device_of,
    is_module,
    options_of,
    sole,
    tensors_in,
    weight_slots,
)
from ..libraries.stub_files import facts_of
from ..model.machine import kind_of
from ..source import syntax
from ..source.site import Site
from . import names
from .habits import DeviceCall, habits_of

Locate = Callable[[Node, str | None], str | None]  # where a node will be, given where it is


class Occasion(NamedTuple):
    """One time that a line runs, and the device that it has to name then."""

    frame: Frame
    time: int
    device: str | None


class _Candidate(NamedTuple):
    """An expression that may give the device."""

    text: str
    name: str
    key: str = ""
    lends: bool = False  # it is a tensor or a module, and not a device
    is_module: bool = False
    is_imported: bool = False  # it is a global of another module, whose value is that of the moment of its import


_GLOBAL_DEVICES: WeakKeyDictionary[Flow, dict[int, list[_Candidate]]] = WeakKeyDictionary()


def device_text(
    flow: Flow,
    occasions: Sequence[Occasion],
    locate: Locate = lambda node, now: now,
    site: Site | None = None,
    is_new: bool = False,
) -> str | None:
    """Return the best expression that gives the right device on every occasion, or None.

    `is_new` says that the device is for a tensor that is being made.
    """

    def best_of(candidates: Iterable[_Candidate]) -> str | None:
        return next((candidate.text for candidate in candidates if _is_right(candidate, occasions, locate)), None)

    frame, time, _ = next((occasion for occasion in occasions if occasion.device != "cpu"), occasions[0])
    nearby = list(habits_of(flow).around(site)) if site else []
    named, borrowed = _candidates(flow, frame, time, is_new, [move.argument.text for move in nearby if move.argument])
    if (text := best_of(named)) or not (device := sole(occasion.device for occasion in occasions)):
        return text or best_of(borrowed)
    is_imported = [*frame.scopes()][-1].variables is not flow.globals.variables  # other programs may use it
    outright = [] if _has_device_variable(flow) or is_imported else _naming_outright(flow, device)
    as_its_neighbours = next((_spelling(move) for move in outright if move in nearby), None)
    as_elsewhere = next((_spelling(move) for move in outright if not _is_guarded(move.call.site)), None)
    outer = [(name, slot) for name, slot, scope in names.visible(frame, time) if not scope.function]
    outer.sort(key=lambda pair: pair[1].time)
    return (
        as_its_neighbours
        or best_of(borrowed)
        or _asking_the_framework(flow, frame, time, device)
        or as_elsewhere
        or best_of(reversed(_lenders(outer)))  # a model is surest, and the latest
        or (literal(device) if outright else None)
    )


def device_at(flow: Flow, frame: Frame, time: int, device: str) -> str:
    """Return an expression for the device at one moment, hard-coded if nothing there names it."""
    return device_text(flow, [Occasion(frame, time, device)]) or literal(device)


def literal(device: str) -> str:
    return f'"{device.removesuffix(":0")}"'


def _candidates(
    flow: Flow, frame: Frame, time: int, is_new: bool, nearby: list[str]
) -> tuple[list[_Candidate], list[_Candidate]]:
    """Return the expressions to try, best first, and the local values whose device could be borrowed otherwise.

    A module follows its input, so that it works wherever that is; and so does a tensor that a function makes.
    """
    own = [(name, slot) for name, slot, _ in takewhile(lambda entry: entry[2].function, names.visible(frame, time))]
    lenders, given = _lenders(own), syntax.parameters(frame.function) if frame.function else []
    on_cpu = {name for name, slot in own if name not in given and device_of(slot.value) == "cpu"}
    tensors = [lender for lender in lenders if not lender.is_module and lender.name not in on_cpu]
    itself = [lender for lender in lenders if lender.text == "self.device" and lender.is_module]
    best = [*itself, *(tensors if is_module(frame.owner) else ()), *_devices_among(own)]
    if is_new and frame.function and not syntax.places_anything(frame.function):
        best += (lender for lender in tensors if lender.name in given)
    if not _is_scripted(frame):
        hidden = {name for scope in frame.scopes() if scope.function for name in syntax.local_names(scope.function)}
        uses = habits_of(flow).spellings
        usable = (
            candidate for candidate in _global_devices(flow, frame) if uses[candidate.text] or not candidate.is_imported
        )
        shared = (candidate for candidate in usable if candidate.name not in hidden)
        best += sorted(
            shared, key=lambda candidate: ([*nearby, candidate.text].index(candidate.text), -uses[candidate.text])
        )
    return best, lenders


def _global_devices(flow: Flow, frame: Frame) -> list[_Candidate]:
    """Return the globals that have ever held a device, the latest read first. The result is cached."""
    *_, top = frame.scopes()
    known = _GLOBAL_DEVICES.setdefault(flow, {})
    if id(top.variables) not in known:
        slots = ((str(name), slot) for name, latest in top.variables.items() for slot in latest.history())
        known[id(top.variables)] = list(dict.fromkeys(_devices_among(sorted(slots, key=lambda pair: -pair[1].read_at))))
    return known[id(top.variables)]


def _devices_among(variables: list[tuple[str, Slot]]) -> Iterator[_Candidate]:
    """Yield the variables that are devices, and then members such as `args.device` or `config["device"]`."""
    yield from (_Candidate(name, name) for name, slot in variables if _is_device(slot.value) and name.isidentifier())
    for name, slot in sorted(variables, key=lambda pair: type(pair[1].value) is Class):
        for key, member in (entry for table in _own_tables(slot.value) for entry in table.items()):
            is_the_users_own = name == "self" and member.site  # a stub's private attributes do not really exist
            if isinstance(key, str) and _is_device(member.value) and (is_the_users_own or not key.startswith("_")):
                text = f'{name}["{key}"]' if type(slot.value) is Container else f"{name}.{key}"
                yield _Candidate(text, name, key, is_imported="__name__" in getattr(slot.value, "attributes", ()))


def _own_tables(value: Value) -> list[Table]:
    """Return the attributes or items that the user's code has set. A library's object may lack those in the trace."""
    if type(value) is Object and value.role in ("other", "module", "record", "dataset"):
        return [value.attributes, *([value.of_class.attributes] if value.of_class else [])]
    return [value.attributes] if type(value) is Class else [value.items] if type(value) is Container else []


def _is_device(value: Value) -> bool:
    return all(
        type(option) is Device or (type(option) is Constant and isinstance(option.value, str) and device_of(option))
        for option in options_of(value)
    )


def _lenders(variables: list[tuple[str, Slot]]) -> list[_Candidate]:
    """Return the tensors, and then the modules, whose device could be borrowed."""
    tensors = [_Candidate(f"{name}.device", name, lends=True) for name, slot in variables if _is_tensor(slot.value)]
    modules = [
        _Candidate(
            f"{name}.device" if module.facts.has_device else f"next({name}.parameters()).device",
            name,
            lends=True,
            is_module=True,
        )
        for name, slot in variables
        if type(module := slot.value) is Object and is_module(module) and not module.is_guessed
    ]
    return tensors + modules


def _is_tensor(value: Value) -> bool:
    return all(type(option) is Tensor and option.storage.is_tensor for option in options_of(value))


def _is_right(candidate: _Candidate, occasions: Sequence[Occasion], locate: Locate) -> bool:
    """Whether a candidate gives the device on every occasion, leaving out those where its input cannot be seen."""
    seen = [
        occasion for occasion in occasions if not (candidate.lends and _is_an_unseen_input(candidate.name, occasion))
    ]
    return bool(seen) and all(_gives(candidate, occasion, locate) == occasion.device for occasion in seen)


def _is_an_unseen_input(name: str, occasion: Occasion) -> bool:
    slot = occasion.frame.find(name, occasion.time) if name in occasion.frame.passed else None
    return slot is not None and slot.value is UNKNOWN


def _gives(candidate: _Candidate, occasion: Occasion, locate: Locate) -> str | None:
    """Return the device that a candidate would give on one occasion, if that is known."""
    slot = occasion.frame.find(candidate.name, occasion.time)
    value = slot and (names.member(slot.value, candidate.key, occasion.time) if candidate.key else slot.value)
    if type(value) is Object and is_module(value) and candidate.is_module:
        if not (value.facts.has_device or candidate.text.startswith("next(")):
            return None
        then = (table[key].at(occasion.time) for table, key in weight_slots(value))
        weights = [tensor for slot in then if slot for tensor in tensors_in(slot.value) if tensor.is_parameter]
        return sole(locate(weight.node, weight.device) for weight in weights)
    if value and candidate.lends:
        is_fit = _is_tensor(value) and not candidate.is_module
        return sole(locate(tensor.node, tensor.device) for tensor in tensors_in(value)) if is_fit else None
    if type(value) is Device and value.follows:
        return locate(value.follows.node, value.name)
    return device_of(value) if value and _is_device(value) else None


def _is_scripted(frame: Frame) -> bool:
    """Whether the function is TorchScript, which cannot read a global device."""
    decorators = getattr(frame.function, "decorator_list", ())
    return any(getattr(decorator, "attr", getattr(decorator, "id", "")) == "script" for decorator in decorators)


def _asking_the_framework(flow: Flow, frame: Frame, time: int, device: str) -> str | None:
    """Return a call of a library's function that names its default device, if that is the one."""
    symbols = ((name, slot.value) for name, slot, _ in names.visible(frame, time) if type(slot.value) is Symbol)
    getter = next((name for name, symbol in symbols if facts_of(getattr(symbol, "name", "")).gives_the_device), None)
    is_its_choice = all(device_of(call.result) == device for call in flow.calls if call.facts.gives_the_device)
    return f"{getter}()" if getter and is_its_choice and device.endswith(":0") else None


def _has_device_variable(flow: Flow) -> bool:
    return any(_is_device(slot.value) and device_of(slot.value) != "cpu" for slot in flow.globals.variables.values())


def _naming_outright(flow: Flow, device: str) -> list[DeviceCall]:
    """Return the moves that hard-code this device already, so that one more does no harm."""
    moves = (move for move in habits_of(flow).moves if move.device == device)
    return [move for move in moves if kind_of(device) in move.call.site.text]


def _spelling(move: DeviceCall) -> str:
    """Return a move's device as it is written there: `torch.device("cuda")` or `'cuda'`."""
    argument = move.argument
    is_outright = argument and kind_of(move.device) in argument.text and syntax.names_in(argument.node) <= {"torch"}
    return argument.text if argument and is_outright else literal(move.device)


def _is_guarded(site: Site) -> bool:
    return any(isinstance(part, ast.If | ast.IfExp) for part in site.document.lineage(site.node))
