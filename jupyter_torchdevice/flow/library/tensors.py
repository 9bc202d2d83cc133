"""Computing with tensors."""

import ast
from collections.abc import Iterator
from functools import partial

from ...libraries import pytorch
from ...libraries.results import RESHAPE_IN_PLACE
from ...model.machine import device_named
from ...source.site import Site
from ..graph import Call, Need, Operand, forbid_copies
from ..tracer import Tracer
from ..values import (
    NONE,
    PLAIN,
    UNKNOWN,
    Argument,
    Array,
    Constant,
    Container,
    Plain,
    Tensor,
    Value,
    constant,
    is_opaque,
    is_plain,
    options_of,
    tensors_in,
)
from . import hooks
from .registry import behaviour
from .results import infer
from .sharing import share, works_in_place


def tensor_type(name: object) -> tuple[str, str | None] | None:
    """The device and the dtype of a type such as `torch.cuda.FloatTensor`."""
    if not isinstance(name, str) or not name.startswith("torch.") or not name.endswith("Tensor"):
        return None
    dtype = pytorch.DTYPES.get(name.rpartition(".")[2].removesuffix("Tensor").lower() or "float")
    return device_named(name.split(".")[1]) or "cpu", dtype


def prove(value: Value | None) -> None:
    """The code takes it for a tensor and not for a tuple of them. What is opaque could be an array or a number too."""
    for option in options_of(value) if value else ():
        if type(option) is Tensor and (option.storage.has_to or not option.storage.is_opaque):
            option.storage.is_tensor = True


def imply(value: Value | None) -> None:
    """The code would fail unless it is a tensor, so it is one."""
    for option in options_of(value) if value else ():
        if type(option) is Tensor:
            option.storage.is_tensor = True


def compute(
    tracer: Tracer,
    site: Site,
    name: str,
    arguments: list[Argument],
    written: Argument | None = None,
    strict: bool = False,
) -> Tensor | None:
    """An operation whose tensors have to meet. A scalar may stay on the CPU, unless the operation is `strict`."""
    operands: list[Operand] = []
    for argument in arguments:
        operands += tracer.operands(argument, is_written=argument is written)
    loose = [one for one in operands if one.tensor.rank == 0 and not strict and not one.is_written]
    if len(loose) == len(operands):  # one of them decides where the result is
        loose = sorted(loose, key=lambda one: (one.tensor.device == "cpu", not one.tensor.has_grad))[1:]
    scalars = [one for one in loose if one.tensor.is_scalar or tracer.has_run or tracer.is_dormant]
    operands = [one._replace(need="lenient") if any(one is other for other in scalars) else one for one in operands]
    is_doubtful = any(one.tensor.device == "cpu" and not one.tensor.is_scalar for one in loose)
    # Where a function takes a number, as `topk` does, a scalar on any device will do.
    is_doubtful |= name != "operator" and any(one.tensor.device != "cpu" for one in loose if one is not operands[0])
    tracer.uncertainty += is_doubtful
    result = tracer.operate(site, name, operands)
    tracer.uncertainty -= is_doubtful
    if result and any(one.value is UNKNOWN or _may_have_dimensions(one.value) for one in arguments):
        tracer.flow.operations[-1].has_unknown = True
    if written:
        tracer.write(written.value, site)
    return result


def _may_have_dimensions(value: Value) -> bool:
    """Of an array. One that has any meets only CPU tensors."""
    return type(value) is Array and not value.is_scalar


def _computed(tracer: Tracer, call: Call, operator: str = "") -> Value:
    """Record a call's operation, and return a new tensor, or the one that the call writes to."""
    name = call.last_name
    written = call.argument(0, "input") if works_in_place(call) else call.keywords.get("out")
    (prove if call.is_method else imply)(call.value(0))
    if name.rstrip("_") in pytorch.RANDOM or "dropout" in name:
        tracer.effect("random", call.site)
    is_strict = call.behaviour in ("strict", "loss", "comparison")
    result = compute(tracer, call.site, call.name, meeting(call.name, call.all, call), written, is_strict)
    if written:
        return _forget_shape(written.value) if name in RESHAPE_IN_PLACE else written.value
    if not result:
        return PLAIN if all(is_plain(argument.value) for argument in call.all) else UNKNOWN
    if "max_pool" in name and any(constant(argument.value) is True for argument in call.all):  # as `return_indices`
        result.storage.is_tensor = False
    return infer(result, call, operator)


@behaviour("compute", "strict")
def _compute(tracer: Tracer, call: Call) -> Value:
    return _computed(tracer, call)


def _forget_shape(tensor: Value) -> Value:
    """Drop what is known of a tensor's shape, under each name that the tensor has."""
    for alias in _aliases(tensor):
        alias.rank, alias.is_scalar, alias.is_vector = 0, False, False
    return tensor


