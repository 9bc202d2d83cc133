"""Find the tensors that a program trains outside any module, with an optimizer or by hand."""

from collections.abc import Iterator

from ..flow.graph import Flow
from ..flow.library.training import given_to, owners
from ..flow.values import Crossing, Storage, Tensor, tensors_in


def trained_on_cpu(flow: Flow) -> Iterator[tuple[Tensor, Crossing]]:
    """Yield each such tensor, with the expression that makes it. Moved there, it is still a leaf."""
    given = (parameters for parameters in map(given_to, flow.optimizers) if not owners(parameters))
    tensors = [*(tensor for parameters in given for tensor in tensors_in(parameters)), *_updated_by_hand(flow)]
    creations = _creations(flow) if tensors else {}
    for storage, tensor in {tensor.storage: tensor for tensor in tensors if tensor.device == "cpu"}.items():
        if storage in creations:
            yield tensor, creations[storage]


def _creations(flow: Flow) -> dict[Storage, Crossing]:
    """Return the first place where each storage could be moved, if nothing else has a name for it by then."""
    first: dict[Storage, Crossing] = {}
    for crossing in flow.crossings:
        first.setdefault(crossing.source.storage, crossing)
    return {
        storage: crossing
        for storage, crossing in first.items()
        if crossing.way in ("factory", "expression") and not crossing.is_shared and not crossing.is_unsafe
    }


def _updated_by_hand(flow: Flow) -> list[Tensor]:
    """Return the leaves that are written to in place, or whose gradient a loop reads.

    One that goes through a module, as an adversarial input does, belongs wherever that module is.
    """
    operands = [operand for operation in flow.operations if not operation.is_dormant for operand in operation.operands]
    written = {operand.tensor.storage.created_at for operand in operands if operand.is_written}
    gradients = (crossing for crossing in flow.crossings if getattr(crossing.site.node, "attr", "") == "grad")
    updated = written | {crossing.source.storage.created_at for crossing in gradients if crossing.loops}
    leaves = [
        tensor
        for tensor, *_ in operands
        if tensor.is_leaf and tensor.has_grad and not tensor.is_parameter and tensor.storage.created_at in updated
    ]
    with_a_module = _trained_with_modules(flow) if leaves else set()
    return [leaf for leaf in leaves if leaf.storage not in with_a_module]


def _trained_with_modules(flow: Flow) -> set[Storage]:
    """Return the storages that go into a loss which a module's weights go into as well."""
    found: set[Storage] = set()
    for loss in set(flow.losses):
        nodes = set(flow.upstream([loss]))
        steps = (operation for operation in flow.operations if operation.result and operation.result.node in nodes)
        inputs = [operand.tensor for operation in steps for operand in operation.operands]
        if any(tensor.is_parameter for tensor in inputs):
            found.update(tensor.storage for tensor in inputs)
    return found
