"""NumPy, and the libraries that are built on it. They read only the CPU's memory."""

from ...libraries import arrays
from ..graph import Call
from ..tracer import Tracer
from ..values import (
    PLAIN,
    UNKNOWN,
    Array,
    Container,
    Plain,
    Tensor,
    Value,
    constant,
    is_opaque,
    is_plain,
    leaves,
    sole,
    tensors_in,
)
from .factories import dtype_of, is_number, rank_of
from .registry import behaviour
from .results import dtype_named
from .sharing import may_fill, overwrites
from .tensors import prove


def _read(tracer: Tracer, call: Call) -> None:
    """Record that a call needs all of its tensors on the CPU, scalars too, and what it writes to."""
    operands = [operand for argument in call.all for operand in tracer.operands(argument, "host")]
    for argument in call.all:
        prove(argument.value)
    tracer.operate(call.site, call.name, operands, gives=False)
    if ".random." in call.name:
        tracer.effect("random", call.site)
    if call.last_name in arrays.MUTATORS and call.arguments:
        tracer.write(call.arguments[0].value, call.site)
    tracer.write(call.value(None, "out") or UNKNOWN, call.site)


def _data(given: Value | None) -> Value:
    """Return an argument, or unknown for an opaque one, so that no result is taken for a tensor because of it."""
    return UNKNOWN if not given or is_opaque(given) else given


def _array(tracer: Tracer, call: Call, dtype: str | None, rank: int) -> Array:
    """Return a call's `out`, or else a new array. A `dtype=` wins over the one given here."""
    if type(target := call.value(None, "out")) is Array:
        return target
    given = call.value(None, "dtype")
    return Array(tracer.storage(), dtype_named(given) if given else dtype, rank, call.site)


@behaviour("host")
def _host(tracer: Tracer, call: Call) -> Value:
    _read(tracer, call)
    may_fill(call)
    made = _array(tracer, call, None, int("size" in call.keywords))
    made.overwrites = (call.last_name[:1].isupper() or call.last_name in arrays.GIVE_AN_ESTIMATOR) and overwrites(call)
    return made


@behaviour("plot")
def _plot(tracer: Tracer, call: Call) -> Value:
    if call.last_name not in arrays.FORMATS_ONLY:
        _read(tracer, call)
    return tracer.instance("plot", call.site, call.name)


@behaviour("array-of-doubles")
def _array_of_doubles(tracer: Tracer, call: Call) -> Value:
    _read(tracer, call)
    is_distribution = call.last_name in ("normal", "uniform")
    if ".random." in call.name and not call.argument(2 if is_distribution else 0, "size"):
        return Plain("float64")
    typed = dtype_named(call.value(1)) if call.last_name in ("zeros", "ones", "empty") else None
    return _array(tracer, call, None if call.last_name == "full" else typed or "float64", 1)


@behaviour("labelled-doubles")
def _labelled_doubles(tracer: Tracer, call: Call) -> Value:
    """Return a made-up data set: a table of float64, and its labels."""
    return tracer.sequence([_array(tracer, call, "float64", 2), _array(tracer, call, None, 1)])


@behaviour("array-of")
def _array_of(tracer: Tracer, call: Call) -> Value:
    """Make an array with the dtype of the first argument."""
    data = _data(call.value(0))
    if type(data) is Tensor and call.last_name in ("squeeze", "reshape"):  # NumPy calls the tensor's own method
        return tracer.invoke(tracer.method(data, call.last_name, call.site), call.site, call.arguments[1:])
    _read(tracer, call)
    if type(data) is Tensor and call.last_name in ("clip", "transpose"):  # it wraps its result as a tensor again
        return tracer.origin("cpu", call.site, dtype=data.dtype, rank=data.rank)
    dtype = dtype_named(call.value(1)) if call.last_name in ("array", "asarray") else None
    dtype = dtype or (call.last_name if call.last_name.startswith("float") else dtype_of(data, "float64"))
    rank = 1 if call.last_name == "arange" else 0 if call.last_name == "squeeze" else min(rank_of(data), 1)
    made = _array(tracer, call, dtype, rank)
    made.is_scalar = not rank and is_number(data)
    if type(data) is Array and data.dtype == made.dtype and data.origin:
        made.origin = data.origin
    return made


@behaviour("array-method")
def _array_method(tracer: Tracer, call: Call) -> Value:
    """Return a view, a copy or a cast of an array."""
    source = call.arguments[0].value
    assert type(source) is Array
    if call.last_name == "astype":
        return _array(tracer, call, dtype_named(call.value(1)), source.rank)
    if call.last_name in ("copy", "flatten", "to_numpy"):
        return _array(tracer, call, source.dtype, max(source.rank, call.last_name != "copy"))
    rank = 0 if call.last_name == "squeeze" else max(source.rank, 1)
    return Array(source.storage, source.dtype, rank, source.origin, source.crossing)


@behaviour("array-total")
def _array_total(tracer: Tracer, call: Call) -> Value:
    """Reduce an array, to a number or along an axis."""
    _read(tracer, call)
    return _array(tracer, call, None, 0) if call.argument(1, "axis") or call.is_method else PLAIN


@behaviour("elementwise")
def _elementwise(tracer: Tracer, call: Call) -> Value:
    _read(tracer, call)
    data = _data(call.value(0))
    if all(is_plain(argument.value) for argument in call.all):
        return Plain("float64")
    if type(data) is Tensor:  # `np.sqrt(tensor)` is a tensor
        return tracer.origin("cpu", call.site, dtype=data.dtype, rank=data.rank, is_scalar=data.is_scalar)
    return _array(tracer, call, "float64" if dtype_of(data, "float64") == "float64" else None, rank_of(data))


@behaviour("real-number")
def _real_number(tracer: Tracer, call: Call) -> Value:
    return Plain("int64" if call.last_name in ("ceil", "floor", "prod", "isqrt") else "float64")


@behaviour("split-each")
def _split_each(tracer: Tracer, call: Call) -> Value:
    """Split each argument in two. That only indexes, so a tensor gives tensors on its own device."""
    halves: list[Value] = []
    for argument in call.arguments:
        value = _data(argument.value)
        tracer.operate(call.site, call.name, tracer.operands(argument, "kept"), gives=False)
        for _ in range(2):
            if type(value) is Tensor:
                halves.append(tracer.origin(value.device, call.site, dtype=value.dtype, rank=value.rank))
            else:
                is_array = type(value) is Array and not tensors_in(value)
                halves.append(_array(tracer, call, dtype_of(value, None), 1) if is_array else value)
    return UNKNOWN if call.is_open else tracer.sequence(halves, "list")


def dtype_at(whole: Array, index: Value) -> str | None:
    """Return the dtype of `whole[index]`. A name, or a list of names, picks a table's columns."""
    names = [constant(leaf) for leaf in leaves(index)]
    if not any(isinstance(name, str) for name in names):
        return whole.dtype
    dtypes = {(whole.columns or {}).get(str(name)) for name in names}
    return "float64" if "float64" in dtypes else sole(dtypes)


def array_arithmetic(tracer: Tracer, values: list[Value]) -> Array:
    """Return the result of an operator whose operands include an array, and no tensor."""
    dtypes = {value.dtype for value in values if type(value) is Array}
    dtype = dtypes.pop() if len(dtypes) == 1 else "float64" if "float64" in dtypes else None
    origin = next((value.origin for value in values if type(value) is Array and value.dtype == dtype), None)
    rank = max(rank_of(value) for value in values if type(value) in (Array, Container))
    return Array(tracer.storage(), dtype if dtype and "float" in dtype else None, rank, origin)
