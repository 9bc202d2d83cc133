"""From a rule's own edit to a card whose one click also mends whatever would fail next."""

from dataclasses import replace

from ..fixes.settle import Cure, Plan
from ..flow.analysis import Analysis
from ..model.finding import Finding, Remedy
from ..source.changes import CannotEdit
from .mending import coverage, mend
from .transfers import remedy_of


def with_cure(finding: Finding, analysis: Analysis, cure: Cure | None) -> Finding:
    """The finding as it is, if there is no cure or it cannot be written."""
    try:
        plan = _plan(analysis, cure) if cure and cure.changes else None
    except CannotEdit:
        return finding
    return replace(finding, remedies=[remedy_of(plan)], remarks=coverage(plan)) if plan else finding


def remedy_for(analysis: Analysis, cure: Cure, button: str) -> Remedy:
    return replace(remedy_of(_plan(analysis, cure)), button=button)


def _plan(analysis: Analysis, cure: Cure) -> Plan:
    cured = analysis.revised(cure.changes)
    plan = mend(cured, since=analysis)
    plan = plan if plan.is_sound else Plan(analysis, cured)
    plan.cures.insert(0, cure)
    return plan
