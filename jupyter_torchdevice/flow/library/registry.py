"""The behaviours by name, and the two that do nothing."""

from collections.abc import Callable

from ..graph import Call
from ..tracer import Tracer
from ..values import PLAIN, UNKNOWN, Value

Behaviour = Callable[[Tracer, Call], Value]
BEHAVIOURS: dict[str, Behaviour] = {}


def behaviour(*names: str) -> Callable[[Behaviour], Behaviour]:
    def register(function: Behaviour) -> Behaviour:
        BEHAVIOURS.update(dict.fromkeys(names, function))
        return function

    return register


@behaviour("harmless")
def harmless(tracer: Tracer, call: Call) -> Value:
    return PLAIN


@behaviour("same")
def same(tracer: Tracer, call: Call) -> Value:
    return call.value(int(call.is_method)) or UNKNOWN
