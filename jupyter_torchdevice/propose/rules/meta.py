"""`meta`: the weights have shapes and no values. No edit can know what they should be."""

from ...live import read
from ...locate.holders import roots
from .. import modules
from ..plan import Finding, Inquiry, listing


def examine(inquiry: Inquiry) -> Finding:
    named = [(root.name, root.value) for root in roots(inquiry.site)] if inquiry.site else []
    empty = {id(value): (name, value) for name, value in named[::-1] if "meta" in inquiry.placement.devices(value)}
    culprits = [inquiry.culprit(name, value, "no values") for name, value in list(empty.values())[::-1]]
    summary = (
        f"{listing(one.name for one in culprits) or 'A tensor'} is on the meta device, which holds shapes and "
        f"no values."
    )
    if any(
        read.is_a(value, read.library("torch.nn.Module")) and modules.is_offloaded(value) for _, value in empty.values()
    ):
        why = (
            "accelerate has offloaded those weights, and fetches them when the model is called. "
            "Do not move it; move its inputs."
        )
    else:
        why = (
            "Load real weights with `load_state_dict(weights, assign=True)`, or make the model outside "
            '`torch.device("meta")`. `to_empty()` gives it memory, which you must then fill yourself.'
        )
    return Finding(summary, why, culprits)
