"""A mismatch inside an installed package. That is never edited, so the fix goes at the user's call."""

from ..flow.analysis import Analysis
from ..model.finding import Finding
from .culprits import operand_rows


def examine(analysis: Analysis) -> Finding:
    failure = analysis.evidence.failure
    return Finding(
        "Tensors on two devices met, somewhere that cannot be traced back to a variable.",
        "The stray is probably made inside the call that failed. Running on the CPU is the one sure way round it.",
        bystanders=operand_rows(analysis.flow, failure.site if failure else None),
    )
