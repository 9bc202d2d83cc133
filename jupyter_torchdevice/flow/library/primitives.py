"""The few functions that stubs are made of. libraries/stubs/tracing.py says what each one is for."""

from ...source import syntax
from ..graph import Call
from ..tracer import Tracer
from ..values import (
    NONE,
    SPREAD,
    UNKNOWN,
    Argument,
    Array,
    Bound,
    Class,
    Constant,
    Device,
    Function,
    Object,
    Value,
    constant,
    device_of,
    is_opaque,
    options_of,
    truth,
)
from .moves import moved, sent
from .registry import behaviour
from .tensors import compute

_HUGE = 2**40  # bytes


def _dtype(call: Call) -> str | None:
    dtype = constant(call.value(None, "dtype"))
    return dtype if isinstance(dtype, str) else None


def _rank(call: Call) -> int:
    rank = constant(call.value(None, "rank"))
    return rank if isinstance(rank, int) else 1


@behaviour("best-device")
def _best_device(tracer: Tracer, call: Call) -> Value:
    return Device(tracer.machine.best, call.site)


@behaviour("unknown-value")
def _unknown_value(tracer: Tracer, call: Call) -> Value:
    return UNKNOWN


@behaviour("new-array")
def _new_array(tracer: Tracer, call: Call) -> Value:
    return Array(tracer.storage(), _dtype(call), _rank(call), call.site)


@behaviour("new-tensor")
def _new_tensor(tracer: Tracer, call: Call) -> Value:
    made = sent(tracer, call.site, Argument(call.value(0, "device") or Device("cpu")))
    made.storage.is_tensor = call.last_name == "new_tensor"
    made.storage.has_to = constant(call.value(None, "has_to")) is True
    made.storage.size = _HUGE if constant(call.value(None, "is_huge")) else 0
    return made.copy(dtype=_dtype(call), rank=_rank(call), is_vector=constant(call.value(None, "is_vector")) is True)


@behaviour("send")
def _send(tracer: Tracer, call: Call) -> Value:
    target, value = Argument(call.arguments[0].value), call.arguments[1].value
    if value is UNKNOWN:
        return tracer.origin(device_of(target.value), call.site, is_tensor=False)
    return tracer.mapped(value, lambda tensor: moved(tracer, call.site, Argument(tensor), target))


@behaviour("meet")
def _meet(tracer: Tracer, call: Call) -> Value:
    if not (result := compute(tracer, call.site, call.name, call.all)):
        return UNKNOWN
    result.storage.is_tensor, result.is_scalar, result.rank, result.dtype = False, False, 0, None
    return result


@behaviour("note-effect")
def _note_effect(tracer: Tracer, call: Call) -> Value:
    tracer.effect(constant(call.value(0)), call.site, getattr(call.value(1), "created_at", 0))
    return NONE


@behaviour("is-known")
def _is_known(tracer: Tracer, call: Call) -> Value:
    options = options_of(call.arguments[0].value)
    return Constant(UNKNOWN not in options and not any(map(is_opaque, options)))


@behaviour("surely")
def _surely(tracer: Tracer, call: Call) -> Value:
    return Constant(truth(call.arguments[0].value) is True)


@behaviour("call-own")
def _call_own(tracer: Tracer, call: Call) -> Value:
    def call_method(owner: Value) -> Value:
        method = tracer.from_class(owner, str(constant(call.value(1))), call.site)
        if type(method) is not Bound or method.is_stub:
            return NONE
        spread = {SPREAD: call.arguments[-1]} if call.is_open else {}
        given = call.arguments[2 : len(call.arguments) - call.is_open]
        return tracer.invoke(method, call.site, given, call.keywords | spread)

    return tracer.each(call.arguments[0].value, call_method)


@behaviour("store-arguments")
def _store_arguments(tracer: Tracer, call: Call) -> Value:
    frame = tracer.user_frame
    if frame.function and type(frame.owner) is Object:
        for name in syntax.all_parameters(frame.function)[1:]:
            value = tracer.memory.load(frame.variables, name) or UNKNOWN
            tracer.memory.store(frame.owner.attributes, name, value)
    return NONE


@behaviour("add-method")
def _add_method(tracer: Tracer, call: Call) -> Value:
    if type(function := call.value(0)) is not Function:
        return UNKNOWN
    for parameter in function.node.args.args[:1]:
        slot = function.parent.find(syntax.root_name(parameter.annotation or parameter), tracer.memory.time)
        if slot and type(slot.value) is Class:
            tracer.memory.store(slot.value.attributes, getattr(function.node, "name", ""), function)
    return function
