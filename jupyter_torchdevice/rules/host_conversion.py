"""`host-conversion`: NumPy, or a library built on it, was given a tensor that is on an accelerator."""

from ..flow.analysis import Analysis
from ..model.finding import Finding, situated
from . import transfers
from .culprits import operand_rows
from .mending import coverage, failed_operations, mend

_WHY = (
    "NumPy reads only the CPU's memory, and so do matplotlib, pandas and scikit-learn. "
    "A copy is enough: the model stays where it is."
)


def examine(analysis: Analysis) -> Finding:
    if not (failed := failed_operations(analysis)):
        return Finding("A tensor on the accelerator was handed to NumPy, inside a library.", _WHY)
    plan = mend(analysis)
    if not plan.is_sound or not plan.edits:
        rows = operand_rows(analysis.flow, failed[0].site)
        why = "The array is written to, and on the accelerator it could only be a copy. Write to the tensor itself."
        return Finding(
            f"{situated(rows) if rows else 'A tensor is on the accelerator'}, where NumPy cannot read.", why, rows
        )
    lead, culprits = transfers.causes(plan, failed)
    summary = f"{situated(culprits[: len(lead)])}, where NumPy cannot read."
    return Finding(summary, _WHY, culprits, [transfers.remedy_of(plan, lead)], remarks=coverage(plan))
