"""The rule for each kind of error, and the general fixes that its card offers after the rule's own."""

from collections.abc import Callable
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..model.actions import Action
from ..model.finding import Finding, Remedy
from ..model.kinds import Kind
from . import host_conversion, mismatch


class Rule(NamedTuple):
    examine: Callable[[Analysis], Finding]
    fallbacks: tuple[Callable[[Analysis], Remedy | None], ...] = ()
    epilogue: tuple[Action, ...] = ()  # what is done before any re-run


RULES: dict[Kind, Rule] = {
    "mismatch": Rule(mismatch.examine),
    "host-conversion": Rule(host_conversion.examine),
}
