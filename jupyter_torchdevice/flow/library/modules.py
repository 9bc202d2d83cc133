"""Layers, and the methods of `nn.Module`."""

import ast
from dataclasses import replace

from ...libraries import pytorch
from ...libraries.names import behaviour_of
from ...libraries.stub_files import stub_for
from ...source.site import Site
from ..graph import Call
from ..tracer import Tracer
from ..values import (
    ANY,
    NONE,
    PLAIN,
    UNKNOWN,
    Argument,
    Bound,
    Constant,
    Container,
    Device,
    Object,
    Symbol,
    Tensor,
    Value,
    class_of,
    constant,
    contents,
    is_module,
    is_none,
    is_opaque,
    leaves,
    options_of,
    submodules,
    tensors_in,
    weights,
    why_unmovable,
)
from . import hooks
from .moves import cast_module, sent
from .registry import behaviour
from .results import dtype_named, infer
from .sharing import works_in_place
from .tensors import compute, imply, meeting, prove, view

# A layer's output is worth this many small operations, when it comes to leaving work on the CPU.
_LAYER_WORK = 400


def _new_module(tracer: Tracer, call: Call) -> Object:
    return tracer.instance("module", call.site, call.name, call.behaviour)


@behaviour("bare-layer")
def _weightless_layer(tracer: Tracer, call: Call) -> Value:
    layer = _new_module(tracer, call)
    layer.behaviour = "bare-layer"
    if indices := call.value(None, "return_indices"):
        tracer.memory.store(layer.attributes, "return_indices", indices)
    if works_in_place(call):
        tracer.memory.store(layer.attributes, "inplace", Constant(True))
    return layer


@behaviour("layer", "recurrent-layer", "model")
def _layer(tracer: Tracer, call: Call) -> Value:
    """Make a module with one `weight`, which stands for all of its weights and buffers."""
    if not _has_state(call):
        return _weightless_layer(tracer, call)
    layer, target = _new_module(tracer, call), call.argument(None, "device", "device_map")
    if target and not is_none(target.value):
        weight = sent(tracer, call.site, target)
    elif given := [tensor for tensor in _tensors_given(call) if not is_opaque(tensor)]:
        weight = given[0].copy()
    else:
        weight = tracer.origin(None if call.may_name_more else tracer.setting("device", "cpu"), call.site)
    weight.is_leaf = weight.is_parameter = weight.has_grad = True
    weight.dtype = dtype_named(call.value(None, "dtype", "torch_dtype")) or tracer.setting("dtype", "float32")
    weight.storage.holder = tracer.flow.globals
    weight.rank = 2 if call.behaviour == "model" or call.name in pytorch.HAVE_A_MATRIX else 1
    tracer.memory.store(layer.attributes, "weight", weight)
    parts = (leaf for argument in call.all for leaf in leaves(argument.value) if is_module(leaf))
    for index, part in enumerate(parts if call.name == "tracing.Model" else ()):
        tracer.memory.store(layer.attributes, f"#{index}", part)
    layer.has_bias = call.name in pytorch.HAVE_A_BIAS and constant(call.value(None, "bias")) is not False
    return layer


def _tensors_given(call: Call) -> list[Tensor]:
    return [tensor for argument in call.all for tensor in tensors_in(argument.value)]


def _has_state(call: Call) -> bool:
    """Whether the layer that a call makes may have weights or buffers."""
    options = pytorch.OPTIONAL_STATE.get(call.name.rstrip("123d"), {})
    chosen = (call.value(position, name) or Constant(default) for name, (position, default) in options.items())
    return not options or call.is_open or any(constant(value) is not False for value in chosen)


@behaviour("loss-layer")
def _loss_layer(tracer: Tracer, call: Call) -> Value:
    """Make a loss module. A tensor that it is given, such as class weights, becomes a buffer."""
    layer = _new_module(tracer, call)
    for tensor in _tensors_given(call):
        tracer.memory.store(layer.attributes, "weight", tensor)
        layer.buffers.add("weight")
    tracer.memory.store(layer.attributes, "reduction", call.value(None, "reduction") or PLAIN)
    return layer


@behaviour("sequential", "layer-list")
def _layer_list(tracer: Tracer, call: Call) -> Value:
    group, first = _new_module(tracer, call), call.value(0)
    if call.is_open and group.behaviour == "sequential":  # from the `*` on, no layer's index is known
        layers, written = [given.value for given in call.arguments], call.site.call.args if call.site.call else []
        known = next((index for index, node in enumerate(written) if isinstance(node, ast.Starred)), 0)
        group.items = tracer.container("list", [*enumerate(layers[:known]), *((ANY, rest) for rest in layers[known:])])
    elif type(first) is Container and len(call.arguments) == 1:
        group.items = tracer.container(first.sort, ((key, slot.value) for key, slot in first.items.items()))
    elif first and group.behaviour == "layer-list":
        group.items = tracer.many(tracer.element(first, call.site))
    else:
        sort = "dict" if call.last_name.endswith("Dict") else "list"
        group.items = tracer.sequence((argument.value for argument in call.arguments), sort)
    return group


