"""The one plan behind every card that mends conflicts."""

from ..flow.analysis import Analysis
from ..flow.graph import Operation
from ..model.wording import listing
from ..placement.plan import Plan, Rewriter, settle
from ..source.site import Site
from . import array_store, generators, leaves
from .dtype import casts

# The causes that no transfer fixes. Each looks at a flow, and changes the source before anything is placed.
REWRITERS: tuple[Rewriter, ...] = (casts.rewrites, leaves.rewrites, generators.rewrites, array_store.rewrites)


def plan_fix(analysis: Analysis, since: Analysis | None = None, keeps_training: bool = False) -> Plan:
    """With `keeps_training`, layers in a plain list are moved and not registered, which would have them trained."""
    return settle(analysis, REWRITERS, since, keeps_training)


def failed_operations(analysis: Analysis) -> list[Operation]:
    """Those on the traceback that have a conflict, innermost first."""
    failed = (one for one in analysis.flow.conflicts() if one.is_failed)
    return sorted(failed, key=lambda one: -one.frame.depth)


def is_read_whole(analysis: Analysis) -> bool:
    return not analysis.flow.cut_short and all(cell.parsed for cell in analysis.program.cells)


def past_the_limits(site: Site) -> str:
    return f"The analysis met one of its limits in {site.where}, so a part of the code was not checked."


def coverage(plan: Plan) -> list[str]:
    """How far the analysis could see."""
    flow, count = plan.after.flow, len(plan.after.program.cells)
    skipped = [cell.name for cell in plan.after.program.cells if cell.parsed is None]
    remarks = [f"Checked all {count} cells." if count > 1 and is_read_whole(plan.after) else ""]
    if flow.cut_short:
        remarks.append(past_the_limits(flow.cut_short))
    if skipped:
        remarks.append(f"Could not read {listing(skipped)}.")
    if flow.unseen:
        remarks.append(f"Could not see into {listing(f'`{name}`' for name in flow.unseen)}.")
    if left := plan.unfixed if plan.is_sound else []:
        remarks.append(f"Found no safe edit for {listing((one.site.where for one in left), 3)}, which may fail too.")
    return list(filter(None, remarks))
