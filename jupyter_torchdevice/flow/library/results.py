"""Work out a result's least rank and its dtype, by the rules that libraries/results.py gives each operator."""

from collections.abc import Sequence

from ...libraries import pytorch
from ...libraries.results import rules_for
from ..graph import Call
from ..values import Constant, Container, Plain, Symbol, Tensor, Value, constant, is_none, is_plain, tensors_in


def dtype_named(value: Value | None) -> str | None:
    """Return the dtype that a value such as `torch.float32`, `np.float32`, `float` or `"float32"` names."""
    if type(value) is Symbol and value.name == "builtins.float":
        return "float64"
    name = value.name if type(value) is Symbol else constant(value)
    return pytorch.DTYPES.get(name.rpartition(".")[2]) if isinstance(name, str) else None


def infer(result: Tensor, call: Call, name: str = "") -> Tensor:
    """Give a new tensor the rank and the dtype that the call's operator, or the one named, gives it.

    The tensor comes with the highest rank of the operands, and with their promoted dtype.
    """
    rank_rule, dtype_rule = rules_for(name or call.name)
    inputs = tensors_in(call.value(0, "input", "tensors") or result) or [result]
    if rank_rule == "same":
        result.rank, result.is_vector = min(tensor.rank for tensor in inputs), _is_vector(inputs)
    elif rank_rule == "broadcast":
        result.is_vector = _is_vector([argument.value for argument in call.all])
    else:
        result.rank = _least_rank(rank_rule, call, min(tensor.rank for tensor in inputs))
        result.is_scalar, result.is_vector = _is_scalar(rank_rule, call), False
    result.dtype = _dtype(dtype_rule, call, result.dtype, inputs)
    result.has_grad &= dtype_rule not in ("bool", "int64")
    return result


def _least_rank(rule: str, call: Call, rank: int) -> int:
    """Return how many dimensions the result surely has, if the first argument has `rank`."""
    match rule:
        case "same, and no scalar":
            return max(rank, 1)
        case "one more":
            return rank + 1
        case "no scalar":
            return 1
        case "fewer":
            dims = call.value(1, "dim")
            return max(rank - _count(dims), 0) if dims or call.last_name != "squeeze" else 0
        case "product":
            ranks = [tensor.rank for argument in call.all for tensor in tensors_in(argument.value)]
            return max(max(ranks, default=0) - (min(ranks, default=0) < 2), 0)
        case "sizes":
            return count_sizes(call, rank)
        case "like another":
            return min((tensor.rank for tensor in tensors_in(call.all[-1].value)), default=min(rank, 1))
        case "reduction":
            return _reduced_rank(call, rank)
        case "loss":
            return int(rank > 1 and not _is_scalar(rule, call))
    return 0


def _is_scalar(rule: str, call: Call) -> bool:
    if rule == "reduction":
        dims, keepdim = _reduction_options(call)
        return not dims and constant(keepdim) is False and not call.is_open
    return rule == "scalar" or (rule == "loss" and constant(call.value(None, "reduction")) != "none")


def _is_vector(operands: Sequence[Value]) -> bool:
    """Whether the operands surely broadcast to one dimension."""
    others = [value for value in operands if not (type(value) is Tensor and value.is_vector)]
    are_numbers = (is_plain(value) or (type(value) is Tensor and value.is_scalar) for value in others)
    return len(others) < len(operands) and all(are_numbers)


def _count(dims: Value | None) -> int:
    return len(dims.items) if type(dims) is Container else 1


def count_sizes(call: Call, rank: int) -> int:
    """Return how many sizes a call such as `view` is given. A lone one that is worked out may be a whole shape."""
    sizes = call.value(1, "size", "shape")
    if type(sizes) is Container:
        return len(sizes.items)
    count = len(call.arguments) - 1 - call.is_open
    return max(count, 1) if count > 1 or type(sizes) is Constant else min(rank, 1)


def _reduction_options(call: Call) -> tuple[Value | None, Value]:
    """Return the dimensions that a reduction is over, or None for all of them, and its `keepdim`."""
    position = 2 if call.last_name.endswith("norm") else 1
    dims = call.value(position, "dim", "axis")
    keepdim = call.value(position + (2 if call.last_name in ("std", "var") else 1), "keepdim", "keepdims")
    is_over_all = is_none(dims) or type(constant(dims)) is bool or not _count(dims)
    return None if is_over_all else dims, keepdim or Constant(False)


def _reduced_rank(call: Call, rank: int) -> int:
    dims, keepdim = _reduction_options(call)
    if type(dim := constant(dims)) is int and dim not in (0, -1):  # the input has that dimension
        rank = max(rank, dim + 1, -dim)
    return rank if constant(keepdim) is True else max(rank - _count(dims), 0) if dims else 0


def _dtype(rule: str, call: Call, promoted: str | None, inputs: list[Tensor]) -> str | None:
    named = (argument.value for argument in call.arguments if type(argument.value) is Symbol)
    if (given := call.value(None, "dtype") or next(named, None)) and not is_none(given):
        return dtype_named(given)
    match rule:
        case "bool" | "int64":
            return rule
        case "same":
            return inputs[0].dtype if len(inputs) == 1 else promoted
        case "promoted":
            return promoted
        case "arithmetic" if promoted == "int64" and all(is_whole(argument.value) for argument in call.all):
            return promoted
    return promoted if rule != "any" and "float" in (promoted or "") else None


def is_whole(value: Value) -> bool:
    """Whether a value is surely made of whole numbers."""
    return value.dtype == "int64" if isinstance(value, Tensor | Plain) else type(constant(value)) in (int, bool)
