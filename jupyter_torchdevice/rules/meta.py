"""`meta`: the weights have shapes and no values. No edit can know what they should be."""

from ..flow.analysis import Analysis
from ..model.diagnosis import Culprit
from ..model.finding import Finding, named
from .rule import Rule
from .shared.failure import in_use

_OFFLOADED = (
    "accelerate has offloaded those weights, and fetches them when the model is called. "
    "Do not move it; move its inputs."
)
_EMPTY = (
    "Load real weights with `load_state_dict(weights, assign=True)`, or make the model outside "
    '`torch.device("meta")`. `to_empty()` gives it memory, which you must then fill yourself.'
)


def examine(analysis: Analysis) -> Finding:
    empty = (held for held in in_use(analysis) if "meta" in held.observed.devices())
    rows = [Culprit(held.name, "meta", held.observed.description, "no values") for held in empty]
    summary = f"{named(rows) if rows else 'A tensor is'} on the meta device, which holds shapes and no values."
    calls = (call for call in analysis.flow.calls if call.has_run)
    is_offloaded = any(call.facts.offloads or "device_map" in call.keywords for call in calls)
    return Finding(summary, _OFFLOADED if is_offloaded else _EMPTY, rows)


RULE = Rule("meta", examine)
