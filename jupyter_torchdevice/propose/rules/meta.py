"""`meta`: the weights have shapes and no values. No edit can know what they should be."""

from ...locate.holders import Holder
from ...runtime.libraries import accelerate
from ..plan import Finding, Inquiry, named

_OFFLOADED = (
    "accelerate has offloaded those weights, and fetches them when the model is called. "
    "Do not move it; move its inputs."
)
_EMPTY = (
    "Load real weights with `load_state_dict(weights, assign=True)`, or make the model outside "
    '`torch.device("meta")`. `to_empty()` gives it memory, which you must then fill yourself.'
)


def examine(inquiry: Inquiry) -> Finding:
    empty: dict[int, Holder] = {}
    for root in inquiry.roots:
        if "meta" in inquiry.placement.devices(root.value):
            empty.setdefault(id(root.value), root)
    culprits = [inquiry.culprit(one.name, one.value, "no values") for one in empty.values()]
    summary = f"{named(culprits) if culprits else 'A tensor is'} on the meta device, which holds shapes and no values."
    is_offloaded = any(accelerate.is_offloaded(one.value) for one in empty.values())
    return Finding(summary, _OFFLOADED if is_offloaded else _EMPTY, culprits)
