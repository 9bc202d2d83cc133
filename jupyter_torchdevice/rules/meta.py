"""`meta`: the weights have shapes and no values. No edit can know what they should be."""

from ..flow.analysis import Analysis
from ..libraries.frameworks import OFFLOADERS
from ..model.diagnosis import Culprit
from ..model.finding import Finding, named
from .rule import Rule
from .shared.failure import in_hand

_OFFLOADED = (
    "accelerate has offloaded those weights, and fetches them when the model is called. "
    "Do not move it; move its inputs."
)
_EMPTY = (
    "Load real weights with `load_state_dict(weights, assign=True)`, or make the model outside "
    '`torch.device("meta")`. `to_empty()` gives it memory, which you must then fill yourself.'
)


def examine(analysis: Analysis) -> Finding:
    empty = (one for one in in_hand(analysis) if "meta" in one.observed.devices())
    rows = [Culprit(one.name, "meta", one.observed.description, "no values") for one in empty]
    summary = f"{named(rows) if rows else 'A tensor is'} on the meta device, which holds shapes and no values."
    calls = (one for one in analysis.flow.calls if one.has_run)
    is_offloaded = any(one.last_name in OFFLOADERS or "device_map" in one.keywords for one in calls)
    return Finding(summary, _OFFLOADED if is_offloaded else _EMPTY, rows)


RULE = Rule("meta", examine)
