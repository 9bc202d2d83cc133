"""The one plan behind every card that mends conflicts."""

from ..fixes import array_stores, leaves, narrowing
from ..fixes.settle import Curer, Plan, settle
from ..flow.analysis import Analysis
from ..flow.graph import Operation
from ..model.finding import listing

# The causes that no transfer cures. Each looks at a flow, and changes the source before anything is placed.
CURERS: tuple[Curer, ...] = (narrowing.cures, leaves.cures, array_stores.cures)


def mend(analysis: Analysis, since: Analysis | None = None, keeps_training: bool = False) -> Plan:
    """With `keeps_training`, layers in a plain list are moved and not registered, which would have them trained."""
    return settle(analysis, CURERS, since, keeps_training)


def failed_operations(analysis: Analysis) -> list[Operation]:
    """Those on the traceback that have a conflict, innermost first."""
    failed = (one for one in analysis.flow.conflicts() if one.is_failed)
    return sorted(failed, key=lambda one: -one.frame.depth)


def coverage(plan: Plan) -> list[str]:
    """How far the analysis could see."""
    flow, count = plan.after.flow, len(plan.after.program.cells)
    skipped = [cell.name for cell in plan.after.program.cells if cell.parsed is None]
    remarks = [f"Checked all {count} cells." if count > 1 and flow.is_complete and not skipped else ""]
    if not flow.is_complete:
        remarks.append("This notebook is past the analysis's budget, so a part of it was not checked.")
    if skipped:
        remarks.append(f"Could not read {listing(skipped)}.")
    if flow.unseen:
        remarks.append(f"Could not see into {listing(f'`{name}`' for name in flow.unseen)}.")
    if left := plan.unmended if plan.is_sound else []:
        remarks.append(f"Found no safe edit for {listing((one.site.where for one in left), 3)}, which may fail too.")
    return list(filter(None, remarks))
