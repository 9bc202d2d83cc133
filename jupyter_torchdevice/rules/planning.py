"""The one plan behind every fix, which makes one click fix whatever would fail next too."""

from dataclasses import replace

from ..flow.analysis import Analysis
from ..model.finding import Rewrite
from ..model.wording import listing
from ..placement.cause import Causes
from ..placement.plan import Plan, make_plan
from ..source.site import Site
from . import array_store, cpu_copy, dtype, generator, library_default, missing_operator, moved_leaf, unregistered

# The rules that take part in every plan. They cannot ask for a plan themselves: each gives a `Rewrite` instead.
PLANNED_RULES = (
    cpu_copy.RULE,
    library_default.RULE,
    dtype.RULE,
    moved_leaf.RULE,
    generator.RULE,
    array_store.RULE,
    unregistered.RULE,
    missing_operator.RULE,
)
_CAUSES = Causes(*PLANNED_RULES)
_CAUSES_ON_ANY_MACHINE = Causes(*PLANNED_RULES, missing_operator.ON_ANY_MACHINE)


def plan_fix(analysis: Analysis, since: Analysis | None = None) -> Plan:
    """Return the plan for a program, as `make_plan` makes it with all the planned rules."""
    return make_plan(analysis, _CAUSES, since)


def plan_port(analysis: Analysis, since: Analysis, is_for_any_machine: bool) -> Plan:
    """Return the plan for a program that is being ported. It leaves unchanged which weights are trained."""
    return make_plan(analysis, _CAUSES_ON_ANY_MACHINE if is_for_any_machine else _CAUSES, since, keeps_training=True)


def plan_rewrite(analysis: Analysis, rewrite: Rewrite) -> Plan:
    """Return a plan that begins with a rule's own rewrite. It raises `CannotEdit` if that cannot be written."""
    rewritten = analysis.revised(rewrite.changes)
    plan = plan_fix(rewritten, since=analysis)
    plan = plan if plan.is_sound else Plan(analysis, rewritten, causes=_CAUSES)
    return replace(plan, rewrites=[rewrite, *plan.rewrites])


def is_read_whole(analysis: Analysis) -> bool:
    """Whether every cell could be parsed, and was traced to its end."""
    return not analysis.flow.cut_short and all(cell.parsed for cell in analysis.program.cells)


def past_the_limits(site: Site) -> str:
    """Return the remark that the trace was cut short at a site."""
    return f"The analysis met one of its limits in {site.where}, so a part of the code was not checked."


def coverage(plan: Plan) -> list[str]:
    """Return the remarks that say how far the analysis could see."""
    flow, count = plan.after.flow, len(plan.after.program.cells)
    skipped = [cell for cell in plan.after.program.cells if cell.parsed is None]
    remarks = [f"Checked all {count} cells." if count > 1 and is_read_whole(plan.after) else ""]
    if flow.cut_short:
        remarks.append(past_the_limits(flow.cut_short))
    remarks += [
        f"Could not read {cell.name}, which begins `{cell.caption}`: it has a syntax error." for cell in skipped[:3]
    ]
    if skipped[3:]:
        remarks.append(f"Nor could it read {listing(cell.name for cell in skipped[3:])}.")
    if flow.unseen:
        remarks.append(f"Could not see into {listing(f'`{name}`' for name in flow.unseen)}.")
    if left := plan.unfixed if plan.is_sound else []:
        places = listing((operation.site.where for operation in left), 3)
        remarks.append(f"Found no safe edit for {places}, which may fail too.")
    return list(filter(None, remarks))
