"""Whether a library's call gives, or writes to, the very memory that it was given."""

import ast

from ...libraries import arrays, sharing
from ..graph import Call, expect_a_write
from ..values import Array, Tensor, Value, constant, leaves, options_of


def works_in_place(call: Call) -> bool:
    """Whether a call writes to its first argument, or makes a layer that will."""
    if call.last_name.endswith("_"):
        return sharing.is_named_in_place(call.last_name) or call.last_name in sharing.IN_PLACE_OPERATORS
    position = -1 if call.name in sharing.END_IN_INPLACE and call.arguments else None
    return constant(call.value(None, "inplace") or call.value(position)) is True


def may_fill(call: Call) -> None:
    """Expect a write to the call's arrays, if it was told to work in place or if its result is thrown away."""
    is_discarded = isinstance(call.site.parent, ast.Expr) and call.site.parent is not call.site.document.statements[-1]
    is_for_its_effect = is_discarded or call.last_name in arrays.MUTATORS
    if overwrites(call) or (is_for_its_effect and not arrays.READS_ONLY.fullmatch(call.last_name)):
        for given in (leaf for leaf in _leaves_given(call) if type(leaf) is Array):
            expect_a_write(given)


def overwrites(call: Call) -> bool:
    """Whether a call has an option such as `copy=False`, or is given an object that was made with one."""
    options = ((name.partition("_")[0], constant(argument.value)) for name, argument in call.keywords.items())
    is_told_to = any(option in sharing.OVERWRITING_OPTIONS for option in options)
    return is_told_to or any(type(leaf) is Array and leaf.overwrites for leaf in _leaves_given(call))


def _leaves_given(call: Call) -> list[Value]:
    return [leaf for argument in call.all for leaf in leaves(argument.value)]


def suspect_writes(call: Call) -> None:
    """Note that unread code may write to all that it is given. For an array, that matters if it is read again."""
    for given in _leaves_given(call):
        if type(given) is Tensor:
            expect_a_write(given)
        elif type(given) is Array and not arrays.READS_ONLY.fullmatch(call.last_name):
            given.storage.suspect = given


def share_memory(call: Call) -> None:
    """Give a call's result the storage of its input, if it may have it.

    A wrong guess costs little: it forbids a transfer only if one side is then written to.
    """
    if call.name in sharing.MAY_SHARE or constant(call.value(None, "copy")) is False:
        source = call.value(0, "data", "input")
    elif call.behaviour == "forward" and getattr(call.value(0), "type_name", "") in sharing.LAYERS_THAT_SHARE:
        source = call.value(1)
    elif call.name in sharing.SHARE_A_LONE_OPERAND and sum(type(leaf) is Tensor for leaf in _leaves_given(call)) == 1:
        source = call.value(-1)
    else:
        return
    for result in options_of(call.result) if call.result and source else ():
        share(result, source)


def share(result: Value, source: Value | None) -> None:
    """Give a result its source's storage, unless a cast or a move has made a copy."""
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
