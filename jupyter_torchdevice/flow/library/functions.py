"""The calls that are given a function and call it, such as `checkpoint`, `vmap` and `reduce`."""

from ..graph import Call
from ..tracer import Tracer
from ..values import UNKNOWN, Argument, Bound, Container, Symbol, Tensor, Value, tensors_in
from .containers import advance
from .hooks import await_backward
from .registry import behaviour
from .tensors import arithmetic
from .unread import unknown

_LIFTED = "torch.func.lifted"  # our name for the function that `vmap` or `grad` makes


@behaviour("call-first")
def _call_first(tracer: Tracer, call: Call) -> Value:
    """Call the first argument with the others."""
    result = tracer.invoke(call.value(0) or UNKNOWN, call.site, call.arguments[1:], call.keywords)
    return _beside(tracer, result) if call.name == _LIFTED else result


@behaviour("autograd-function")
def _autograd_function(tracer: Tracer, call: Call) -> Value:
    """Call the `forward` of the user's `autograd.Function`, and leave its `backward` waiting."""
    if not call.arguments:
        return unknown(tracer, call)
    forward, backward = (tracer.attribute(call.arguments[0].value, name, call.site) for name in ("forward", "backward"))
    context = tracer.instance("other", call.site)
    output = tracer.invoke(forward, call.site, [Argument(context), *call.arguments[1:]])
    await_backward(tracer, call.site, backward, context, output)
    return output


def _call_with_example(tracer: Tracer, call: Call) -> Value:
    """Call the first argument with the second, which is one input or a tuple of them."""
    function, example = call.value(0, "func") or UNKNOWN, call.argument(1, "example_inputs", "args", "inputs")
    if example and type(example.value) is Container and example.value.sort == "tuple":
        return tracer.invoke(function, call.site, [Argument(item) for item in example.value.values()])
    return tracer.invoke(function, call.site, [example]) if example else UNKNOWN


@behaviour("trace")
def _trace(tracer: Tracer, call: Call) -> Value:
    _call_with_example(tracer, call)
    return call.value(0) or UNKNOWN


def _beside(tracer: Tracer, result: Value) -> Value:
    """Return a derivative or a batch of a function's results: on their device, with an unknown structure."""
    first = next(iter(tensors_in(result)), None)
    return tracer.part_of(first).copy(is_scalar=False) if first else UNKNOWN


@behaviour("derivative-at")
def _derivative_at(tracer: Tracer, call: Call) -> Value:
    return _beside(tracer, _call_with_example(tracer, call))


@behaviour("lift")
def _lift(tracer: Tracer, call: Call) -> Value:
    """Return the function that `vmap` or `grad` makes of another."""
    return Bound(Symbol(_LIFTED), (Argument(call.value(0, "func") or UNKNOWN),))


@behaviour("fold")
def _fold(tracer: Tracer, call: Call) -> Value:
    function, source = call.value(0) or UNKNOWN, call.value(1) or UNKNOWN
    advance(tracer, call, source)
    item = Argument(tracer.element(source, call.site))
    return tracer.invoke(function, call.site, [call.argument(2, "initial") or item, item])


@behaviour("operator")
def _operator(tracer: Tracer, call: Call) -> Value:
    """Do what an operator does, in place if its name starts with `i`."""
    if type(call.value(0)) is not Tensor:
        return unknown(tracer, call)
    written = call.arguments[0] if call.last_name.startswith("i") else None
    return arithmetic(tracer, call.site, call.arguments, written)
