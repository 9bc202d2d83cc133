"""Operators, views, indexing, gradients and distributions: the calls that compute with tensors."""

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
    """Return the device and the dtype of a type such as `torch.cuda.FloatTensor`."""
    if not isinstance(name, str) or not name.startswith("torch.") or not name.endswith("Tensor"):
        return None
    dtype = pytorch.DTYPES.get(name.rpartition(".")[2].removesuffix("Tensor").lower() or "float")
    return device_named(name.split(".")[1]) or "cpu", dtype


def prove(value: Value | None) -> None:
    """Note that the code uses a value as one tensor, and not as a tuple of them.

    An opaque value stays opaque, since an array or a number could be used in the same way.
    """
    for option in options_of(value) if value else ():
        if type(option) is Tensor and (option.storage.has_to or not option.storage.is_opaque):
            option.storage.is_tensor = True


def imply(value: Value | None) -> None:
    """Note that a value is a tensor, even an opaque one, since the code would fail otherwise."""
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
    """Record an operation whose tensors have to be on one device, and return its result.

    A scalar may stay on the CPU, unless the operation is `strict`.
    """
    operands: list[Operand] = []
    for argument in arguments:
        operands += tracer.operands(argument, is_written=argument is written)
    # Those that may be scalars. If all may be, one of them decides where the result is.
    loose = [operand for operand in operands if not (strict or operand.tensor.rank or operand.is_written)]
    if len(loose) == len(operands):
        loose = sorted(loose, key=lambda operand: (operand.tensor.device == "cpu", not operand.tensor.has_grad))[1:]
    scalars = {id(operand) for operand in loose if operand.tensor.is_scalar or tracer.has_run or tracer.is_dormant}
    operands = [operand._replace(need="lenient") if id(operand) in scalars else operand for operand in operands]
    is_doubtful = any(operand.tensor.device == "cpu" and not operand.tensor.is_scalar for operand in loose)
    if name != "operator":  # where a function takes a number, as `topk` does, a scalar on any device will do
        is_doubtful |= any(operand.tensor.device != "cpu" for operand in loose if operand is not operands[0])
    result = tracer.operate(site, name, operands, is_doubtful=is_doubtful)
    if result and any(given.value is UNKNOWN or _may_have_dimensions(given.value) for given in arguments):
        tracer.flow.operations[-1].has_unknown = True
    if written:
        tracer.write(written.value, site)
    return result


def _may_have_dimensions(value: Value) -> bool:
    """Whether a value is an array that may be no scalar. Such an array mixes only with CPU tensors."""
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
    """Return those of a function's or a layer's arguments that have to be on one device."""
    if name in pytorch.ONLY_THE_FIRST or constant(call.value(None, "check_device")) is False:
        return given[:1]
    if constant(call.value(None, "is_causal")) is True:  # attention may then ignore its mask
        return [argument for argument in given if argument is not call.keywords.get("attn_mask")]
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
    """Tell `max(x)`, a scalar, from `max(x, y)`, which is elementwise, and from `max(x, dim)`, a pair."""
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
    return tracer.each(call.value(0) or UNKNOWN, partial(view, has_grad=False))


def cast(tracer: Tracer, site: Site, source: Argument, dtype: str | None) -> Value:
    """Return a tensor as another dtype. A cast to the dtype that it has gives the same memory."""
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
    """Write to the first argument. The others may be on any device, as the source of `copy_` may."""
    target = call.value(0, "tensor") or UNKNOWN
    tracer.write(target, call.site)
    return target


@behaviour("extract")
def _extract(tracer: Tracer, call: Call) -> Value:
    """Read a tensor into Python numbers, from any device."""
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
    """Pack sequences, whose lengths have to be on the CPU."""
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
    """Record `tensor.data = data`. CPU data in a parameter counts as a mismatch, since its next use would be one."""
    if type(data) is Tensor and data.device == "cpu" and tensor.is_parameter:
        compute(tracer, site, "store", [Argument(tensor), Argument(data)], strict=True)
    tracer.write(tensor, site)


@behaviour("backward")
def _backward(tracer: Tracer, call: Call) -> Value:
    tracer.flow.losses += [tensor.node for tensor in tensors_in(call.arguments[0].value)] if call.arguments else []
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
    tracer.flow.losses += [tensor.node for tensor in tensors_in(outputs.value)]
    if seeds := call.argument(2, "grad_outputs"):
        compute(tracer, call.site, call.name, [outputs, seeds], strict=True)
    gradients = [gradient_of(tracer, tensor) for tensor in tensors_in(inputs.value)]
    return tracer.many(tracer.memory.join(gradients), "tuple")


def gradient_of(tracer: Tracer, tensor: Tensor) -> Tensor:
    """Return a tensor's gradient, which is on its device. A moved copy would have none, so copies are forbidden."""
    forbid_copies(tensor)
    storage = tracer.storage()
    storage.holder, storage.created_at = tracer.flow.globals, tensor.storage.created_at
    shape = {"rank": tensor.rank, "is_scalar": tensor.is_scalar}
    return Tensor(tensor.node, tensor.device, storage, tensor.origin, dtype=tensor.dtype).copy(**shape)


