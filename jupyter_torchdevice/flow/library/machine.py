"""What a program asks about the machine, and the defaults that it sets."""

from ...model.machine import device_named
from ..graph import Call
from ..tracer import Tracer
from ..values import (
    NONE,
    PLAIN,
    UNKNOWN,
    Constant,
    Device,
    Symbol,
    Tensor,
    Value,
    constant,
    device_of,
    is_none,
    options_of,
)
from .registry import behaviour
from .tensors import dtype_named, tensor_type


def _count(tracer: Tracer, call: Call) -> int:
    kind = call.name.split(".")[-2]
    return len(tracer.machine.accelerators) if kind == "accelerator" else tracer.machine.count(kind)


@behaviour("is-available")
def _is_available(tracer: Tracer, call: Call) -> Value:
    return Constant(_count(tracer, call) > 0, call.site)


@behaviour("device-count")
def _device_count(tracer: Tracer, call: Call) -> Value:
    return Constant(_count(tracer, call), call.site, is_exact=True)


@behaviour("current-device")
def _current_device(tracer: Tracer, call: Call) -> Value:
    if call.last_name == "get_default_device":
        return Device(tracer.setting("device", "cpu"), call.site)
    return Device("cuda:0" if ".cuda." in call.name else tracer.machine.best, call.site)


@behaviour("device")
def _device(tracer: Tracer, call: Call) -> Value:
    def named(given: Value) -> Value:
        if type(given) is Device:
            return Device(given.name, call.site, given.follows)
        index = constant(call.value(1, "index"))
        return Device(device_named(f"{constant(given)}:{index}") if type(index) is int else device_of(given), call.site)

    return tracer.each(call.value(0, "type", "device") or UNKNOWN, named)


@behaviour("set-default")
def _set_default(tracer: Tracer, call: Call) -> Value:
    given = call.value(0) or UNKNOWN
    if call.last_name == "set_default_device":
        tracer.change_setting("device", "cpu" if is_none(given) else device_of(given))
    elif kind := tensor_type(given.name if type(given) is Symbol else constant(given)):
        tracer.change_setting("device", kind[0])
        tracer.change_setting("dtype", kind[1])
    else:
        tracer.change_setting("dtype", dtype_named(given))
    return NONE


@behaviour("generator")
def _generator(tracer: Tracer, call: Call) -> Value:
    device = Device(device_of(given) if (given := call.value(0, "device")) else "cpu", call.site)
    return tracer.instance("generator", call.site, call.name, device=device)


@behaviour("seeded")
def _seeded(tracer: Tracer, call: Call) -> Value:
    return call.arguments[0].value


@behaviour("is-tensor")
def _is_tensor(tracer: Tracer, call: Call) -> Value:
    verdicts = {is_tensor(one) for one in options_of(call.value(0) or UNKNOWN)}
    return Constant(verdicts.pop()) if len(verdicts) == 1 and None not in verdicts else PLAIN


def is_tensor(value: Value) -> bool | None:
    if type(value) is Tensor:
        return value.storage.is_tensor or None
    return None if value is UNKNOWN else False
