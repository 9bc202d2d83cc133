"""Behaviours of the transfers that a program makes already: `.to()`, `.cuda()`, `.numpy()` and their like."""

import ast

from ...libraries.stub_files import Stub
from ...model.machine import device_named, is_accelerator, kind_of
from ...source import syntax
from ...source.site import Site
from ..graph import Call
from ..tracer import Tracer
from ..values import (
    PLAIN,
    UNKNOWN,
    Argument,
    Array,
    Constant,
    Container,
    Device,
    Frame,
    Object,
    Slot,
    Symbol,
    Tensor,
    Value,
    constant,
    contents,
    device_of,
    is_module,
    is_none,
    leaves,
    sole,
    submodules,
    weight_slots,
    weights,
)
from .registry import behaviour
from .results import dtype_named
from .tensors import cast, prove, tensor_type


def sent(tracer: Tracer, site: Site, target: Argument) -> Tensor:
    """Return a new tensor on the device that `target` names. If that is another tensor's, it follows that tensor."""
    leader = target.value.follows if type(target.value) is Device else target.value
    if type(leader) is Tensor:
        follower = Tensor(leader.node, leader.device, tracer.storage(), site, is_sent_to_cpu=leader.is_sent_to_cpu)
        follower.is_guessed = leader.is_guessed
        return follower
    return tracer.origin(device_of(target.value), site)


def redirectable(tracer: Tracer, tensor: Tensor, site: Site, target: Argument) -> Tensor:
    """Note a crossing where the code asks for the CPU: it could name another device, here or for a default argument."""
    value = target.value
    if type(value) is Tensor or (type(value) is Device and value.follows):
        return tensor
    frame, node = tracer.frame, target.site and target.site.node
    left_out = syntax.defaults(frame.function).keys() - frame.passed.keys() if frame.function else set()
    if frame.is_stub:
        return tensor
    if isinstance(node, ast.Name) and node.id in left_out and frame.call and frame.caller:
        tensor = tracer.cross(tensor, "default", frame.call, name=node.id)
        tracer.flow.crossings[-1].frame = frame.caller
        return tensor
    return tracer.cross(tensor, "retarget", site) if target.site else tensor


def _destination(call: Call) -> tuple[Argument | None, str | None, bool]:
    """Return the argument that names a device, the dtype, and whether a `*` or a `**` might hold either."""
    if call.last_name != "to":
        index = constant(call.value(1, "device"))
        text = f"{call.last_name}:{index}" if type(index) is int else call.last_name
        given = device_of(call.value(1, "device")) if call.last_name != "cpu" else None
        return Argument(Device(given or device_named(text))), None, False
    target, dtype, is_unclear = None, None, call.is_open
    for name, argument in [*((None, positional) for positional in call.arguments[1:3]), *call.keywords.items()]:
        value = argument.value
        if name == "dtype" or (name is None and type(value) is Symbol):
            dtype = dtype_named(value)
        elif name in (None, "device") and type(constant(value)) is not bool and not is_none(value):
            is_known = type(value) in (Device, Tensor, Constant) or device_of(value)
            if not target and (is_known or name or value is not PLAIN or len(call.all) == 2):
                target, dtype = argument, value.dtype if type(value) is Tensor else dtype
    return target, dtype, is_unclear


@behaviour("move")
def move(tracer: Tracer, call: Call) -> Value:
    """Move or cast a module or a batch in place, or a tensor as a copy."""
    source, (target, dtype, is_unclear) = call.arguments[0], _destination(call)
    target = target or (Argument(UNKNOWN) if is_unclear else None)
    if type(source.value) is Object and is_module(source.value):
        if dtype:
            cast_module(source.value, dtype)
        if target:
            move_module(tracer, source.value, call.site, target)
        elif dtype:
            tracer.transfer(call.site, source, sole(weight.device for weight in weights(source.value)), dtype)
        return source.value
    if dtype and type(source.value) is Container:
        _cast_floats(tracer, call.site, source.value, dtype)
    if not target:
        return source.value if type(source.value) is Container else cast(tracer, call.site, source, dtype)
    if type(source.value) is not Tensor and type(source.value) is not Container:
        tracer.transfer(call.site, source, device_of(target.value), dtype)
        made = sent(tracer, call.site, target)
        made.storage.is_tensor, made.storage.is_unread, made.storage.has_to, made.has_grad = False, True, True, True
        return made
    whole, owner = source
    result = tracer.mapped(
        whole,
        lambda tensor: moved(tracer, call.site, Argument(tensor, owner), target, dtype if tensor is whole else None),
    )
    if type(whole) is not Container:
        return result
    for key, slot in contents(result).items.items():  # a batch with a `.to()` of its own moves in place
        tracer.memory.store(whole.items, key, slot.value, call.site)
    return whole


