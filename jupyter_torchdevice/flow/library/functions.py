"""Libraries' calls that are given a function, and call it."""

from ..graph import Call
from ..tracer import Tracer
from ..values import UNKNOWN, Argument, Bound, Container, Symbol, Tensor, Value, tensors_in
from .containers import advance
from .hooks import await_backward
from .registry import behaviour
from .tensors import arithmetic
from .unread import unknown


@behaviour("call-first")
def _call_first(tracer: Tracer, call: Call) -> Value:
    return tracer.invoke(call.value(0) or UNKNOWN, call.site, call.arguments[1:], call.keywords)


@behaviour("autograd-function")
def _autograd_function(tracer: Tracer, call: Call) -> Value:
    if not call.arguments:
        return unknown(tracer, call)
    forward, backward = (tracer.attribute(call.arguments[0].value, name, call.site) for name in ("forward", "backward"))
    context = tracer.instance("other", call.site)
    output = tracer.invoke(forward, call.site, [Argument(context), *call.arguments[1:]])
    await_backward(tracer, call.site, backward, context, output)
    return output


def _call_with_example(tracer: Tracer, call: Call) -> Value:
    """The example is one input, or a tuple of them."""
    function, example = call.value(0, "func") or UNKNOWN, call.argument(1, "example_inputs", "args", "inputs")
    if example and type(example.value) is Container and example.value.sort == "tuple":
        return tracer.invoke(function, call.site, [Argument(one) for one in example.value.values()])
    return tracer.invoke(function, call.site, [example]) if example else UNKNOWN


@behaviour("trace")
def _trace(tracer: Tracer, call: Call) -> Value:
    _call_with_example(tracer, call)
    return call.value(0) or UNKNOWN


def _beside(tracer: Tracer, result: Value) -> Value:
    """A derivative or a batch of results is where one result is, in a shape and a structure of its own."""
    first = next(iter(tensors_in(result)), None)
    return tracer.part_of(first).copy(is_scalar=False) if first else UNKNOWN


@behaviour("derivative-at")
def _derivative_at(tracer: Tracer, call: Call) -> Value:
    return _beside(tracer, _call_with_example(tracer, call))


@behaviour("lift")
def _lift(tracer: Tracer, call: Call) -> Value:
    """`vmap` and `grad` make a function of a function."""
    return Bound(Symbol("torch.func.lifted"), (Argument(call.value(0, "func") or UNKNOWN),))


@behaviour("lifted-call")
def _lifted_call(tracer: Tracer, call: Call) -> Value:
    return _beside(tracer, _call_first(tracer, call))


@behaviour("fold")
def _fold(tracer: Tracer, call: Call) -> Value:
    function, source = call.value(0) or UNKNOWN, call.value(1) or UNKNOWN
    advance(tracer, call, source)
    item = Argument(tracer.element(source, call.site))
    return tracer.invoke(function, call.site, [call.argument(2, "initial") or item, item])


@behaviour("operator", "operator-in-place")
def _operator(tracer: Tracer, call: Call) -> Value:
    if type(call.value(0)) is not Tensor:
        return unknown(tracer, call)
    written = call.arguments[0] if call.behaviour == "operator-in-place" else None
    return arithmetic(tracer, call.site, call.arguments, written)