def _aliases(tensor: Value) -> Iterator[Tensor]:
    """Yield a tensor, and the same tensor as it was under the names that it has passed through."""
    while type(tensor) is Tensor:
        yield tensor
        tensor = tensor.crossing.source if tensor.crossing and tensor.crossing.is_shared else NONE


def meeting(name: str, given: list[Argument], call: Call) -> list[Argument]:
    """Those of a function's or a layer's arguments that have to be on one device."""
    if name in pytorch.ONLY_THE_FIRST or constant(call.value(None, "check_device")) is False:
        return given[:1]
    if constant(call.value(None, "is_causal")) is True:  # attention may then ignore its mask
        return [one for one in given if one is not call.keywords.get("attn_mask")]
    return given


@behaviour("loss")
def _loss(tracer: Tracer, call: Call) -> Value:
    for argument in call.arguments[:2]:
        imply(argument.value)
    for argument in call.all:
        prove(argument.value)
    return _computed(tracer, call)


@behaviour("extreme")
def _extreme(tracer: Tracer, call: Call) -> Value:
    """`max(x)` is a scalar, `max(x, y)` is elementwise, and `max(x, dim)` is a pair."""
    if (second := call.value(1, "dim", "axis", "other")) is None:
        return _computed(tracer, call, "amax")
    return _computed(tracer, call) if tensors_in(second) else _several(tracer, call)


@behaviour("several")
def _several(tracer: Tracer, call: Call) -> Value:
    """Return what may be a tuple of tensors, as `topk` gives."""
    result = _computed(tracer, call)
    if type(result) is Tensor and not works_in_place(call):
        result.storage.is_tensor, result.is_scalar, result.rank, result.dtype = False, False, 1, None
    return result


@behaviour("comparison")
def _comparison(tracer: Tracer, call: Call) -> Value:
    _computed(tracer, call)
    return PLAIN


def view(whole: Value, **facts: object) -> Value:
    """Return another tensor with the same storage, and these facts."""
    if type(whole) is not Tensor:
        return UNKNOWN
    prove(whole)
    return whole.copy(is_leaf=False, is_parameter=False, is_vector=whole.is_vector and "rank" not in facts, **facts)


def _viewed(call: Call, whole: Value) -> Value:
    """Return the view that a call makes of a tensor."""
    made = view(whole)
    return infer(made, call) if type(made) is Tensor else made


@behaviour("view")
def _view(tracer: Tracer, call: Call) -> Value:
    return tracer.each(call.value(0, "input") or UNKNOWN, partial(_viewed, call))


@behaviour("pieces")
def _pieces(tracer: Tracer, call: Call) -> Value:
    def pieces_of(whole: Value) -> Value:
        piece = _viewed(call, whole) if call.last_name == "unbind" else view(whole)
        return tracer.many(piece, "tuple") if type(whole) is Tensor else UNKNOWN

    if call.last_name == "tensor_split":
        _read_on_host(tracer, call, call.argument(1, "tensor_indices_or_sections"))
    return tracer.each(call.value(0, "input", "tensor") or UNKNOWN, pieces_of)


@behaviour("view-of-each")
def _view_of_each(tracer: Tracer, call: Call) -> Value:
    """Return a view of each tensor. Those of `meshgrid` have to meet, and may come in a list."""
    given = tracer.sequence(argument.value for argument in call.arguments)
    if call.last_name != "meshgrid":
        return tracer.mapped(given, lambda whole: view(whole, rank=whole.rank, is_scalar=False))
    compute(tracer, call.site, call.name, call.arguments, strict=True)
    axes = listed if type(listed := call.value(0)) is Container else given
    return tracer.mapped(axes, partial(view, rank=max(len(axes.items), 1), is_scalar=False))


@behaviour("detach")
def _detach(tracer: Tracer, call: Call) -> Value:
    return tracer.each(call.value(0) or UNKNOWN, lambda one: view(one, has_grad=False))


def cast(tracer: Tracer, site: Site, source: Argument, dtype: str | None) -> Value:
    """To the type that it has, a cast gives the tensor itself."""
    if type(source.value) is not Tensor:
        return UNKNOWN
    tracer.transfer(site, source, source.value.device, dtype)
    if source.value.is_leaf and dtype == source.value.dtype:
        return source.value
    tensor = source.value
    facts = {"dtype": dtype, "has_grad": tensor.has_grad and (dtype is None or "float" in dtype)}
    if is_opaque(tensor):  # a model has casts too
        return tensor.copy(**facts)
    if dtype and tensor.dtype not in (None, dtype):
        return view(tensor, storage=tracer.storage(), crossing=None, **facts)
    return view(tensor, **facts)


