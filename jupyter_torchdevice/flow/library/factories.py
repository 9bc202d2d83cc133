"""The calls that make a new tensor: from sizes, from data, or like another."""

from ...libraries import pytorch
from ...libraries.missing_operators import MISSING_OPERATORS
from ..graph import Call
from ..tracer import Tracer
from ..values import (
    UNKNOWN,
    Argument,
    Array,
    Constant,
    Container,
    Plain,
    Tensor,
    Value,
    constant,
    device_of,
    is_none,
    is_opaque,
    is_plain,
    leaves,
    tensors_in,
)
from .moves import redirectable, sent
from .registry import behaviour
from .results import count_sizes, dtype_named
from .tensors import compute, imply, tensor_type


def _made(tracer: Tracer, call: Call, like: Tensor | None = None, **facts: object) -> Tensor:
    """Return a new tensor on the device that the call names, or else where `like` is, or else on the default one."""
    given = call.keywords.get("device")
    given = given if given and not is_none(given.value) else None
    if given:
        made = sent(tracer, call.site, given)
    elif like:
        made = Tensor(like.node, like.device, tracer.storage(), call.site, is_sent_to_cpu=like.is_sent_to_cpu)
        made.is_guessed = like.is_guessed
    else:
        made = tracer.origin(None if call.may_name_more else tracer.setting("device", "cpu"), call.site)
    for name, fact in facts.items():
        setattr(made, name, fact)
    if "dtype" in call.keywords and not is_none(call.keywords["dtype"].value):
        made.dtype = dtype_named(call.value(None, "dtype"))
    if call.last_name in pytorch.RANDOM:
        tracer.effect("random", call.site)
    tracer.transfer(call.site, call.argument(0), made.device, made.dtype)
    is_tied = any(name in call.keywords for name in ("out", "pin_memory"))
    is_tied |= call.last_name in MISSING_OPERATORS["mps"]
    if made.device == "cpu" and given and call.last_name not in pytorch.RANDOM:
        made = redirectable(tracer, made, call.site, given)
    elif made.device == "cpu" and not is_tied and not like and "device" not in call.keywords:
        made = tracer.cross(made, "factory", call.site)
    if constant(call.value(None, "requires_grad")) is True:
        made.is_leaf = made.has_grad = True
    return made


@behaviour("factory")
def _factory(tracer: Tracer, call: Call) -> Value:
    name, sizes = call.last_name, [argument.value for argument in call.arguments]
    shape = next((size for size in sizes if type(size) is Container), call.value(None, "size"))
    rank = len(shape.items) if type(shape) is Container else 1
    if not shape and name in ("zeros", "ones", "empty", "rand", "randn"):
        rank = max(len(sizes), 1)
    dtype = "int64" if name in ("randint", "randperm") else tracer.setting("dtype", "float32")
    dtype = None if name in ("arange", "range", "full", "sparse_coo_tensor") else dtype
    is_vector = name in ("arange", "linspace", "logspace", "randperm")
    return _made(tracer, call, dtype=dtype, rank=2 if name == "eye" else rank, is_scalar=not rank, is_vector=is_vector)


def rank_of(data: Value) -> int:
    """Return the least rank of a tensor or an array that is made from some data."""
    if type(data) is Container:
        return 1 + min(map(rank_of, data.values()), default=0)
    return data.rank if type(data) is Tensor or type(data) is Array else 0


def is_number(data: Value) -> bool:
    is_real = type(data) is Plain and data.dtype == "float64"
    return is_real or type(constant(data)) in (int, float, bool) or getattr(data, "is_scalar", False)


def dtype_of(data: Value, of_floats: str | None) -> str | None:
    """Return the dtype of a tensor or an array that is made from some data. Python's floats become `of_floats`."""
    found: set[str | None] = set()
    for leaf in leaves(data):
        kind = {float: of_floats, int: "int64", bool: "bool"}.get(type(constant(leaf)))
        dtype = leaf.dtype if isinstance(leaf, Tensor | Array | Plain) else kind
        found.add(of_floats if type(leaf) is Plain and dtype == "float64" else dtype)
    return found.pop() if len(found) == 1 else "float64" if "float64" in found else None


