"""`host-conversion`: NumPy, or a library built on it, was given a tensor that is on an accelerator."""

from ...flow.analysis import Analysis
from ...flow.graph import Operation
from ...flow.values import Array, leaves
from ...model.diagnosis import Fix
from ...model.finding import Finding, situated
from ...source import changes, syntax
from ..planning import coverage, plan_fix
from ..rule import Rule
from ..shared import transfers
from ..shared.culprits import operand_rows
from ..shared.failure import failed_operations

_WHY = (
    "NumPy reads only the CPU's memory, and so do matplotlib, pandas and scikit-learn. "
    "A copy is enough: the model stays where it is."
)
_WRITTEN = "The array is written to, and from the accelerator it could only be a copy. Write to the tensor itself."


def examine(analysis: Analysis) -> Finding:
    if not (failed := failed_operations(analysis)):
        return Finding("A tensor on the accelerator was handed to NumPy, inside a library.", _WHY)
    plan = plan_fix(analysis)
    if not plan.is_sound or not plan.transfers:
        rows, fix = operand_rows(analysis.flow, failed[0].site), _stay_a_tensor(analysis, failed[0])
        summary = f"{situated(rows) if rows else 'A tensor is on the accelerator'}, where NumPy cannot read."
        return Finding(summary, _WRITTEN, rows, [fix] if fix else [])
    needed, culprits = transfers.needed_by(plan, failed)
    summary = f"{situated(culprits[: len(needed)])}, where NumPy cannot read."
    return Finding(summary, _WHY, culprits, [transfers.fix_of(plan, needed)], remarks=coverage(plan))


def _stay_a_tensor(analysis: Analysis, conversion: Operation) -> Fix | None:
    """Offer to drop a `.numpy()` whose array is only indexed and written to, and to use the tensor itself."""
    site, storage = conversion.site, conversion.operands[0].tensor.storage
    given = (leaf for call in analysis.flow.calls for argument in call.all for leaf in leaves(argument.value))
    is_read_by_numpy = any(type(leaf) is Array and leaf.storage is storage for leaf in given)
    tensor = syntax.receiver(site.node)
    if conversion.name != "<tensor>.numpy" or not tensor or is_read_by_numpy or not storage.is_written:
        return None
    plan = plan_fix(analysis.revised(changes.replace(site.document, site.node, site.at(tensor).text)), since=analysis)
    label = "Write to the tensor, and not to an array"
    return Fix("keep-on-device", label, plan.after.program, plan.actions) if not plan.unfixed else None


RULE = Rule("host-conversion", examine)  # `conflicts` finds these too, for the rule on mismatches