@behaviour("cast")
def _cast(tracer: Tracer, call: Call) -> Value:
    return cast(tracer, call.site, call.arguments[0], pytorch.DTYPES[call.last_name])


@behaviour("fill")
def _fill(tracer: Tracer, call: Call) -> Value:
    """`copy_` reads from any device."""
    target = call.value(0, "tensor") or UNKNOWN
    tracer.write(target, call.site)
    return target


@behaviour("extract")
def _extract(tracer: Tracer, call: Call) -> Value:
    prove(call.value(0))
    tracer.operate(call.site, call.name, tracer.operands(call.arguments[0], "free"), gives=False)
    return PLAIN


@behaviour("describe")
def _describe(tracer: Tracer, call: Call) -> Value:
    prove(call.value(0) if call.is_method else None)
    return Plain("int64")


def _read_on_host(tracer: Tracer, call: Call, sizes: Argument | None) -> None:
    if sizes:
        prove(sizes.value)
        tracer.operate(call.site, call.name, tracer.operands(sizes, "host"), gives=False)


@behaviour("second-on-host")
def _second_on_host(tracer: Tracer, call: Call) -> Value:
    _read_on_host(tracer, call, call.argument(1, "lengths"))
    first = call.argument(0, "input")
    result = first and compute(tracer, call.site, call.name, [first])
    if result:
        result.storage.is_tensor = False
    return result or UNKNOWN


@behaviour("make-trainable")
def _make_trainable(tracer: Tracer, call: Call) -> Value:
    tensor = call.arguments[0].value
    is_on = constant(call.value(1, "requires_grad") or Constant(True)) is not False
    return set_trainable(tracer, tensor, is_on, call.site)


def set_trainable(tracer: Tracer, tensor: Value, is_on: bool, site: Site) -> Value:
    """Set a tensor's `requires_grad` in place, under each name that the tensor has."""
    if type(tensor) is Tensor and not tensor.is_leaf:
        tracer.write(tensor, site)
        for alias in _aliases(tensor) if is_on else ():
            alias.storage.is_tensor = alias.has_grad = alias.is_leaf = True
    return tensor


def replace_data(tracer: Tracer, site: Site, tensor: Tensor, data: Value) -> None:
    """`tensor.data = data`. It is no error to take the tensor to another device so, but what follows would be."""
    if type(data) is Tensor and data.device == "cpu" and tensor.is_parameter:
        compute(tracer, site, "store", [Argument(tensor), Argument(data)], strict=True)
    tracer.write(tensor, site)


@behaviour("backward")
def _backward(tracer: Tracer, call: Call) -> Value:
    tracer.flow.losses += [one.node for one in tensors_in(call.arguments[0].value)] if call.arguments else []
    tracer.effect("backward", call.site)
    if len(call.all) > 1:
        compute(tracer, call.site, call.name, call.all, strict=True)
    hooks.in_backward(tracer, call.site)
    return NONE


@behaviour("gradient")
def _gradient(tracer: Tracer, call: Call) -> Value:
    outputs, inputs = call.argument(0, "outputs"), call.argument(1, "inputs")
    if not outputs or not inputs:
        return UNKNOWN
    tracer.flow.losses += [one.node for one in tensors_in(outputs.value)]
    if seeds := call.argument(2, "grad_outputs"):
        compute(tracer, call.site, call.name, [outputs, seeds], strict=True)
    gradients = [gradient_of(tracer, one) for one in tensors_in(inputs.value)]
    return tracer.many(tracer.memory.join(gradients), "tuple")


def gradient_of(tracer: Tracer, tensor: Tensor) -> Tensor:
    """It is where its tensor is. A moved copy would have none of its own."""
    forbid_copies(tensor)
    storage = tracer.storage()
    storage.holder, storage.created_at = tracer.flow.globals, tensor.storage.created_at
    shape = {"rank": tensor.rank, "is_scalar": tensor.is_scalar}
    return Tensor(tensor.node, tensor.device, storage, tensor.origin, dtype=tensor.dtype).copy(**shape)


@behaviour("distribution")
def _distribution(tracer: Tracer, call: Call) -> Value:
    parts = [Argument(tracer.field(one.value, "parameters")) for one in call.all]
    made = compute(tracer, call.site, call.name, call.all + parts)
    if not made and any(one.value is UNKNOWN for one in call.all):
        return UNKNOWN
    made = made or tracer.origin("cpu", call.site, rank=0, is_scalar=True)
    return tracer.instance("distribution", call.site, call.name, parameters=made)


