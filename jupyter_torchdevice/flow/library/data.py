"""Behaviours of data sets and loaders. A data set stays where it is, and each batch is a new tensor."""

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
    Function,
    Object,
    Plain,
    Tensor,
    Value,
    constant,
    options_of,
)
from .factories import dtype_of
from .registry import behaviour


def _dataset(tracer: Tracer, call: Call, **fields: Value) -> Object:
    return tracer.instance("dataset", call.site, call.name, **fields)


def _kept(tracer: Tracer, call: Call, arguments: list[Argument]) -> None:
    """Record that a call keeps these tensors, which have to stay on their device."""
    operands = [operand for argument in arguments for operand in tracer.operands(argument, "kept")]
    tracer.operate(call.site, call.name, operands, gives=False)


@behaviour("tensor-dataset")
def _tensor_dataset(tracer: Tracer, call: Call) -> Value:
    _kept(tracer, call, call.arguments)
    if call.is_open:
        return _dataset(tracer, call)
    return _dataset(tracer, call, tensors=tracer.sequence(argument.value for argument in call.arguments))


@behaviour("subset")
def _subset(tracer: Tracer, call: Call) -> Value:
    whole = call.value(0, "dataset", "datasets") or UNKNOWN
    return _dataset(tracer, call, dataset=tracer.element(whole, call.site) if "Concat" in call.name else whole)


@behaviour("split")
def _split(tracer: Tracer, call: Call) -> Value:
    return tracer.many(_subset(tracer, call))


@behaviour("loader")
def _loader(tracer: Tracer, call: Call) -> Value:
    _kept(tracer, call, call.arguments[:1])
    fields = {"dataset": call.value(0, "dataset") or UNKNOWN, "batch_size": PLAIN}
    if collate := call.value(None, "collate_fn"):
        fields["collate_fn"] = collate
    return tracer.instance("loader", call.site, call.name, **fields)


def sample_of(tracer: Tracer, dataset: Object, site: Site) -> Value:
    """Return one item of a library's data set."""
    if type(columns := tracer.field(dataset, "tensors")) is Container:
        return tracer.sequence(tracer.element(column, site) for column in columns.values())
    return tracer.element(tracer.field(dataset, "dataset"), site)


def batch_of(tracer: Tracer, loader: Object, site: Site) -> Value:
    """Return one batch of a loader."""
    sample = tracer.element(tracer.field(loader, "dataset"), site)
    collate = loader.attributes.get("collate_fn")
    if not collate or (constant(collate.value) is None and type(collate.value) is Constant):
        return _collated(tracer, sample, site)
    batch = (
        tracer.invoke(collate.value, site, [Argument(tracer.many(sample))]) if collate.value is not PLAIN else UNKNOWN
    )
    if batch is UNKNOWN or batch is PLAIN:  # a library's collator gives tensors on the CPU
        return UNKNOWN if type(collate.value) is Function else tracer.origin("cpu", site, is_tensor=False)
    return _restarted(tracer, batch, site)


def _restarted(tracer: Tracer, batch: Value, site: Site) -> Value:
    """Return a batch with a new origin for each tensor, so that no transfer is written in a worker's code."""

    def anew(tensor: Tensor) -> Value:
        tracer.operate(site, "collate", tracer.operands(Argument(tensor), "kept"), gives=False)
        made = tracer.origin(tensor.device, tensor.origin, tensor.storage.is_tensor, dtype=tensor.dtype)
        made.rank = tensor.rank
        return made

    return tracer.mapped(batch, anew)


def _collated(tracer: Tracer, sample: Value, site: Site, depth: int = 4) -> Value:
    """Return the batch that the default collator makes of samples like this one."""

    def collated(value: Value) -> Value:
        if type(value) is Tensor:
            made = _restarted(tracer, value, site)
            assert type(made) is Tensor
            made.rank += 1
            return made
        if type(value) is Container and depth:
            parts = ((key, _collated(tracer, slot.value, site, depth - 1)) for key, slot in value.items.items())
            return tracer.container("dict" if value.sort == "dict" else "list", parts)
        if type(value) is Object and value.role == "record":
            return tracer.mapped(value, collated)
        if isinstance(constant(value), str):
            return PLAIN
        is_numeric = type(value) is Array or (type(value) is Plain and value.dtype) or type(value) is Constant
        origin = value.origin if type(value) is Array and value.origin else site
        return tracer.origin("cpu", origin, bool(is_numeric), dtype=dtype_of(value, "float64"))

    batch = tracer.each(sample, collated)
    options = options_of(batch)
    is_one_tensor = all(type(option) is Tensor and option.device == "cpu" for option in options)
    return options[0] if is_one_tensor else batch


@behaviour("collate")
def _collate(tracer: Tracer, call: Call) -> Value:
    return _collated(tracer, tracer.element(call.value(0) or UNKNOWN, call.site), call.site)
