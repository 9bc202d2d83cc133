"""Calls whose code cannot be read, and that no table describes.

The tensors that go into one are kept together. What comes out is opaque until the program uses it as only a tensor
can be used.
"""

import ast

from ...libraries import pytorch
from ...model.machine import kind_of
from ...source import syntax
from ..graph import Call, Operand
from ..tracer import Tracer
from ..values import (
    UNKNOWN,
    Argument,
    Constant,
    Object,
    Symbol,
    Tensor,
    Value,
    constant,
    contents,
    is_module,
    is_opaque,
    leaves,
    placed,
    tensors_in,
    truth,
    weight_slots,
)
from .registry import behaviour
from .sharing import may_fill, suspect_writes
from .tensors import compute


@behaviour("unknown")
def unknown(tracer: Tracer, call: Call) -> Value:
    """Trace an unread call, which may give back its arguments' memory, write to it, or move a module."""
    tracer.effect("unknown", call.site)
    may_fill(call)
    result, given = _meet(tracer, call), [tensor for argument in call.all for tensor in tensors_in(argument.value)]
    suspect_writes(call)
    for tensor in given if not isinstance(call.site.parent, ast.Expr) else ():
        tracer.memory.keep(tensor, tracer.frame)
    if (
        call.site.call
        and not tracer.frame.is_stub
        and not tracer.is_dormant
        and not tracer.has_run
        and not all(map(is_opaque, given))
    ):
        tracer.flow.unseen.setdefault(call.site.at(call.site.call.func).text, call.site)
    given_modules = (
        leaf for argument in call.all for leaf in leaves(argument.value) if type(leaf) is Object and is_module(leaf)
    )
    modules = [module for module in given_modules if module is not tracer.frame.owner]
    for module in modules:
        _forget_its_device(tracer, module)
    if not result or (modules and result.device == "cpu"):  # what holds a module goes where that is sent later
        return UNKNOWN
    result.is_guessed = not _is_of_something_placed(call)
    return tracer.opaque(result)


@behaviour("effect")
def _effect(tracer: Tracer, call: Call) -> Value:
    """Trace a call with an outside effect. Any device will do, unless it is given a model or has just failed."""
    tracer.effect("outside", call.site)
    may_fill(call)
    if call.is_failed or any(is_module(argument.value) for argument in call.all):
        _meet(tracer, call)
    return tracer.instance("effect", call.site, call.name)


@behaviour("cpu-only")
def _cpu_only(tracer: Tracer, call: Call) -> Value:
    """Trace a call that needs its model on the CPU. Some of these can also use CUDA, and some only in part."""
    operands = [Operand(tensor, argument, "host") for argument in call.all for tensor in placed(argument.value)]
    tracer.effect("unknown", call.site)
    if call.name not in pytorch.ALSO_ON_CUDA or kind_of(tracer.machine.best) != "cuda":
        tracer.operate(call.site, call.name, operands, gives=False, is_doubtful=True)
    model = call.argument(0, "model")
    if not model or not spares_its_model(call):
        return UNKNOWN
    converted = tracer.invoke(Symbol("copy.deepcopy"), call.site, [model])
    if type(converted) is not Object or not is_module(converted):
        return UNKNOWN
    tracer.move_weights(converted, tracer.origin("cpu", call.site, is_sent_to_cpu=True))
    if call.last_name == "quantize" and (calibrate := call.value(1, "run_fn")):
        given = contents(call.value(2, "run_args") or UNKNOWN).values()
        tracer.invoke(calibrate, call.site, [Argument(value) for value in (converted, *given)])
    tracer.memory.store(converted.attributes, "_is_quantized", Constant(True))
    return converted


def spares_its_model(call: Call) -> bool:
    """Whether a call that needs the CPU returns a new model, and leaves the one that it is given as it was."""
    flags = [call.value(None, "inplace"), *(given.value for given in call.arguments if constant(given.value) is True)]
    return call.name not in pytorch.CHANGE_THEIR_MODEL and all(truth(flag) is False for flag in flags if flag)


def _meet(tracer: Tracer, call: Call) -> Tensor | None:
    """Record that the call's tensors are on one device, and return a tensor there."""
    given = [*call.all, *_own_module(tracer, call)]
    if any(is_module(argument.value) for argument in given):  # unread code may feed it a loader's batches
        loaders = (argument for argument in call.all if getattr(argument.value, "role", "") in ("loader", "dataset"))
        given += [Argument(tracer.opaque(tracer.origin("cpu", call.site)), loader.site) for loader in loaders]
    if result := compute(tracer, call.site, call.name, given):
        operation = tracer.flow.operations[-1]
        operation.is_unread, operation.is_guess, operation.is_certain = True, True, False
        operation.has_unknown = any(argument.value is UNKNOWN for argument in call.all[call.is_method :])
    return result


def _own_module(tracer: Tracer, call: Call) -> list[Argument]:
    """Return the module whose method this call is in, if the callee may be a part of it, as `self.layers[0]` is."""
    owner, name = tracer.frame.owner, syntax.root_name(call.site.node)
    is_local = any(name in scope.variables for scope in tracer.frame.scopes() if scope.function)
    return [Argument(owner)] if owner and is_module(owner) and call.name == "<unknown>" and is_local else []


def _is_of_something_placed(call: Call) -> bool:
    """Return whether the callee has been sent to a device, as a model or a pipeline is."""
    owner = call.value(0) if call.is_method else None
    return type(owner) is Tensor and owner.storage.has_to and not owner.is_guessed


def _forget_its_device(tracer: Tracer, module: Object) -> None:
    """Note that a module's CPU weights may now be on any device."""
    for table, key in list(weight_slots(module)):
        for weight in tensors_in(table[key].value)[:1]:
            if weight.device == "cpu":
                elsewhere = weight.copy()
                elsewhere.device = None
                tracer.memory.store(table, key, tracer.memory.join([weight, elsewhere]), table[key].site)
