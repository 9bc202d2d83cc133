"""`moved-leaf`: a trainable tensor was moved, and its gradient goes to the original."""

from ..flow.analysis import Analysis
from ..model.finding import Finding, named
from . import leaves
from .curing import with_rewrite
from .shared.culprits import culprit

_WHY = (
    "To autograd a move is a computation, so the gradient passes through the copy to the original, which is not used. "
    "Ask for the gradient once the tensor is on its device."
)


def examine(analysis: Analysis) -> Finding:
    moved = leaves.moved_leaves(analysis.flow)
    rows = [culprit(analysis.flow, one.name, one.copy, f"moved in {one.move.site.where}") for one in moved]
    summary = f"{named(rows) if rows else 'This is'} a moved copy of a trainable tensor, and cannot be trained."
    return with_rewrite(Finding(summary, _WHY, rows), analysis, next(iter(leaves.rewrites(analysis)), None))
