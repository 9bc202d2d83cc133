"""The user's functions that PyTorch calls around a module's `forward`, and in the backward pass."""

from collections.abc import Iterator

from ...source.site import Site
from ..graph import Call
from ..tracer import Tracer
from ..values import NONE, UNKNOWN, Argument, Object, Tensor, Value, submodules, tensors_in
from .containers import exact_items
from .registry import behaviour


@behaviour("forward-pre-hook", "forward-hook", "backward-hook", "gradient-hook")
def _register(tracer: Tracer, call: Call) -> Value:
    owner, function = call.arguments[0].value, call.value(1, "hook") or UNKNOWN
    if type(owner) is Object:
        tracer.effect("change", call.site, owner.created_at)
    hook = tracer.instance("hook", call.site, call.name, call.behaviour, owner=owner, function=function)
    if call.behaviour == "gradient-hook":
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
    for hook in _hooks_of(tracer, module, "forward-pre-hook"):
        if new := _run(tracer, site, hook, [module, tracer.sequence(one.value for one in given)]):
            given = [Argument(one) for one in exact_items(new) or [new]]
    return given


def after_forward(tracer: Tracer, site: Site, module: Object, given: list[Argument], output: Value) -> Value:
    """The inside of a library's model is not traced, so its parts are taken to work where the whole does."""
    if not tracer.flow.hooks:
        return output
    if module.behaviour == "model" and not module.of_class and type(output) is Tensor:
        for part in reversed(submodules(module)[1:]):
            made = tracer.part_of(output)
            _with_output(tracer, site, part, tracer.many(made, "tuple"), made)
    return _with_output(tracer, site, module, tracer.sequence(one.value for one in given), output)


def _with_output(tracer: Tracer, site: Site, module: Object, inputs: Value, output: Value) -> Value:
    """Run one module's forward hooks, which may replace the output, and leave its backward hooks waiting."""
    for hook in _hooks_of(tracer, module, "forward-hook"):
        output = _run(tracer, site, hook, [module, inputs, output]) or output
    for hook in _hooks_of(tracer, module, "backward-hook"):
        gradients = tracer.many(tracer.memory.join(tensors_in(_gradients(tracer, output))), "tuple")
        tracer.memory.store(hook.attributes, "awaited", tracer.sequence([module, gradients, gradients]))
    return output


def await_backward(tracer: Tracer, site: Site, backward: Value, context: Value, output: Value) -> None:
    """For the `backward` of the user's `autograd.Function`."""
    given = tracer.sequence([context, *tensors_in(_gradients(tracer, output))])
    tracer.flow.hooks.append(tracer.instance("hook", site, function=backward, awaited=given))


def in_backward(tracer: Tracer, site: Site) -> None:
    """Which graph a hook is in is not known, so all that have seen a forward pass are run."""
    for hook in list(tracer.flow.hooks):
        if given := exact_items(tracer.field(hook, "awaited")):
            tracer.memory.store(hook.attributes, "awaited", NONE)
            _run(tracer, site, hook, given)


def _hooks_of(tracer: Tracer, module: Object, sort: str) -> Iterator[Object]:
    return (one for one in list(tracer.flow.hooks) if one.behaviour == sort and tracer.field(one, "owner") is module)


def _run(tracer: Tracer, site: Site, hook: Object, given: list[Value]) -> Value | None:
    """What takes the place of the value, if anything. Hooks are mostly put on some layers of many, so none is sure."""
    if (function := tracer.field(hook, "function")) in (NONE, UNKNOWN):
        return None
    tracer.uncertainty += 1
    result = tracer.invoke(function, site, [Argument(one) for one in given])
    tracer.uncertainty -= 1
    return result if tensors_in(result) else None


def _gradients(tracer: Tracer, value: Value) -> Value:
    def gradient(tensor: Tensor) -> Tensor:
        made = tracer.part_of(tensor)
        made.storage.is_tensor, made.has_grad, made.is_parameter = True, False, False
        return made

    return tracer.mapped(value, gradient)
