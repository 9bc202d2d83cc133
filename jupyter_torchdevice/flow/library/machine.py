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
    OneOf,
    Symbol,
    Tensor,
    Value,
    constant,
    device_of,
    is_none,
    options_of,
)
from .registry import behaviour
from .results import dtype_named
from .tensors import tensor_type

_MANY_GPUS = 64
_DRAW_FOR_A_TENSOR = ("compute", "sampler", "fill", "like-factory")


def _count(tracer: Tracer, call: Call) -> int:
    """Return how many devices the machine has of the backend that a call asks."""
    kind = call.name.split(".")[-2]
    return len(tracer.machine.accelerators) if kind == "accelerator" else tracer.machine.count(kind)


@behaviour("is-available")
def _is_available(tracer: Tracer, call: Call) -> Value:
    return Constant(_count(tracer, call) > 0, call.site)


@behaviour("device-count")
def _device_count(tracer: Tracer, call: Call) -> Value:
    counts = [count := _count(tracer, call), *([_MANY_GPUS] if count and tracer.machine.may_have_more else [])]
    options = tuple(Constant(number, call.site, is_exact=True) for number in counts)
    return OneOf(options) if options[1:] else options[0]


@behaviour("current-device")
def _current_device(tracer: Tracer, call: Call) -> Value:
    if call.last_name == "get_default_device":
        return Device(tracer.setting("device", "cpu"), call.site)
    if ".cuda." in call.name:
        return Device("cuda:0", call.site)
    return Device(tracer.machine.best, call.site) if tracer.machine.accelerators else NONE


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
    given = call.value(0, "device") if call.last_name == "Generator" else None  # `manual_seed` gives the CPU's
    device = Device(device_of(given) if given else "cpu", call.site)
    return tracer.instance("generator", call.site, call.name, device=device)


def follow_generator(tracer: Tracer, call: Call) -> None:
    """Require a call's tensors on the CPU, if its `generator=` is the CPU's."""
    home = device_of(tracer.field(call.value(None, "generator"), "device"))
    if home == "cpu" and call.behaviour in _DRAW_FOR_A_TENSOR:
        is_written = call.last_name.endswith("_")
        operands = [operand for given in call.all for operand in tracer.operands(given, "host", is_written)]
        tracer.operate(call.site, call.name, operands, gives=False)


@behaviour("seeded")
def _seeded(tracer: Tracer, call: Call) -> Value:
    return call.arguments[0].value


@behaviour("is-tensor")
def _is_tensor(tracer: Tracer, call: Call) -> Value:
    verdicts = {is_tensor(option) for option in options_of(call.value(0) or UNKNOWN)}
    return Constant(verdicts.pop()) if len(verdicts) == 1 and None not in verdicts else PLAIN


def is_tensor(value: Value) -> bool | None:
    """Whether a value is a tensor, or None if that is not known."""
    if type(value) is Tensor:
        return value.storage.is_tensor or None
    return None if value is UNKNOWN else False