def _cast_floats(tracer: Tracer, site: Site, batch: Container, dtype: str) -> None:
    """Cast, in place, those of a batch's tensors that are known to be floats."""
    for key, slot in list(batch.items.items()):
        if type(tensor := slot.value) is Tensor and "float" in (tensor.dtype or ""):
            tracer.memory.store(batch.items, key, cast(tracer, site, Argument(tensor), dtype), site)


def moved(tracer: Tracer, site: Site, source: Argument, target: Argument, dtype: str | None = None) -> Tensor:
    """Record a tensor's transfer, and return the tensor as it arrives."""
    tensor = source.value
    assert type(tensor) is Tensor
    arrival, result = sent(tracer, site, target), tensor.copy()
    tracer.transfer(site, source, arrival.device, dtype or tensor.dtype)
    result.node, result.device, result.dtype, result.crossing = (
        arrival.node,
        arrival.device,
        dtype or tensor.dtype,
        None,
    )
    result.is_guessed = arrival.is_guessed
    if arrival.device != tensor.device:  # otherwise it is the same tensor
        result.storage, result.is_leaf, result.is_parameter = arrival.storage, False, False
        result.storage.is_tensor, result.storage.size, result.work = tensor.storage.is_tensor, tensor.storage.size, 0
    if tensor.storage.is_opaque:
        result.storage.is_unread = result.storage.has_to = True
    is_fixed = arrival.node in tracer.flow.fixed and tracer.flow.fixed[arrival.node] == "cpu"
    is_named_outright = not target.site or type(target.value) is Constant
    result.is_sent_to_cpu = arrival.is_sent_to_cpu or (is_fixed and is_named_outright and tensor.device != "cpu")
    result.is_sent_to_cpu |= is_fixed and tensor.is_sent_to_cpu
    if is_fixed and not result.is_sent_to_cpu and not result.is_leaf:
        return redirectable(tracer, result, site, target)
    is_one_of_several = is_accelerator(result.device) and len(tracer.machine.accelerators) > 1
    return tracer.cross(result, "retarget", site) if is_one_of_several and arrival.node in tracer.flow.fixed else result


def cast_module(module: Object, dtype: str | None) -> None:
    module.is_cast |= dtype != "float32"
    for weight in weights(module):
        weight.dtype = dtype


def move_module(tracer: Tracer, module: Object, site: Site, target: Argument) -> None:
    """Move a module's weights in place, and note what `.to()` leaves behind."""
    arrival, by = sent(tracer, site, target), _mover(tracer.frame)
    dtypes = {weight.dtype for weight in weights(module)}
    tracer.transfer(site, Argument(module), arrival.device, "float64" if "float64" in dtypes else None)
    is_outright = arrival.device == "cpu" and not by and (not target.site or type(target.value) is Constant)
    # A whole model that comes back from the accelerator does so for a while, as for an export.
    is_temporary = module.was_away and isinstance(syntax.receiver(site.node), ast.Name)
    is_decision = not is_temporary if is_outright else arrival.device == "cpu" and not by and module.was_away
    module.was_away |= is_accelerator(arrival.device)
    if arrival.device == "cpu" and not by and not is_outright and not is_decision:
        arrival = redirectable(tracer, arrival, site, target)
    arrival.is_sent_to_cpu = is_decision
    tracer.move_weights(module, arrival)
    module.moved_by = by
    # Registered or not, what was skipped on the way to the accelerator is on the CPU after the way back.
    for table, key, before, after in module.skipped if arrival.device == "cpu" else ():
        if (now := table.get(key)) and getattr(now.value, "storage", now) is getattr(after.value, "storage", after):
            tracer.memory.store(table, key, before.value, before.site)
    with tracer.memory.recording() as journal:
        for part in submodules(module) if is_accelerator(arrival.device) else ():
            _left_behind(tracer, part, module)
    module.skipped = [(table, key, old, table[key]) for (_, key), (table, old) in journal.items() if old]