@behaviour("copying-factory")
def _copying_factory(tracer: Tracer, call: Call) -> Value:
    data = call.value(0, "data") or UNKNOWN
    like = data if type(data) is Tensor and data.storage.is_tensor else None
    dtype = dtype_of(data, tracer.setting("dtype", "float32"))
    if call.last_name == "tensor_of_singles" and dtype == "float64":
        dtype = "float32"
    made = _made(tracer, call, like, dtype=dtype, rank=rank_of(data), is_scalar=is_number(data))
    if type(data) is Array and data.dtype == "float64" and data.origin:
        made.origin = data.origin
    return made


@behaviour("from-array")
def _from_array(tracer: Tracer, call: Call) -> Value:
    data = call.value(0)
    made = tracer.origin("cpu", call.site)
    if type(data) is Array:
        made.dtype, made.rank, made.is_scalar = data.dtype, max(data.rank, not data.is_scalar), data.is_scalar
    return made


@behaviour("from-foreign-memory")
def _from_foreign_memory(tracer: Tracer, call: Call) -> Value:
    """Make a tensor of a buffer that its owner may write to at any time."""
    made = tracer.origin("cpu", call.site, dtype=dtype_named(call.value(None, "dtype")))
    made.storage.is_foreign = True
    return made


@behaviour("like-factory")
def _like_factory(tracer: Tracer, call: Call) -> Value:
    imply(model := call.value(0, "input") or UNKNOWN)

    def like(source: Value) -> Value:
        if type(source) is not Tensor:
            return _made(tracer, call) if "device" in call.keywords else UNKNOWN
        rank = rank_of(call.value(1) or UNKNOWN) if call.last_name == "new_tensor" else count_sizes(call, 1)
        shape = {"rank": rank} if call.is_method else {"rank": source.rank, "is_scalar": source.is_scalar}
        return _made(tracer, call, source, dtype=source.dtype, **shape)

    return tracer.each(model, like)


@behaviour("typed-constructor")
def _typed_constructor(tracer: Tracer, call: Call) -> Value:
    """Call a class such as `torch.cuda.FloatTensor`, whose name gives the device and the dtype."""
    device, dtype = tensor_type(call.name) or ("cpu", None)
    device = device_of(call.value(None, "device")) or device  # it raises unless that is the type's own
    data = UNKNOWN if is_opaque(call.value(0)) else call.value(0) or UNKNOWN
    if type(data) is Tensor and call.name == "torch.Tensor":
        return data
    if type(data) is Tensor and device == "cpu":  # it takes only a tensor of its own type
        tracer.operate(call.site, call.name, tracer.operands(call.arguments[0], "host"), gives=False)
    tracer.transfer(call.site, None, device, dtype)
    is_shape = all(is_plain(argument.value) for argument in call.arguments)
    return tracer.origin(
        device, call.site, dtype=dtype, rank=max(len(call.arguments) if is_shape else rank_of(data), 1)
    )


@behaviour("sampler")
def _sampler(tracer: Tracer, call: Call) -> Value:
    """Call `torch.normal`, which computes if it is given a tensor, and is a factory if it is given a size."""
    if any(tensors_in(argument.value) for argument in call.all):
        tracer.effect("random", call.site)
        return compute(tracer, call.site, call.name, call.all) or UNKNOWN
    return _factory(tracer, call) if call.argument(2, "size") else UNKNOWN


@behaviour("parameter", "variable")
def _wrapper(tracer: Tracer, call: Call) -> Value:
    """Wrap a tensor as a `Parameter`, a `Variable` or a `Buffer`, which moves with its module but is not trained."""
    is_parameter = call.behaviour == "parameter"
    trains = constant(call.value(1, "requires_grad") or Constant(call.last_name == "Parameter")) is True

    def wrapped(data: Value) -> Value:
        if type(data) is not Tensor:
            return tracer.origin(None, call.site, is_parameter=True, is_leaf=True) if is_parameter else UNKNOWN
        made = data.copy()
        made.storage.is_tensor = True
        made.is_parameter, made.is_leaf = is_parameter, trains or is_parameter
        made.has_grad = trains or (data.has_grad and not is_parameter)
        return made

    return tracer.each((call.argument(0, "data") or Argument(UNKNOWN)).value, wrapped)
