"""The rows of a card."""

from ...flow.graph import Flow
from ...flow.values import Argument, Container, Object, Value, placed
from ...model.devicemap import format_bytes
from ...model.diagnosis import Culprit
from ...model.evidence import Observed, spelled
from ...source import syntax
from ...source.site import Site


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
    """Return the row for a value. With no `detail`, the row gives a tensor's size."""
    seen = observed(flow, name, value)
    devices = [device] if device else sorted({tensor.device for tensor in placed(value) if tensor.device})
    detail = detail or (format_bytes(seen.size) if seen and seen.sort == "tensor" else "")
    return Culprit(name, " and ".join(devices) or "cpu", seen.description if seen else _description(value), detail)


def _description(value: Value) -> str:
    if type(value) is Object:
        return value.of_class.name if value.of_class else value.type_name.rpartition(".")[2] or "Module"
    return (
        value.sort
        if type(value) is Container
        else type(value).__name__.replace("Unknown", "").replace("OneOf", "Tensor")
    )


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