def _mover(frame: Frame) -> str:
    """Return the sentence that says when a library moves a model, or "" in the user's own code."""
    if type(frame.document) is not Stub:
        return ""
    declared = frame.owner.facts.moves_models if type(frame.owner) is Object else ""
    return declared or f"{frame.document.package} puts the model on a device by itself."


def _left_behind(tracer: Tracer, part: Object, whole: Object) -> None:
    """Note a crossing for each plain attribute that `.to()` skips, since registering it would move it."""
    for name, slot in list(part.attributes.items()) if part.of_class else ():
        if not (site := slot.site) or name in part.buffers or not isinstance(name, str):
            continue
        if getattr(site.document.function_of(site.node), "name", "") != "__init__":
            continue
        value = slot.value
        if (
            type(value) is Tensor
            and value.device == "cpu"
            and not value.has_grad
            and not value.is_parameter
            and not _is_set_twice(slot)
        ):
            tracer.memory.store(part.attributes, name, tracer.cross(value, "buffer", site, part, name), site)
            tracer.flow.crossings[-1].is_shared = _has_another_name(value)
            part.moved_with = whole
        elif type(value) is Container:
            layers = [leaf for leaf in leaves(value) if type(leaf) is Object and is_module(leaf)]
            slots = [place for layer in layers for place in weight_slots(layer)]
            slots += [(value.items, key) for key, item in value.items.items() if getattr(item.value, "is_parameter", 0)]
            tracer.cross_weights(slots, part, "layers", site, name)
            part.moved_with = whole


def _is_set_twice(slot: Slot) -> bool:
    """Return whether another line has assigned the attribute before. A name that is taken cannot be registered."""
    earlier = slot.previous
    while earlier and earlier.site == slot.site:
        earlier = earlier.previous
    return earlier is not None


def _has_another_name(tensor: Tensor) -> bool:
    crossing = tensor.crossing
    return bool(crossing and crossing.is_shared)


@behaviour("retype")
def _retype(tracer: Tracer, call: Call) -> Value:
    """Apply `x.type(torch.LongTensor)`, which is a move as well as a cast."""
    if not (given := call.value(1, "dtype")):
        return PLAIN
    prove((source := call.arguments[0]).value)

    def retyped(kind: Value) -> Value:
        if not (found := tensor_type(kind.name if type(kind) is Symbol else constant(kind))):
            is_dtype = dtype_named(kind) or (type(kind) is Symbol and kind.name == "torch.dtype")
            return cast(tracer, call.site, source, dtype_named(kind)) if is_dtype else tracer.origin(None, call.site)
        result = moved(tracer, call.site, source, Argument(Device(found[0])), found[1])
        result.is_sent_to_cpu = False
        if found[0] == "cpu" and type(source.value) is Tensor and is_accelerator(source.value.device):
            return tracer.cross(result, "cast", call.site)
        return result

    return tracer.each(given, retyped)


@behaviour("get-device")
def _get_device(tracer: Tracer, call: Call) -> Value:
    """Give a tensor's device on CUDA, and elsewhere a plain number: only a GPU's index names a device."""
    tensor = call.arguments[0].value
    is_cuda = type(tensor) is Tensor and kind_of(tensor.device or "") == "cuda"
    return tracer.attribute(tensor, "device", call.site) if is_cuda else PLAIN


@behaviour("move-like")
def _move_like(tracer: Tracer, call: Call) -> Value:
    source, model = call.arguments[0], call.argument(1, "other") or Argument(UNKNOWN)
    prove(source.value)
    return tracer.each(
        model.value, lambda option: moved(tracer, call.site, source, Argument(option), getattr(option, "dtype", None))
    )


@behaviour("to-array")
def _to_array(tracer: Tracer, call: Call) -> Value:
    prove(call.value(0))
    [read] = tracer.operands(call.arguments[0], "host")
    if constant(call.value(None, "force")) is not True:
        tracer.operate(call.site, call.name, [read], gives=False)
    return Array(read.tensor.storage, read.tensor.dtype, read.tensor.rank, call.site, read.tensor.crossing)


@behaviour("pin")
def _pin(tracer: Tracer, call: Call) -> Value:
    tracer.operate(call.site, call.name, tracer.operands(call.arguments[0], "host"), gives=False)
    return tracer.origin("cpu", call.site)
