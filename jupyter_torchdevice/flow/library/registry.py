"""The behaviours by name, and those of calls that are not followed."""

from collections.abc import Callable

from ..graph import Call
from ..tracer import Tracer
from ..values import PLAIN, UNKNOWN, Object, Value, is_module, leaves, tensors_in, weight_slots

Behaviour = Callable[[Tracer, Call], Value]
BEHAVIOURS: dict[str, Behaviour] = {}


def behaviour(*names: str) -> Callable[[Behaviour], Behaviour]:
    def register(function: Behaviour) -> Behaviour:
        BEHAVIOURS.update(dict.fromkeys(names, function))
        return function

    return register


@behaviour("unknown")
def unknown(tracer: Tracer, call: Call) -> Value:
    """It may need its tensors where they are, and it may move a module."""
    tracer.effect("unknown", call.site)
    operands = [operand for argument in call.all for operand in tracer.operands(argument, "kept")]
    tracer.operate(call.site, call.name, operands, gives=False)
    if operands and call.site.call and not tracer.is_dormant and not tracer.has_run:
        tracer.flow.unseen.setdefault(call.site.at(call.site.call.func).text, call.site)
    for module in (leaf for argument in call.all for leaf in leaves(argument.value)):
        for table, key in list(weight_slots(module)) if type(module) is Object and is_module(module) else ():
            for weight in tensors_in(table[key].value)[:1]:
                if weight.device == "cpu":
                    doubtful = weight.copy()
                    doubtful.device = None
                    tracer.memory.store(table, key, tracer.memory.join([weight, doubtful]), table[key].site)
    return UNKNOWN


@behaviour("harmless")
def harmless(tracer: Tracer, call: Call) -> Value:
    return PLAIN


@behaviour("effect")
def effect(tracer: Tracer, call: Call) -> Value:
    tracer.effect("outside", call.site)
    return tracer.instance("effect", call.site, call.name)


@behaviour("same")
def same(tracer: Tracer, call: Call) -> Value:
    return call.value(int(call.is_method)) or UNKNOWN