@behaviour("sample")
def _sample(tracer: Tracer, call: Call) -> Value:
    held = ((tracer.field(one.value, "parameters"), one) for one in call.all)
    arguments = [one if parameters is UNKNOWN else Argument(parameters) for parameters, one in held]
    result = compute(tracer, call.site, call.name, arguments)
    if result and "sample" in call.last_name:
        tracer.effect("random", call.site)
        result.has_grad &= call.last_name == "rsample"
        result.is_scalar, result.rank = False, max(result.rank - 1, len(call.all) > 1)
    return result or UNKNOWN


# ---- Operators

# For a result's rank and dtype, all other operators are like `add`.
_OPERATORS: dict[type, str] = {
    ast.Div: "div",
    ast.MatMult: "matmul",
    **dict.fromkeys((ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert), "bitwise_and"),
}


def arithmetic(tracer: Tracer, site: Site, operands: list[Argument], written: Argument | None = None) -> Value:
    """`a + b`, `a < b` or `a += b`, where one of them is a tensor."""
    for operand in operands:
        prove(operand.value)
    if any(type(one.value) is Array and one.value.rank for one in operands):
        hosted = [one for operand in operands for one in tracer.operands(operand, "host", operand is written)]
        tracer.operate(site, "operator", hosted, gives=False)
        tracer.write(written.value if written else NONE, site)
        is_a_tensor = any(not one.tensor.storage.is_opaque for one in hosted)
        dtype = "float64" if any(getattr(one.value, "dtype", None) == "float64" for one in operands) else None
        return written.value if written else tracer.origin("cpu", site, dtype=dtype) if is_a_tensor else UNKNOWN
    result = compute(tracer, site, "operator", operands, written)
    if written or not result:
        return written.value if written else UNKNOWN
    name = _OPERATORS.get(type(getattr(site.node, "op", None)), "add")
    return infer(result, Call(name, site, tracer.frame, tracer.memory.time, operands, {}))


def _index_operands(tracer: Tracer, indices: list[Argument]) -> list[Operand]:
    """A scalar is read as a number, from any device."""
    operands = (one for index in indices for one in tracer.operands(index, "lenient"))
    return [one._replace(need="free") if one.tensor.is_scalar else one for one in operands]


def _select(tracer: Tracer, site: Site, name: str, operands: list[Operand], indices: list[Operand]) -> Tensor | None:
    """An operation with indices. One that may be a scalar may be anywhere."""
    is_doubtful = bool(indices) and not any(one.tensor.rank for one in indices if one.tensor.device != "cpu")
    is_doubtful &= operands[0].tensor.device == "cpu"
    tracer.uncertainty += is_doubtful
    result = tracer.operate(site, name, operands + indices)
    tracer.uncertainty -= is_doubtful
    return result


def indexed(tracer: Tracer, site: Site, base: Argument, indices: list[Argument], rank: int) -> Value:
    """`base[indices]`, which has at least `rank` dimensions. An index may be on the CPU."""
    operands = _index_operands(tracer, indices)
    for index in indices:
        prove(index.value)
    if not operands and not any(type(index.value) in (Array, Container) for index in indices):
        return view(base.value, rank=rank, is_scalar=False)
    prove(base.value)
    result = _select(tracer, site, "index", tracer.operands(base), operands)
    if result and type(base.value) is Tensor:
        result.dtype, result.origin, result.is_scalar = base.value.dtype, base.value.origin, False
        result.rank = max([rank, *(min(one.tensor.rank, 1) for one in operands)])
        if operands and not any(one.tensor.rank for one in operands):  # a lone number selects, as an `int` does
            share(result, base.value)
    return result or UNKNOWN


def store_into(tracer: Tracer, site: Site, base: Argument, indices: list[Argument], source: Argument) -> None:
    """`base[indices] = source`. A plain slice is filled by a copy, which may cross devices."""
    prove(base.value)
    operands = tracer.operands(base, is_written=True)
    by_tensor = _index_operands(tracer, indices)
    is_scattered = any(one.tensor.rank for one in by_tensor) or any(type(one.value) is Container for one in indices)
    for given in tracer.operands(source):
        need: Need = "free" if not is_scattered else "lenient" if given.tensor.is_scalar else "together"
        operands.append(given._replace(need=need))
    _select(tracer, site, "store", operands, by_tensor)
    tracer.write(base.value, site)
    if any(type(one) is Array and one.rank for one in options_of(source.value)) and not tracer.has_run:
        store = Call("store", site, tracer.frame, tracer.memory.time, [base, source], {}, is_dormant=tracer.is_dormant)
        tracer.flow.array_stores.append(store)
    if any(one.has_grad for one in tensors_in(source.value)):
        for target in tensors_in(base.value):
            target.has_grad = True
            for crossing in target.crossing.trail() if target.crossing else ():
                crossing.source.has_grad = True