@behaviour("parallel")
def _parallel(tracer: Tracer, call: Call) -> Value:
    wrapper = _new_module(tracer, call)
    tracer.memory.store(wrapper.attributes, "module", call.value(0, "module") or UNKNOWN)
    return wrapper


def member(tracer: Tracer, module: Object, name: str, site: Site) -> Value:
    """Return an attribute of a module that the user's own code has not set."""
    if behaviour_of(f"<module>.{name}") != "unknown":
        return Bound(Symbol(f"<module>.{name}"), (Argument(module),))
    if module.items and name in module.items.items:
        return module.items.items[name].value
    if module.behaviour == "layer-list" or (module.items and name in ("append", "extend", "insert")):
        return Bound(Symbol(f"<container>.{name}"), (Argument(contents(module)),))
    if name == "device" and (own := weights(module)):
        is_undecided = any(weight.storage is own[0].storage and weight.device != own[0].device for weight in own)
        return Device(None) if is_undecided else Device(own[0].device, follows=own[0])
    weight = tracer.field(module, "weight")
    if weight is not UNKNOWN and name.startswith(pytorch.WEIGHT_PREFIXES):
        return weight if name == "weight" else tracer.mapped(weight, lambda tensor: tensor.copy(rank=1))
    if module.behaviour != "model" or weight is UNKNOWN or name in ("training", "config", "dtype"):
        is_a_setting = module.behaviour in ("layer", "recurrent-layer") and name not in pytorch.OTHER_STATE
        return PLAIN if is_a_setting or name == "training" else UNKNOWN
    child = tracer.instance("module", module.site, module.type_name, "model", weight=weight)
    child.is_guessed = True
    for trait in why_unmovable(module):
        tracer.memory.store(child.attributes, f"_is_{trait}", Constant(True))
    tracer.memory.store(module.attributes, name, child)
    return child


@behaviour("forward")
def forward(tracer: Tracer, call: Call) -> Value:
    """Call a module: with its hooks, unless `forward` is called by name."""
    module = _owner(call)
    if call.last_name != "__call__":
        return _forward(tracer, call, module, call.arguments[1:])
    given = hooks.before_forward(tracer, call.site, module, call.arguments[1:])
    return hooks.after_forward(tracer, call.site, module, given, _forward(tracer, call, module, given))


def _forward(tracer: Tracer, call: Call, module: Object, given: list[Argument]) -> Value:
    inputs = [*given, *call.keywords.values()]
    if call.last_name == "__call__" and class_of(module):
        method = tracer.attribute(module, "forward", call.site)
        if type(method) is Bound and type(method.function) is not Symbol:
            return tracer.invoke(method, call.site, given, call.keywords)
    if module.behaviour == "parallel":
        return tracer.invoke(tracer.field(module, "module"), call.site, given, call.keywords)
    if module.behaviour == "sequential" and inputs:
        return _in_turn(tracer, call, module, inputs[0])
    if takes_a_tensor(module):
        for argument in inputs if module.behaviour == "loss-layer" else given[: len(given) - call.is_open][:1]:
            imply(argument.value)
    callee = call.site.at(call.site.call.func) if call.site.call else None
    callee = call.arguments[0].site if tracer.frame.is_stub else callee
    written = inputs[0] if inputs and constant(tracer.field(module, "inplace")) is True else None
    operands = [Argument(module, callee), *meeting(module.type_name, inputs, call)]
    result = compute(tracer, call.site, module.type_name, operands, written, strict=True)
    if written or not result:
        return written.value if written else UNKNOWN
    # An attribute of a library's model may be a method that gives anything, such as `num_parameters`.
    is_described = behaviour_of(module.type_name) == "model" or stub_for(module.type_name)
    is_a_layer = is_described and any(tensors_in(argument.value) for argument in inputs)
    if module.is_guessed and not is_a_layer:
        return tracer.opaque(result)
    return _output(tracer, module, result, replace(call, name=module.type_name, arguments=given))


def takes_a_tensor(module: Object) -> bool:
    """Whether a module's first argument has to be a tensor. A whole model may take a list, a dict or a graph."""
    if module.behaviour != "model":
        return bool(module.behaviour)
    is_pytorchs = module.type_name.startswith("torch.nn.") and module.type_name != "torch.nn.Module"
    return not module.is_guessed and (is_pytorchs or module.facts.takes_a_tensor)


