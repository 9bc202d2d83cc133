"""`unmovable`: a quantized or offloaded model was placed when it was loaded, and must stay there."""

from ..flow.analysis import Analysis
from ..model.finding import Finding
from ..source import syntax
from .rule import Rule
from .shared.culprits import culprit
from .shared.failure import failure_of


def examine(analysis: Analysis) -> Finding:
    flow, failure = analysis.flow, failure_of(analysis)
    moved = (flow.failing_operands.get(syntax.moved_by(frame.site.node)) for frame in reversed(failure.frames))
    rows = [culprit(flow, operand.site.text, operand.value) for operand in moved if operand and operand.site][:1]
    how = "offloaded" if "offload" in failure.message else "quantized"
    return Finding(
        f"{rows[0].name if rows else 'This model'} is {how}, and cannot be moved.",
        "Remove the call that moves it, and move its inputs instead. "
        "To put it elsewhere, load it again with `device_map=`.",
        rows,
    )


RULE = Rule("unmovable", examine)
