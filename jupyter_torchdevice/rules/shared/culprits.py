"""The rows of a card."""

from collections.abc import Iterator
from dataclasses import replace

from ...flow.graph import ExistingTransfer, Flow
from ...flow.values import Argument, Container, Object, Value, is_module, placed, submodules
from ...model.devicemap import format_bytes
from ...model.diagnosis import Culprit
from ...model.evidence import Observed, Path, spelled
from ...source import syntax
from ...source.site import Site

_LONGEST_CALL, _DEEPEST = 32, 6


def observed(flow: Flow, name: str, value: Value) -> Observed | None:
    """Return the live object that a value stands for, if it is still there."""
    if type(value) is Object and value.observed:
        return value.observed
    storage = getattr(value, "storage", None)
    same = (
        live
        for live in flow.live_values
        if live.slot.value is value or (storage and getattr(live.slot.value, "storage", None) is storage)
    )
    return next((live.observed for live in same if spelled(live.path) == name), None)


def culprit(flow: Flow, name: str, value: Value, detail: str = "", device: str | None = None) -> Culprit:
    """Return the row for a value. With no `detail`, the row gives a tensor's size, or the call that moved a model."""
    value = _named_module(flow, name, value)
    seen = observed(flow, name, value)
    devices = {device} if device else {tensor.device for tensor in placed(value) if tensor.device}
    if seen and _is_split(seen):
        devices = seen.devices()
    description = seen.description if seen else _description(value)
    return Culprit(
        name, " and ".join(sorted(devices)) or "cpu", description, detail or _detail(flow, value, seen, devices)
    )


def culprits_on(flow: Flow, name: str, value: Value, device: str | None) -> list[Culprit]:
    """Return the row for a value on a device; or for a model that is only partly there, rows for those parts."""
    whole, seen = culprit(flow, name, value, device=device), observed(flow, name, _named_module(flow, name, value))
    if not seen or not _is_split(seen) or device not in seen.devices():
        return [whole]
    if device != "cpu" and "cpu" in seen.devices():
        return [replace(whole, name=f"the rest of {name}", device=device)]
    paths = {part: path for path, part in _parts_on((name,), seen, device)}  # a layer may have two
    parts = [Culprit(spelled(path), device, part.description) for part, path in paths.items()]
    return parts or [replace(whole, name=f"a part of {name}", device=device)]


def last_move(flow: Flow, module: Object) -> ExistingTransfer | None:
    """Return the last call before the failure that moved a module, a model that holds it, or one of its layers."""
    parts = submodules(module)
    for move in reversed(flow.transfers):
        moved = move.source and move.source.value
        is_a_cast = move.dtype not in (None, "float64")
        is_earlier = move.time <= (flow.arrival or 0) and move.site.call and not is_a_cast
        if is_earlier and type(moved) is Object and (moved in parts or module in submodules(moved)):
            return move
    return None


def call_and_place(site: Site) -> str:
    """Return a call in short, with where it is: `model.cpu() in cell [3], line 2`."""
    short = f"{'.' if syntax.receiver(site.node) else ''}{syntax.called_name(site.node)}()"
    return f"{site.text if len(site.text) <= _LONGEST_CALL else short} in {site.where}"


def _detail(flow: Flow, value: Value, seen: Observed | None, devices: set[str]) -> str:
    if seen and seen.sort == "tensor":
        return format_bytes(seen.size)
    move = last_move(flow, value) if type(value) is Object and is_module(value) else None
    return f"moved by {call_and_place(move.site)}" if move and move.device in devices else ""


def _named_module(flow: Flow, name: str, value: Value) -> Value:
    """Return the model that has this name, if the value is only one of its layers, as in a Sequential's call."""
    for live in flow.live_values if is_module(value) else ():
        whole = live.slot.value
        if type(whole) is Object and spelled(live.path) == name and value in submodules(whole):
            return whole
    return value


def _is_split(seen: Observed) -> bool:
    return seen.sort == "module" and len(seen.devices()) > 1


def _parts_on(path: Path, module: Observed, device: str) -> Iterator[tuple[Path, Observed]]:
    """Yield the largest layers, and the parameters, of a live module that are wholly on a device."""
    for step, part in module.parts() if len(path) <= _DEEPEST else ():
        if (part.sort == "module" or "torch.nn.Parameter" in part.types) and part.devices() == {device}:
            yield (*path, step), part
        elif _is_split(part):
            yield from _parts_on((*path, step), part, device)


def _description(value: Value) -> str:
    if type(value) is Object:
        return value.of_class.name if value.of_class else value.type_name.rpartition(".")[2] or "Module"
    if type(value) is Container:
        return value.sort
    return type(value).__name__.replace("Unknown", "").replace("OneOf", "Tensor")


def operands_at(flow: Flow, site: Site | None) -> list[Argument]:
    """Return what the operation at a place on the traceback was given."""
    nodes = syntax.operands(site.node) if site else []
    return [flow.failing_operands[node] for node in nodes if node in flow.failing_operands]


def operand_rows(flow: Flow, site: Site | None) -> list[Culprit]:
    """Return a row for each operand at a place on the traceback that holds tensors."""
    return [
        culprit(flow, operand.site.text, operand.value)
        for operand in operands_at(flow, site)
        if operand.site and placed(operand.value)
    ]
