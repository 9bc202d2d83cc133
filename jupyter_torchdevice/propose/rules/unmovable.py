"""`unmovable`: a quantized or offloaded model was placed when it was loaded, and must stay there."""

from ...source import syntax
from ..plan import Finding, Inquiry


def examine(inquiry: Inquiry) -> Finding:
    owners = [site.at(owner) for site in inquiry.failure.sites[::-1] if (owner := syntax.moved_by(site.node))]
    culprits = [inquiry.row(inquiry.forecast.operand(owner)) for owner in owners[:1]]
    how = "offloaded" if "offload" in inquiry.failure.message else "quantized"
    return Finding(
        f"{culprits[0].name if culprits else 'This model'} is {how}, and cannot be moved.",
        "Remove the call that moves it, and move its inputs instead. "
        "To put it elsewhere, load it again with `device_map=`.",
        culprits,
    )
