"""`cpu-required`: one argument has to be on the CPU, whatever the others are on."""

import ast
import re

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow
from ..flow.values import Argument
from ..model.finding import Finding, Rewrite, situated
from ..source import changes
from .rule import Rule
from .shared import loaders
from .shared.culprits import culprit
from .shared.failure import failed_call, failure_of

_NOTHING_TO_PIN = "Pinning speeds up a copy from the CPU. This data is on the accelerator, so there is nothing to pin."


def examine(analysis: Analysis) -> Finding:
    message, call = failure_of(analysis).message, failed_call(analysis)
    value, site = (call and _cpu_argument(analysis.flow, call, message)) or (None, None)
    if value and site and isinstance(site.node, ast.expr):
        rows = [culprit(analysis.flow, site.text, value, device=analysis.machine.best)]
        rewrite = Rewrite(
            "pass-on-cpu", f"Pass {site.text} on the CPU", changes.append(site.document, site.node, ".cpu()")
        )
        summary = f"{situated(rows)}, but must be on cpu."
        return Finding(summary, "Only that argument has to change.", rows, rewrite=rewrite)
    if "pin" in message:
        rows, rewrite = loaders.turn_off(analysis, {"pin_memory": False}, "no-pinning", "Turn off pin_memory for {}")
        return Finding("The loader tries to pin data that is not on cpu.", _NOTHING_TO_PIN, rows, rewrite=rewrite)
    return Finding("An argument that must be on cpu is on the accelerator.", "Pass it as `argument.cpu()`.")


def _cpu_argument(flow: Flow, call: Call, message: str) -> Argument | None:
    """Return the argument of a call that has to be on the CPU."""
    if call.last_name == "pin_memory":
        return call.argument(0)
    operands = (
        operand for operation in flow.operations if operation.site == call.site for operand in operation.operands
    )
    hosted = (operand.argument for operand in operands if operand.need == "host")
    return next(hosted, None) or call.argument(None, *re.findall(r"\w+", message))


RULE = Rule("cpu-required", examine)
