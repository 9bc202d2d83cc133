"""A factory cannot draw on an accelerator with the CPU's generator. It can draw on the CPU, and move the result."""

from ..flow.analysis import Analysis
from ..flow.graph import Call
from ..flow.values import Tensor, device_of
from ..model.machine import is_accelerator
from ..placement import draws, names
from ..placement.plan import Rewrite
from ..source import changes, syntax
from ..source.changes import Change


def rewrites(analysis: Analysis) -> list[Rewrite]:
    calls = {call.site: call for call in analysis.flow.calls_that("factory", "sampler") if _is_astray(call)}
    edit = [change for call in calls.values() for change in moved_afterwards(call)]
    return [Rewrite("draw-with-generator", "Draw the numbers on their generator's device", edit)] if edit else []


def home_of(call: Call) -> str | None:
    """Where the call's generator is."""
    generator = call.value(None, "generator")
    return device_of(names.member(generator, "device", call.time)) if generator else None


def _is_astray(call: Call) -> bool:
    is_away = type(call.result) is Tensor and is_accelerator(call.result.device)
    return is_away and home_of(call) == "cpu" and not call.is_dormant


def moved_afterwards(call: Call) -> list[Change]:
    """Turn the call's `device=` into a `.to()` after it."""
    document, node = call.site.document, call.site.call
    if not node or not (device := syntax.keyword(node, "device")):
        return []
    move = f".to({document.text_of(device)})"
    if syntax.keyword(node, "requires_grad"):  # two keywords cannot be dropped at once, as they may share a comma
        return changes.replace(document, device, '"cpu"') + draws.then_moved(call.site, move)
    return changes.drop_keyword(document, node, "device") + draws.then_moved(call.site, move)
