"""The behaviours by name, and those of calls that are not followed."""

import ast
from collections.abc import Callable

from ...knowledge import arrays
from ..graph import Call, expect_a_write
from ..tracer import Tracer
from ..values import PLAIN, UNKNOWN, Array, Object, Tensor, Value, is_module, leaves, tensors_in, weight_slots

Behaviour = Callable[[Tracer, Call], Value]
BEHAVIOURS: dict[str, Behaviour] = {}


def behaviour(*names: str) -> Callable[[Behaviour], Behaviour]:
    def register(function: Behaviour) -> Behaviour:
        BEHAVIOURS.update(dict.fromkeys(names, function))
        return function

    return register


def may_fill(call: Call, *sorts: type[Array | Tensor]) -> None:
    """A call whose result is thrown away is there for what it does, and that may be to write to what it is given."""
    is_discarded = isinstance(call.site.parent, ast.Expr) and call.site.parent is not call.site.document.statements[-1]
    if (is_discarded or call.last_name in arrays.MUTATORS) and not arrays.READS_ONLY.fullmatch(call.last_name):
        for given in (leaf for argument in call.all for leaf in leaves(argument.value) if isinstance(leaf, sorts)):
            expect_a_write(given)


@behaviour("unknown")
def unknown(tracer: Tracer, call: Call) -> Value:
    """It may need its tensors where they are, it may give back their memory, and it may move a module."""
    tracer.effect("unknown", call.site)
    may_fill(call, Array, Tensor)
    operands = [operand for argument in call.all for operand in tracer.operands(argument, "kept")]
    tracer.operate(call.site, call.name, operands, gives=False)
    for operand in operands if not isinstance(call.site.parent, ast.Expr) else ():
        tracer.memory.keep(operand.tensor, tracer.frame)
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
    may_fill(call, Array)
    return tracer.instance("effect", call.site, call.name)


@behaviour("same")
def same(tracer: Tracer, call: Call) -> Value:
    return call.value(int(call.is_method)) or UNKNOWN
