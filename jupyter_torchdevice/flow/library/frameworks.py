"""fastai, Lightning and transformers, which move models and batches by themselves."""

from ...libraries import frameworks
from ...model.machine import device_named
from ...source import syntax
from ..graph import Call
from ..tracer import Tracer
from ..values import (
    NONE,
    UNKNOWN,
    Argument,
    Array,
    Bound,
    Class,
    Device,
    Function,
    Object,
    Symbol,
    Value,
    constant,
    contents,
    device_of,
    is_module,
    truth,
)
from .moves import move_module, moved
from .registry import behaviour


def _module(value: Value | None) -> Object | None:
    return value if type(value) is Object and is_module(value) else None


def _default(tracer: Tracer) -> str:
    return "cpu" if tracer.setting("framework-accelerator", True) is False else tracer.machine.best


@behaviour("framework-device")
def _framework_device(tracer: Tracer, call: Call) -> Value:
    if given := call.value(0, "use", "use_cuda"):
        tracer.change_setting("framework-accelerator", constant(given) is not False)
    return Device(_default(tracer), call.site)


@behaviour("device-loaders")
def _device_loaders(tracer: Tracer, call: Call) -> Value:
    given = call.value(None, "device")
    device = Device(device_of(given) if given else _default(tracer), call.site)
    return tracer.instance("device-loaders", call.site, call.name, device=device)


@behaviour("redirect-loaders")
def _redirect_loaders(tracer: Tracer, call: Call) -> Value:
    loaders = call.arguments[0].value
    assert type(loaders) is Object
    name = device_of(call.value(1)) if call.last_name == "to" else device_named(call.last_name)
    tracer.memory.store(loaders.attributes, "device", Device(name, call.site))
    return loaders


@behaviour("one-batch")
def _one_batch(tracer: Tracer, call: Call) -> Value:
    return tracer.origin(device_of(tracer.field(call.arguments[0].value, "device")), call.site, is_tensor=False)


@behaviour("learner")
def _learner(tracer: Tracer, call: Call) -> Value:
    model = _module(call.value(1, "model")) if call.last_name == "Learner" else None
    if not model:
        model = tracer.instance("module", None, call.name, "model")
        weight = tracer.origin("cpu", call.site, is_leaf=True, is_parameter=True, has_grad=True)
        tracer.memory.store(model.attributes, "weight", weight)
    model.moved_by = "learner"
    fields = {"dls": call.value(0, "dls") or UNKNOWN, "loss_func": call.value(2, "loss_func") or UNKNOWN}
    return tracer.instance("learner", call.site, call.name, model=model, **fields)


@behaviour("learner-run")
def _learner_run(tracer: Tracer, call: Call) -> Value:
    learner = call.arguments[0].value
    device = device_of(tracer.field(tracer.field(learner, "dls"), "device")) or _default(tracer)
    device = "cpu" if _default(tracer) == "cpu" else device
    if call.last_name.startswith(("fit", "fine_tune")):
        tracer.effect("step", call.site)
    if model := _module(tracer.field(learner, "model")):
        move_module(tracer, model, call.site, Argument(Device(device)), by="learner")
        batch = [
            Argument(tracer.origin(device, call.site, is_tensor=False)) for _ in range(_inputs(tracer, model, call) + 1)
        ]
        output = tracer.invoke(model, call.site, batch[:-1])
        if (loss := tracer.field(learner, "loss_func")) is not UNKNOWN:
            tracer.invoke(loss, call.site, [Argument(output), batch[-1]])
    return (
        tracer.origin("cpu", call.site, is_tensor=False) if call.last_name in ("get_preds", "predict", "tta") else NONE
    )


def _inputs(tracer: Tracer, model: Object, call: Call) -> int:
    forward = tracer.attribute(model, "forward", call.site)
    if type(forward) is Bound and type(function := forward.function) is Function:
        return max(len(syntax.parameters(function.node)) - len(function.defaults) - 1, 1)
    return 1


@behaviour("any-to-array")
def _any_to_array(tracer: Tracer, call: Call) -> Value:
    return Array(tracer.storage(), rank=1)


@behaviour("any-to-cpu")
def _any_to_cpu(tracer: Tracer, call: Call) -> Value:
    home = Argument(Device("cpu"))
    return tracer.mapped(call.value(0) or UNKNOWN, lambda one: moved(tracer, call.site, Argument(one), home))


@behaviour("patch")
def _patch(tracer: Tracer, call: Call) -> Value:
    """It adds a function to the class that its first parameter is annotated with."""
    if type(function := call.value(0)) is not Function:
        return UNKNOWN
    for parameter in function.node.args.args[:1]:
        slot = function.parent.find(syntax.root_name(parameter.annotation or parameter), tracer.memory.time)
        if slot and type(slot.value) is Class:
            tracer.memory.store(slot.value.attributes, getattr(function.node, "name", ""), function)
    return function


