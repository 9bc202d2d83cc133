"""`torch.save` and `torch.load`. What a program loads is often what it has saved itself."""

from ..graph import Call
from ..tracer import Tracer
from ..values import (
    NONE,
    UNKNOWN,
    Argument,
    Constant,
    Container,
    Device,
    Object,
    Plain,
    Symbol,
    Tensor,
    Value,
    constant,
    device_of,
    is_module,
    tensors_in,
)
from .registry import behaviour


def _key(path: Value | None) -> tuple[str, str] | None:
    """Return what a file is remembered by. Two paths that are worked out count as one if they end alike."""
    if isinstance(text := constant(path), str):
        return "file", text
    return ("ending", path.ending) if type(path) is Plain else None


def _copied(tracer: Tracer, call: Call, value: Value) -> Value:
    return tracer.invoke(Symbol("copy.deepcopy"), call.site, [Argument(value)])


@behaviour("save")
def _save(tracer: Tracer, call: Call) -> Value:
    tracer.effect("outside", call.site)
    saved = call.value(0, "obj") or UNKNOWN
    if (key := _key(call.value(1, "f"))) and (is_module(saved) or tensors_in(saved)):
        tracer.memory.store(tracer.settings, key, _copied(tracer, call, saved))
    loaded = (_key(load.value(0, "f")) for load in tracer.flow.calls_that("load"))
    if key and type(saved) is Tensor and key in loaded:  # a cache: a later run reads it as it was written
        tracer.operate(call.site, call.name, tracer.operands(Argument(saved), "kept"), gives=False)
    return NONE


@behaviour("load")
def _load(tracer: Tracer, call: Call) -> Value:
    target, saved = call.value(1, "map_location"), tracer.memory.load(tracer.settings, _key(call.value(0, "f")))
    device = device_of(target) if type(target) in (Device, Constant) else None
    if not saved or (target and not device):
        return tracer.origin(device, call.site, is_tensor=False) if device else UNKNOWN
    loaded = _copied(tracer, call, saved)
    if not device:
        return loaded
    if type(loaded) is Object and is_module(loaded):
        tracer.move_weights(loaded, tracer.origin(device, call.site))
        return loaded
    return tracer.origin(device, call.site, is_tensor=type(loaded) is not Container)
