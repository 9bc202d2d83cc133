"""Whether what a library gives is the very memory that it was given."""

from ...knowledge.sharing import LAYERS_THAT_SHARE, MAY_SHARE
from ..graph import Call
from ..values import Array, Tensor, Value, constant, options_of


def share_memory(call: Call) -> None:
    """Where it may be, it is taken to be: that forbids a transfer only if one side is then written to."""
    if call.name in MAY_SHARE or constant(call.value(None, "copy")) is False:
        source = call.value(0, "data")
    elif call.behaviour == "forward" and getattr(call.value(0), "type_name", "") in LAYERS_THAT_SHARE:
        source = call.value(1)
    else:
        return
    for result in options_of(call.result) if call.result and source else ():
        _share(result, source)


def _share(result: Value, source: Value | None) -> None:
    if not isinstance(result, Tensor | Array) or not isinstance(source, Tensor | Array):
        return
    is_cast = result.dtype and source.dtype and result.dtype != source.dtype
    is_moved = getattr(result, "device", "cpu") != getattr(source, "device", "cpu")
    if is_cast or is_moved or result.storage is source.storage:
        return
    result.storage = source.storage
    if crossing := result.crossing:  # the call's own `device=`
        crossing.source.storage, crossing.is_shared = source.storage, source.storage.holder is not None
        source.storage.crossings.append(crossing)
    else:
        result.crossing = source.crossing
