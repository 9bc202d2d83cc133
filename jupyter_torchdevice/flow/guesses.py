"""What to make of the operations that are only guessed at, since they involve code that cannot be read."""

from collections.abc import Iterable

from ..source.site import Site
from .graph import Flow, Operation


def baseless(flow: Flow) -> set[Site]:
    """The conflicts that are only guessed. The program has them as it stands, so it may well work with them."""
    guessed = [one for one in flow.operations if one.is_guess and one.conflict]
    is_first_try = guessed and flow.is_first_try
    return {one.site for one in guessed if not (_has_a_plain_stray(one) and (is_first_try or _calls_a_model(one)))}


def _has_a_plain_stray(operation: Operation) -> bool:
    """Whether all that is on the CPU is surely a tensor, and surely there."""
    strays = [one.tensor for one in operation.operands if one.tensor.device == "cpu"]
    return bool(strays) and all(one.storage.is_tensor and not one.is_guessed for one in strays)


def _calls_a_model(operation: Operation) -> bool:
    return operation.name == "<unknown>.__call__" and operation.operands[0].tensor.storage.has_to


def hosted(flow: Flow) -> frozenset[Site]:
    """The calls that have had only CPU tensors, and should go on getting those.

    They are the ones that keep their tensors, and the unread ones that take no part in the work: nothing that they
    give is used as a tensor, so they may well hand what they get to NumPy.
    """
    unread = [one for one in flow.operations if one.is_unread or one.operands[0].need == "kept"]
    elsewhere = {one.site for one in unread if any(each.tensor.device != "cpu" for each in one.operands)}
    candidates = [one for one in unread if one.site not in elsewhere]
    if any(one.is_unread for one in candidates):
        used = (each.tensor for one in flow.operations if not one.is_unread for each in one.operands)
        work = set(flow.upstream([*flow.losses, *(one.node for one in used if one.storage.is_tensor)]))
        elsewhere = {one.site for one in candidates if one.result and (one.result.node in work or _takes_a_graph(one))}
    return frozenset(one.site for one in candidates if one.site not in elsewhere)


def _takes_a_graph(operation: Operation) -> bool:
    """Whether it is given weights, or a tensor that NumPy would have refused as it needs a gradient."""
    return any(one.tensor.has_grad for one in operation.operands) and not operation.has_unknown


def keep_on_cpu(operations: Iterable[Operation]) -> None:
    """Have these calls need their tensors on the CPU. One that is given weights stays with those."""
    for operation in operations:
        is_hosted = operation.is_unread or operation.operands[0].need == "kept"
        if is_hosted and not (operation.is_unread and any(one.tensor.is_parameter for one in operation.operands)):
            operation.operands = [
                one if one.tensor.storage.is_opaque and operation.is_unread else one._replace(need="host")
                for one in operation.operands
            ]