@behaviour("distribution")
def _distribution(tracer: Tracer, call: Call) -> Value:
    parts = [Argument(tracer.field(argument.value, "parameters")) for argument in call.all]
    made = compute(tracer, call.site, call.name, call.all + parts)
    if not made and any(argument.value is UNKNOWN for argument in call.all):
        return UNKNOWN
    made = made or tracer.origin("cpu", call.site, rank=0, is_scalar=True)
    return tracer.instance("distribution", call.site, call.name, parameters=made)


@behaviour("sample")
def _sample(tracer: Tracer, call: Call) -> Value:
    """Call a method of a distribution, which computes where its parameters are."""
    held = ((tracer.field(given.value, "parameters"), given) for given in call.all)
    arguments = [given if parameters is UNKNOWN else Argument(parameters) for parameters, given in held]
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
    """Return the result of `a + b`, `a < b` or `a += b`, where an operand is a tensor."""
    for operand in operands:
        prove(operand.value)
    if any(type(operand.value) is Array and operand.value.rank for operand in operands):
        hosted = [part for operand in operands for part in tracer.operands(operand, "host", operand is written)]
        tracer.operate(site, "operator", hosted, gives=False)
        tracer.write(written.value if written else NONE, site)
        is_a_tensor = any(not part.tensor.storage.is_opaque for part in hosted)
        dtype = "float64" if any(getattr(operand.value, "dtype", None) == "float64" for operand in operands) else None
        return written.value if written else tracer.origin("cpu", site, dtype=dtype) if is_a_tensor else UNKNOWN
    result = compute(tracer, site, "operator", operands, written)
    if written or not result:
        return written.value if written else UNKNOWN
    name = _OPERATORS.get(type(getattr(site.node, "op", None)), "add")
    return infer(result, Call(name, site, tracer.frame, tracer.memory.time, operands, {}))


def _index_operands(tracer: Tracer, indices: list[Argument]) -> list[Operand]:
    """Return the tensors among indices. A scalar is read as a number, from any device."""
    operands = (operand for index in indices for operand in tracer.operands(index, "lenient"))
    return [operand._replace(need="free") if operand.tensor.is_scalar else operand for operand in operands]


def _select(tracer: Tracer, site: Site, name: str, operands: list[Operand], indices: list[Operand]) -> Tensor | None:
    """Record an operation with indices. It is not sure to fail for an index that may be a scalar."""
    is_doubtful = bool(indices) and not any(index.tensor.rank for index in indices if index.tensor.device != "cpu")
    is_doubtful &= operands[0].tensor.device == "cpu"
    return tracer.operate(site, name, operands + indices, is_doubtful=is_doubtful)


def indexed(tracer: Tracer, site: Site, base: Argument, indices: list[Argument], rank: int) -> Value:
    """Return `base[indices]`, which has at least `rank` dimensions. An index may be on the CPU."""
    operands = _index_operands(tracer, indices)
    for index in indices:
        prove(index.value)
    if not operands and not any(type(index.value) in (Array, Container) for index in indices):
        return view(base.value, rank=rank, is_scalar=False)
    prove(base.value)
    result = _select(tracer, site, "index", tracer.operands(base), operands)
    if result and type(base.value) is Tensor:
        result.dtype, result.origin, result.is_scalar = base.value.dtype, base.value.origin, False
        result.rank = max([rank, *(min(operand.tensor.rank, 1) for operand in operands)])
        if operands and not any(operand.tensor.rank for operand in operands):  # a lone number selects, as an `int` does
            share(result, base.value)
            result.is_scalar = base.value.is_vector and len(indices) == 1 and operands[0].tensor.is_scalar
    return result or UNKNOWN


def store_into(tracer: Tracer, site: Site, base: Argument, indices: list[Argument], source: Argument) -> None:
    """Record `base[indices] = source`. A plain slice is filled by a copy, which may cross devices."""
    prove(base.value)
    operands = tracer.operands(base, is_written=True)
    by_tensor = _index_operands(tracer, indices)
    is_scattered = any(operand.tensor.rank for operand in by_tensor)
    is_scattered |= any(type(index.value) is Container for index in indices)
    for given in tracer.operands(source):
        need: Need = "free" if not is_scattered else "lenient" if given.tensor.is_scalar else "together"
        operands.append(given._replace(need=need))
    _select(tracer, site, "store", operands, by_tensor)
    tracer.write(base.value, site)
    if any(type(option) is Array and option.rank for option in options_of(source.value)) and not tracer.has_run:
        store = Call("store", site, tracer.frame, tracer.memory.time, [base, source], {}, is_dormant=tracer.is_dormant)
        tracer.flow.array_stores.append(store)
    if any(tensor.has_grad for tensor in tensors_in(source.value)):
        for target in tensors_in(base.value):
            target.has_grad = True
            for crossing in target.crossing.trail() if target.crossing else ():
                crossing.source.has_grad = True
