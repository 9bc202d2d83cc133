"""Keep a module from being moved in the middle of a training step, between a forward pass and the optimizer's step."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator

from ..flow.graph import Flow
from ..flow.values import Crossing, Node, Storage, is_module, placed


def interruptions(flow: Flow, trained: set[Node]) -> Iterator[Crossing]:
    """Yield the crossings that would move a module in mid-step. `trained` is what the losses are made from.

    A line moves a module only the first time that it runs.
    """
    spans, seen = _spans(flow, trained), set()
    for crossing in flow.crossings if spans else ():
        move = crossing.way, crossing.site, crossing.subject
        if crossing.way in ("before", "expression", "rebind") and is_module(crossing.subject) and move not in seen:
            seen.add(move)
            own = (span for weight in placed(crossing.subject) for span in spans.get(weight.storage, ()))
            if any(crossing.time in span for span in own):
                yield crossing


def _spans(flow: Flow, trained: set[Node]) -> dict[Storage, list[range]]:
    """Map each weight to the times at which it is in a step."""
    marks = [effect for effect in flow.effects if effect.sort in ("backward", "step")]
    ends = {
        mark.time: following.time if following.sort == "step" else mark.time
        for mark, following in zip(marks, marks[1:] + marks[-1:], strict=True)
        if mark.sort == "backward"
    }
    backwards, spans = list(ends), defaultdict(list)
    for operation in flow.operations:
        result, index = operation.result, bisect(backwards, operation.time)
        if result and result.has_grad and result.node in trained and index < len(backwards):
            for weight in (operand.tensor for operand in operation.operands if operand.tensor.is_parameter):
                spans[weight.storage].append(range(operation.time, ends[backwards[index]]))
    return spans
