"""The table from each behaviour's name to its function, and the two behaviours that do nothing."""

from collections.abc import Callable

from ..graph import Call
from ..tracer import Tracer
from ..values import PLAIN, UNKNOWN, Value

Behaviour = Callable[[Tracer, Call], Value]
BEHAVIOURS: dict[str, Behaviour] = {}


def behaviour(*names: str) -> Callable[[Behaviour], Behaviour]:
    """Register the decorated function under these names, which the tables in `libraries` use."""

    def register(function: Behaviour) -> Behaviour:
        BEHAVIOURS.update(dict.fromkeys(names, function))
        return function

    return register


@behaviour("harmless")
def harmless(tracer: Tracer, call: Call) -> Value:
    """Take tensors on any device, and give something that is no tensor."""
    return PLAIN


@behaviour("same")
def same(tracer: Tracer, call: Call) -> Value:
    """Give the first argument back, not counting a method's owner."""
    return call.value(int(call.is_method)) or UNKNOWN
