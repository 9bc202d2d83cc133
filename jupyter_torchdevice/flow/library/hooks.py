"""The user's functions that PyTorch calls around a module's `forward`, and in the backward pass."""

from collections.abc import Iterator

from ...source.site import Site
from ..graph import Call
from ..tracer import Tracer
from ..values import NONE, UNKNOWN, Argument, Object, Tensor, Value, submodules, tensors_in
from .containers import exact_items
from .registry import behaviour


@behaviour("add-hook")
def _register(tracer: Tracer, call: Call) -> Value:
    owner, function = call.arguments[0].value, call.value(1, "hook") or UNKNOWN
    if type(owner) is Object:
        tracer.effect("change", call.site, owner.created_at)
    hook = tracer.instance("hook", call.site, call.name, owner=owner, function=function)
    if call.name == "<tensor>.register_hook":
        tracer.memory.store(hook.attributes, "awaited", tracer.sequence([_gradients(tracer, owner)]))
    if "with_kwargs" not in call.keywords:
        tracer.flow.hooks.append(hook)
    return hook


@behaviour("remove-hook")
def _remove(tracer: Tracer, call: Call) -> Value:
    hook = call.arguments[0].value
    assert type(hook) is Object
    tracer.memory.store(hook.attributes, "function", NONE)
    return NONE


def before_forward(tracer: Tracer, site: Site, module: Object, given: list[Argument]) -> list[Argument]:
    """Run a module's pre-hooks, and return the inputs as they leave them."""
    for hook in _hooks_of(tracer, module, "forward_pre_hook"):
        if new := _run(tracer, site, hook, [module, tracer.sequence(argument.value for argument in given)]):
            given = [Argument(value) for value in exact_items(new) or [new]]
    return given


def after_forward(tracer: Tracer, site: Site, module: Object, given: list[Argument], output: Value) -> Value:
    """Run a module's forward hooks, and return the output as they leave it.

    The inside of a library's model is not traced, so its parts are taken to work where the whole does.
    """
    if not tracer.flow.hooks:
        return output
    if module.behaviour == "model" and not module.of_class and type(output) is Tensor:
        for part in reversed(submodules(module)[1:]):
            made = tracer.part_of(output)
            _with_output(tracer, site, part, tracer.many(made, "tuple"), made)
    return _with_output(tracer, site, module, tracer.sequence(argument.value for argument in given), output)


def _with_output(tracer: Tracer, site: Site, module: Object, inputs: Value, output: Value) -> Value:
    """Run one module's forward hooks, which may replace the output, and leave its backward hooks waiting."""
    for hook in _hooks_of(tracer, module, "forward_hook"):
        output = _run(tracer, site, hook, [module, inputs, output]) or output
    for hook in _hooks_of(tracer, module, "backward_hook"):
        gradients = tracer.many(tracer.memory.join(tensors_in(_gradients(tracer, output))), "tuple")
        tracer.memory.store(hook.attributes, "awaited", tracer.sequence([module, gradients, gradients]))
    return output


def await_backward(tracer: Tracer, site: Site, backward: Value, context: Value, output: Value) -> None:
    """Leave the `backward` of the user's `autograd.Function` waiting for the backward pass."""
    given = tracer.sequence([context, *tensors_in(_gradients(tracer, output))])
    tracer.flow.hooks.append(tracer.instance("hook", site, function=backward, awaited=given))


def in_backward(tracer: Tracer, site: Site) -> None:
    """Run every hook that is waiting for the backward pass, since which graph each is in is not known."""
    for hook in list(tracer.flow.hooks):
        if given := exact_items(tracer.field(hook, "awaited")):
            tracer.memory.store(hook.attributes, "awaited", NONE)
            _run(tracer, site, hook, given)


def _hooks_of(tracer: Tracer, module: Object, sort: str) -> Iterator[Object]:
    """Yield a module's hooks of one sort, which is how the name of the registering method ends."""
    hooks = [hook for hook in tracer.flow.hooks if hook.type_name.endswith(sort)]
    return (hook for hook in hooks if tracer.field(hook, "owner") is module)


def _run(tracer: Tracer, site: Site, hook: Object, given: list[Value]) -> Value | None:
    """Call a hook, and return its result if that replaces the value.

    Hooks are mostly put on some layers of many, so no error in one is certain.
    """
    if (function := tracer.field(hook, "function")) in (NONE, UNKNOWN):
        return None
    tracer.uncertainty += 1
    result = tracer.invoke(function, site, [Argument(value) for value in given])
    tracer.uncertainty -= 1
    return result if tensors_in(result) else None


def _gradients(tracer: Tracer, value: Value) -> Value:
    """Return a gradient for each tensor in a value."""

    def gradient(tensor: Tensor) -> Tensor:
        made = tracer.part_of(tensor)
        made.storage.is_tensor, made.has_grad, made.is_parameter = True, False, False
        return made

    return tracer.mapped(value, gradient)