def _in_turn(tracer: Tracer, call: Call, sequential: Object, given: Argument) -> Value:
    """Pass a value through each layer of a `Sequential`."""
    for layer in contents(sequential).values():
        if (result := tracer.invoke(layer, call.site, [given])) is not UNKNOWN:  # a layer keeps its input's device
            given = Argument(result)
    return given.value


def _output(tracer: Tracer, module: Object, result: Tensor, call: Call) -> Value:
    """Return what a library's module gives. The call has the name of its class, and its inputs."""
    if module.behaviour == "loss-layer":
        return infer(result, replace(call, keywords={"reduction": Argument(tracer.field(module, "reduction"))}))
    if module.behaviour == "model":
        result.is_scalar, result.rank = False, max(result.rank, 1)
    else:
        infer(result, call)
    if module.behaviour != "bare-layer":
        result.work += _LAYER_WORK
        result.dtype = getattr(tracer.field(module, "weight"), "dtype", None)
    is_lone = module.behaviour != "model" and not constant(tracer.field(module, "return_indices"))
    result.storage.is_tensor = is_lone or module.facts.gives_a_tensor
    if module.behaviour != "recurrent-layer":
        return result
    first, second, third = (tracer.part_of(result) for _ in range(3))
    first.storage.is_tensor = third.storage.is_tensor = True
    second.storage.is_tensor = constant(call.value(4, "need_weights")) is not False  # attention then gives None
    return tracer.sequence([first, tracer.sequence([second, third]) if module.type_name.endswith("LSTM") else second])


def _owner(call: Call) -> Object:
    module = call.arguments[0].value
    assert type(module) is Object
    return module


@behaviour("parameters")
def _parameters(tracer: Tracer, call: Call) -> Value:
    """Return a module's weights, with or without their names. One that is asked for by name may be any of them."""
    any_weight = tracer.memory.join({weight.node: weight for weight in weights(_owner(call))}.values())
    if call.last_name.startswith("get_"):
        return any_weight
    item = tracer.sequence([PLAIN, any_weight]) if call.last_name.startswith("named") else any_weight
    found = tracer.many(item, "iterator")
    found.owner = _owner(call)
    return found


@behaviour("state-dict")
def _state_dict(tracer: Tracer, call: Call) -> Value:
    """Return a dict of views of the weights."""
    distinct = {weight.node: view(weight, has_grad=False) for weight in weights(_owner(call))}
    return tracer.many(tracer.memory.join(distinct.values()), "dict")


@behaviour("load-state-dict")
def _load_state_dict(tracer: Tracer, call: Call) -> Value:
    module = _owner(call)
    tracer.effect("change", call.site, module.created_at)
    if constant(call.value(2, "assign")) is True:
        given = tensors_in(call.value(1) or UNKNOWN)
        tracer.move_weights(module, tracer.origin(given[0].device if given else None, call.site))
    return PLAIN


@behaviour("children")
def _children(tracer: Tracer, call: Call) -> Value:
    module = _owner(call)
    own = [slot.value for slot in module.attributes.values()] + contents(module).values()
    parts: list[Value] = [*submodules(module)] if call.last_name.endswith("modules") else list(filter(is_module, own))
    if module.behaviour == "model":
        parts.append(member(tracer, module, "part", call.site))
    is_named = call.last_name.startswith("named")
    items = (tracer.sequence([PLAIN, part]) if is_named else part for part in parts)
    return tracer.many(tracer.memory.join(items), "iterator")


@behaviour("set-mode")
def _set_mode(tracer: Tracer, call: Call) -> Value:
    return _owner(call)


@behaviour("cast-module")
def _cast_module(tracer: Tracer, call: Call) -> Value:
    module, dtype = _owner(call), pytorch.DTYPES.get(call.last_name) or dtype_named(call.value(1))
    cast_module(module, dtype)
    for weight in weights(module):
        tracer.transfer(call.site, call.arguments[0], weight.device, dtype)
    return module


@behaviour("apply")
def _apply(tracer: Tracer, call: Call) -> Value:
    tracer.effect("change", call.site, _owner(call).created_at)
    for part in reversed(submodules(_owner(call))):
        tracer.invoke(call.value(1, "fn") or UNKNOWN, call.site, [Argument(part)])
    return _owner(call)


@behaviour("register")
def _register(tracer: Tracer, call: Call) -> Value:
    """Add a buffer, a parameter or a submodule under a name."""
    module, name, value = _owner(call), constant(call.value(1, "name")), call.value(2, "tensor", "module") or NONE
    tracer.effect("change", call.site, module.created_at)
    if module.items:
        tracer.put(module.items, name if isinstance(name, str) else ANY, value, call.site)
        return NONE
    key = name if isinstance(name, str) else f"#{tracer.memory.tick()}"
    if call.last_name == "register_buffer":
        module.buffers.add(key)
        for option in options_of(value):
            prove(option)
    tracer.memory.store(module.attributes, key, value, call.site)
    return NONE
