"""`moved-leaf`. It is a warning, since an optimizer refuses such a tensor but its `.grad` is only None."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..model.problem import Problem, quoted
from .leaves import moved_leaves
from .shared.context import caller_of


def moved_leaf(analysis: Analysis) -> Iterator[Problem]:
    for leaf in moved_leaves(analysis.flow):
        site, advice = leaf.move.site, "Ask for the gradient once the tensor is on its device"
        summary = f"{quoted(leaf.name)} is a moved copy of a trainable tensor, and gets no gradient"
        yield Problem("moved-leaf", "warning", site, summary, advice, caller_of(site, leaf.move.frame))
