"""From a rule's own edit to a card whose one click also mends whatever would fail next."""

from dataclasses import replace

from ..flow.analysis import Analysis
from ..model.diagnosis import Fix
from ..model.finding import Finding
from ..placement.plan import Plan, Rewrite
from ..source.changes import CannotEdit
from .planning import coverage, plan_fix
from .shared.transfers import fix_of


def with_rewrite(finding: Finding, analysis: Analysis, rewrite: Rewrite | None) -> Finding:
    """The finding as it is, if there is no rewrite or it cannot be written."""
    try:
        plan = _plan(analysis, rewrite) if rewrite and rewrite.changes else None
    except CannotEdit:
        return finding
    return replace(finding, fixes=[fix_of(plan)], remarks=coverage(plan)) if plan else finding


def fix_for(analysis: Analysis, rewrite: Rewrite, button: str) -> Fix:
    return replace(fix_of(_plan(analysis, rewrite)), button=button)


def _plan(analysis: Analysis, rewrite: Rewrite) -> Plan:
    rewritten = analysis.revised(rewrite.changes)
    plan = plan_fix(rewritten, since=analysis)
    plan = plan if plan.is_sound else Plan(analysis, rewritten)
    plan.rewrites.insert(0, rewrite)
    return plan
