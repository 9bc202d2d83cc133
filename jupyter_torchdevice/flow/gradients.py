"""Find the tensors that a backward pass goes through."""

from collections import defaultdict
from collections.abc import Iterable

from .graph import Flow
from .values import Node, Storage, Tensor, tensors_in

_UNSEEN = -1  # stands for whatever comes out of a call that cannot be read. It may be a part of any loss.


class Gradients:
    """The nodes of a flow that some loss is computed from."""

    def __init__(self, flow: Flow) -> None:
        sources: defaultdict[Node | Storage, list[Node | Storage]] = defaultdict(list)
        for first, second in flow.ties:
            sources[first].append(second)
            sources[second].append(first)
        for crossing in flow.crossings:
            sources[crossing.target] += [crossing.source.node, crossing.source.storage]
        for operation in flow.operations:
            given = [part for operand in operation.operands for part in (operand.tensor.node, operand.tensor.storage)]
            made: list[Node | Storage] = [
                operand.tensor.storage for operand in operation.operands if operand.is_written
            ]
            made += [operation.result.node] if operation.result else []
            made += [_UNSEEN] if operation.is_unread or operation.operands[0].need == "kept" else []
            for result in made:
                sources[result] += given
        pending: list[Node | Storage] = [*flow.losses]
        if flow.losses or any(call.last_name == "backward" for call in flow.calls):
            pending.append(_UNSEEN)
        for call in flow.calls:
            if call.result and call.behaviour in ("move", "move-like", "retype"):
                for tensor in tensors_in(call.result):
                    sources[tensor.node] += [original.node for original in tensors_in(call.arguments[0].value)] or [
                        _UNSEEN
                    ]
        self._reached = set(pending)
        while pending:
            new = set(sources[pending.pop()]) - self._reached
            self._reached |= new
            pending += new

    def go_through(self, tensors: Iterable[Tensor]) -> bool:
        """Return whether gradients flow through any of these tensors.

        Each use counts by itself: `loss.backward()` does not go through `losses.append(loss)`.
        """
        return any(tensor.node in self._reached for tensor in tensors)
