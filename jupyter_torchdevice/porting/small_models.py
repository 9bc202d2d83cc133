"""Tell whether a model is too small to gain from a GPU."""

from ..flow.graph import Flow
from ..flow.values import Object, constant, submodules, weight_slots
from ..libraries.backends import SMALL_MODEL, WEIGHT_COUNTS


def is_small(flow: Flow, model: Object) -> bool:
    """Whether a model is known to be small. A convolution uses each weight at every pixel, so it never counts."""
    parts = submodules(model)
    if any("Conv" in part.type_name for part in parts):
        return False
    if model.observed and model.observed.size:
        return model.observed.size < SMALL_MODEL
    calls, total = {call.result: call for call in flow.calls if call.name in WEIGHT_COUNTS}, 0
    for part in parts:
        is_open_ended = part.items and not part.items.is_exact
        has_weights = any(table is part.attributes for table, _ in weight_slots(part))
        if is_open_ended or (has_weights and part not in calls):
            return False
        if has_weights:
            sizes = [constant(calls[part].value(position)) for position in (0, 1)]
            if not all(type(size) is int for size in sizes):
                return False
            total += WEIGHT_COUNTS[part.type_name](*sizes) * 4
    return 0 < total < SMALL_MODEL
