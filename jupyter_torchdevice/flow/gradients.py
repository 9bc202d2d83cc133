"""Which tensors a backward pass goes through."""

from collections import defaultdict
from collections.abc import Iterable

from .graph import Flow
from .values import Node, Storage, Tensor, tensors_in

_UNSEEN = -1  # stands for whatever comes out of a call that cannot be read. It may be a part of any loss.


class Gradients:
    def __init__(self, flow: Flow) -> None:
        sources: defaultdict[Node | Storage, list[Node | Storage]] = defaultdict(list)
        for first, second in flow.ties:
            sources[first].append(second)
            sources[second].append(first)
        for crossing in flow.crossings:
            sources[crossing.target] += [crossing.source.node, crossing.source.storage]
        for operation in flow.operations:
            given = [part for one in operation.operands for part in (one.tensor.node, one.tensor.storage)]
            made: list[Node | Storage] = [one.tensor.storage for one in operation.operands if one.is_written]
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
                    sources[tensor.node] += [one.node for one in tensors_in(call.arguments[0].value)] or [_UNSEEN]
        self._reached = set(pending)
        while pending:
            new = set(sources[pending.pop()]) - self._reached
            self._reached |= new
            pending += new

    def go_through(self, tensors: Iterable[Tensor]) -> bool:
        """Each use of a tensor counts by itself: `loss.backward()` does not go through `losses.append(loss)`."""
        return any(one.node in self._reached for one in tensors)
