"""Optimizers, and whether gradients are recorded."""

import ast
from collections.abc import Iterator

from ...libraries import pytorch
from ..graph import Call, Operand, forbid_copies
from ..tracer import Tracer
from ..values import (
    NONE,
    OPTIMIZER_STATE,
    PLAIN,
    UNKNOWN,
    Argument,
    Constant,
    Container,
    Function,
    Object,
    Tensor,
    Value,
    constant,
    device_of,
    options_of,
    tensors_in,
    weights,
)
from .registry import behaviour


def owners(parameters: Value, depth: int = 3) -> list[Object]:
    """Return the modules whose `parameters()` are in a value."""
    found = []
    for option in options_of(parameters):
        if type(option) is Container:
            found += [option.owner] if option.owner else []
            found += [
                *option.other_owners,
                *(module for item in option.values() if depth for module in owners(item, depth - 1)),
            ]
    return list(dict.fromkeys(found))


def given_to(optimizer: Value) -> Value:
    """Return the parameters that an optimizer was made with."""
    slot = optimizer.attributes.get("parameters") if type(optimizer) is Object else None
    return slot.value if slot else UNKNOWN


def models_of(*optimizers: Value) -> list[Object]:
    """Return the modules whose parameters the optimizers were made with."""
    return [model for optimizer in optimizers for model in owners(given_to(optimizer))]


def tensors_of(*optimizers: Value) -> list[Tensor]:
    """Return the optimizers' tensors, as they were when each was made."""
    return [tensor for optimizer in optimizers for tensor in tensors_in(given_to(optimizer))]


def trained_by(optimizer: Object) -> list[Tensor]:
    """Return the tensors that an optimizer trains, as they are now."""
    return [weight for model in models_of(optimizer) for weight in weights(model)] or tensors_of(optimizer)


def left_behind(tracer: Tracer) -> Iterator[str]:
    """Yield the global names of the optimizers whose model has moved and whose state has not, at the top level."""
    for optimizer in () if tracer.frame.function else tracer.flow.optimizers:
        state = optimizer.attributes.get(OPTIMIZER_STATE)
        if state and device_of(state.value) == "cpu" and any(model.was_away for model in models_of(optimizer)):
            yield from (str(name) for name, slot in tracer.frame.variables.items() if slot.value is optimizer)


@behaviour("optimizer")
def _optimizer(tracer: Tracer, call: Call) -> Value:
    given = call.value(0, "params") or UNKNOWN
    group = tracer.container("dict", [("params", given), ("lr", PLAIN)])
    made = tracer.instance("optimizer", call.site, call.name, parameters=given, param_groups=tracer.many(group))
    tracer.memory.store(made.attributes, "state", tracer.many(tracer.container("dict"), "dict"))
    if call.last_name in pytorch.STATELESS_OPTIMIZERS and not call.argument(2, "momentum"):
        made.behaviour = "stateless"
    if call.last_name in pytorch.EAGER_OPTIMIZERS:
        _make_state(tracer, made, call)
    for tensor in tensors_in(given):
        forbid_copies(tensor)
    tracer.flow.optimizers.append(made)
    return made


def _make_state(tracer: Tracer, optimizer: Object, call: Call) -> None:
    """Give an optimizer its state, on the device of its parameters."""
    if optimizer.behaviour != "stateless" and not optimizer.of_class:
        for weight in trained_by(optimizer)[:1]:
            state = Tensor(weight.node, weight.device, tracer.storage(), call.site)
            tracer.memory.store(optimizer.attributes, OPTIMIZER_STATE, state)


@behaviour("optimizer-step")
def _step(tracer: Tracer, call: Call) -> Value:
    """Take an optimizer step, which makes the state or else needs it where the weights are."""
    given = call.arguments[1:2] if call.name.startswith("<scaler>") else call.arguments[:1]
    tracer.effect("step", call.site)
    for optimizer, site in given:
        if type(optimizer) is not Object:
            continue
        if type(closure := call.value(1, "closure")) is Function:
            tracer.invoke(closure, call.site, [])
        if type(state := tracer.field(optimizer, OPTIMIZER_STATE)) is not Tensor:
            _make_state(tracer, optimizer, call)
        elif trained := trained_by(optimizer):
            sides = Operand(trained[0], Argument(trained[0])), Operand(state, Argument(optimizer, site))
            tracer.operate(call.site, call.name, list(sides), gives=False)
        for weight in trained_by(optimizer):
            weight.storage.is_trained = True
    return UNKNOWN


@behaviour("optimizer-load")
def _load(tracer: Tracer, call: Call) -> Value:
    optimizer = call.arguments[0].value
    assert type(optimizer) is Object
    tracer.effect("change", call.site, optimizer.created_at)
    _make_state(tracer, optimizer, call)
    return NONE


@behaviour("scaler")
def _scaler(tracer: Tracer, call: Call) -> Value:
    return tracer.instance("scaler", call.site, call.name)


@behaviour("no-grad", "grad-mode")
def _grad_mode(tracer: Tracer, call: Call) -> Value:
    """Switch gradients on or off for a decorated function, or return a context for `statements` to enter."""
    if type(function := call.value(0)) is Function:
        function.records_grad = call.last_name == "enable_grad"
        return function
    is_switch = call.last_name == "set_grad_enabled"
    is_on = constant(function) is not False if is_switch else call.last_name == "enable_grad"
    if is_switch and isinstance(call.site.parent, ast.Expr):  # on a line of its own, it lasts
        tracer.change_setting("grad", is_on)
    return tracer.instance("grad-mode", call.site, call.name, enabled=Constant(is_on))
