"""Data sets and loaders. A data set stays where it is, and each batch is a new tensor."""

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
    operands = [one for argument in arguments for one in tracer.operands(argument, "kept")]
    tracer.operate(call.site, call.name, operands, gives=False)


@behaviour("tensor-dataset")
def _tensor_dataset(tracer: Tracer, call: Call) -> Value:
    _kept(tracer, call, call.arguments)
    if call.is_open:
        return _dataset(tracer, call)
    return _dataset(tracer, call, tensors=tracer.sequence(one.value for one in call.arguments))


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
    """One item of a library's data set."""
    if type(columns := tracer.field(dataset, "tensors")) is Container:
        return tracer.sequence(tracer.element(column, site) for column in columns.values())
    return tracer.element(tracer.field(dataset, "dataset"), site)


def batch_of(tracer: Tracer, loader: Object, site: Site) -> Value:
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
    """What runs in a worker has to stay as it is, so a batch starts anew."""

    def anew(tensor: Tensor) -> Value:
        tracer.operate(site, "collate", tracer.operands(Argument(tensor), "kept"), gives=False)
        made = tracer.origin(tensor.device, tensor.origin, tensor.storage.is_tensor, dtype=tensor.dtype)
        made.rank = tensor.rank
        return made

    return tracer.mapped(batch, anew)


def _collated(tracer: Tracer, sample: Value, site: Site, depth: int = 4) -> Value:
    def collated(one: Value) -> Value:
        if type(one) is Tensor:
            made = _restarted(tracer, one, site)
            assert type(made) is Tensor
            made.rank += 1
            return made
        if type(one) is Container and depth:
            parts = ((key, _collated(tracer, slot.value, site, depth - 1)) for key, slot in one.items.items())
            return tracer.container("dict" if one.sort == "dict" else "list", parts)
        if type(one) is Object and one.role == "record":
            return tracer.mapped(one, collated)
        if isinstance(constant(one), str):
            return PLAIN
        is_numeric = type(one) is Array or (type(one) is Plain and one.dtype) or type(one) is Constant
        origin = one.origin if type(one) is Array and one.origin else site
        return tracer.origin("cpu", origin, bool(is_numeric), dtype=dtype_of(one, "float64"))

    batch = tracer.each(sample, collated)
    options = options_of(batch)
    is_one_tensor = all(type(one) is Tensor and one.device == "cpu" for one in options)
    return options[0] if is_one_tensor else batch


@behaviour("collate")
def _collate(tracer: Tracer, call: Call) -> Value:
    return _collated(tracer, tracer.element(call.value(0) or UNKNOWN, call.site), call.site)
