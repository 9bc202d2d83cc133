"""Judge the operations that involve unread code, whose needs can only be guessed."""

from collections.abc import Iterable

from ..source.site import Site
from .graph import Flow, Operation


def unfounded_conflicts(flow: Flow) -> set[Site]:
    """Return the guessed conflicts with too little ground for an edit. The program may well work as it stands."""
    guessed = [operation for operation in flow.operations if operation.is_guess and operation.conflict]
    is_first_try = guessed and flow.is_first_try
    return {
        operation.site
        for operation in guessed
        if not (_surely_has_cpu_tensors(operation) and (is_first_try or _calls_a_model(operation)))
    }


def _surely_has_cpu_tensors(operation: Operation) -> bool:
    """Return whether some operands are on the CPU, and each of those surely is a tensor and surely is there."""
    on_cpu = [operand.tensor for operand in operation.operands if operand.tensor.device == "cpu"]
    return bool(on_cpu) and all(tensor.storage.is_tensor and not tensor.is_guessed for tensor in on_cpu)


def _calls_a_model(operation: Operation) -> bool:
    """Return whether an operation calls an unread object that has been sent to a device."""
    return operation.name == "<unknown>.__call__" and operation.operands[0].tensor.storage.has_to


def cpu_only_calls(flow: Flow) -> frozenset[Site]:
    """Return the calls that have had only CPU tensors, and should go on getting those.

    They are the calls that keep their tensors, and the unread ones whose result is never used as a tensor. Those may
    well hand what they get to NumPy.
    """
    unread = [operation for operation in flow.operations if operation.is_unread or operation.operands[0].need == "kept"]
    elsewhere = {
        operation.site for operation in unread if any(operand.tensor.device != "cpu" for operand in operation.operands)
    }
    candidates = [operation for operation in unread if operation.site not in elsewhere]
    if any(operation.is_unread for operation in candidates):
        used = (
            operand.tensor for operation in flow.operations if not operation.is_unread for operand in operation.operands
        )
        work = set(flow.upstream([*flow.losses, *(tensor.node for tensor in used if tensor.storage.is_tensor)]))
        elsewhere = {
            operation.site
            for operation in candidates
            if operation.result and (operation.result.node in work or _takes_gradients(operation))
        }
    return frozenset(operation.site for operation in candidates if operation.site not in elsewhere)


def _takes_gradients(operation: Operation) -> bool:
    """Return whether a call is given weights, or a tensor that NumPy would refuse as it needs a gradient."""
    return any(operand.tensor.has_grad for operand in operation.operands) and not operation.has_unknown


def keep_on_cpu(operations: Iterable[Operation]) -> None:
    """Make these calls need their tensors on the CPU, except an unread call that is given weights."""
    for operation in operations:
        may_need_cpu = operation.is_unread or operation.operands[0].need == "kept"
        if may_need_cpu and not (
            operation.is_unread and any(operand.tensor.is_parameter for operand in operation.operands)
        ):
            operation.operands = [
                operand if operand.tensor.storage.is_opaque and operation.is_unread else operand._replace(need="host")
                for operand in operation.operands
            ]