@behaviour("trainer")
def _trainer(tracer: Tracer, call: Call) -> Value:
    device = "cpu" if constant(call.value(None, "accelerator")) == "cpu" else tracer.machine.best
    return tracer.instance("trainer", call.site, call.name, device=Device(device, call.site))


@behaviour("trainer-run")
def _trainer_run(tracer: Tracer, call: Call) -> Value:
    target = Argument(tracer.field(call.arguments[0].value, "device"))
    tracer.effect("step" if call.last_name == "fit" else "unknown", call.site)
    if not (model := _module(call.value(1, "model"))):
        return UNKNOWN
    move_module(tracer, model, call.site, target, by="trainer")
    given = call.value(2, "train_dataloaders", "dataloaders", "datamodule")
    if prepare := given and _hook(tracer, given, "setup", call):
        tracer.invoke(prepare, call.site, [Argument(UNKNOWN)])
    for name, source in frameworks.LIGHTNING_STEPS.items():
        step = tracer.attribute(model, name, call.site)
        if type(step) is Bound and type(step.function) is not Symbol:
            own = call.value(3, "val_dataloaders") if name == "validation_step" and call.last_name == "fit" else None
            maker = _hook(tracer, given or model, source, call)
            loader = own or (tracer.invoke(maker, call.site, []) if maker else given)
            batch = tracer.element(loader or UNKNOWN, call.site)
            batch = tracer.origin("cpu", call.site, is_tensor=False) if batch is UNKNOWN else batch
            batch = tracer.mapped(batch, lambda one: moved(tracer, call.site, Argument(one), target))
            tracer.invoke(step, call.site, [Argument(batch)])
    for hook in filter(None, (_hook(tracer, model, name, call) for name in frameworks.LIGHTNING_ENDINGS)):
        tracer.invoke(hook, call.site, [])
    move_module(tracer, model, call.site, Argument(Device("cpu")), by="trainer")
    return UNKNOWN


def _hook(tracer: Tracer, owner: Value, name: str, call: Call) -> Bound | None:
    """The user's own method, in a LightningModule or a LightningDataModule."""
    method = tracer.attribute(owner, name, call.site) if type(owner) is Object and owner.of_class else None
    return method if type(method) is Bound and type(method.function) is Function else None


@behaviour("placing-wrapper")
def _placing_wrapper(tracer: Tracer, call: Call) -> Value:
    """A Trainer of transformers', or a pipeline."""
    model = _module(call.value(0 if call.last_name != "pipeline" else 1, "model"))
    given = call.value(None, "device")
    device = "cpu" if constant(given) == -1 else device_of(given) if given else tracer.machine.best
    if truth(tracer.field(call.value(1, "args"), "use_cpu")):
        device = "cpu"
    if model:
        move_module(tracer, model, call.site, Argument(Device(device)), by="placing-wrapper")
    fields = {"dataset": call.value(None, "train_dataset") or UNKNOWN, "device": Device(device)}
    if collate := call.value(None, "data_collator"):
        fields["collate_fn"] = collate
    return tracer.instance("placing-wrapper", call.site, call.name, model=model or UNKNOWN, **fields)


@behaviour("wrapper-run")
def _wrapper_run(tracer: Tracer, call: Call) -> Value:
    from_data = tracer.instance("loader", call.site)
    wrapper = call.arguments[0].value
    assert type(wrapper) is Object
    from_data.attributes = wrapper.attributes
    target = Argument(tracer.field(wrapper, "device"))
    tracer.mapped(tracer.element(from_data, call.site), lambda one: moved(tracer, call.site, Argument(one), target))
    tracer.effect("step" if call.last_name == "train" else "unknown", call.site)
    return UNKNOWN


@behaviour("options")
def _options(tracer: Tracer, call: Call) -> Value:
    return tracer.instance("other", call.site, call.name, **{name: one.value for name, one in call.keywords.items()})


@behaviour("tokenizer")
def _tokenizer(tracer: Tracer, call: Call) -> Value:
    return tracer.instance("tokenizer", call.site, call.name)


@behaviour("encode")
def _encode(tracer: Tracer, call: Call) -> Value:
    if constant(call.value(None, "return_tensors")) != "pt":
        return UNKNOWN
    ids = tracer.origin("cpu", call.site, dtype="int64", rank=2)
    if call.last_name in ("encode", "apply_chat_template"):
        return ids
    encoding = tracer.many(ids, "dict")
    encoding.has_to = True
    return encoding


@behaviour("encoding")
def _encoding(tracer: Tracer, call: Call) -> Value:
    encoding = tracer.invoke(Symbol("builtins.dict"), call.site, call.arguments[:1])
    contents(encoding).has_to = True
    return encoding
