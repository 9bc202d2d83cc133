"""A `save` error in `learn.export()`, which also leaves the Learner without its data and its optimizer."""

import ast
from dataclasses import replace

from ...flow.analysis import Analysis
from ...model.actions import RestoreLearners
from ...model.diagnosis import Culprit, Fix
from ...model.export import FailedExport
from ...model.finding import Finding, situated
from ...placement.destination import device_at
from ...source import changes, syntax
from ..fallbacks.export_weights import instead_of_saving
from ..rule import Rule
from ..save import OLD_TORCH, is_scripted, labelled_as_cpu
from ..shared.failure import failed_call, failure_of


def examine(analysis: Analysis) -> Finding | None:
    if not isinstance(failure := failure_of(analysis), FailedExport) or is_scripted(analysis):
        return None
    call = failed_call(analysis)
    owner = call and syntax.receiver(call.site.node)
    name, device = call.site.at(owner).text if call and owner else "the Learner", analysis.machine.best
    rows = [Culprit(f"{name}.model", device, "Module")]
    fix = None
    if call and owner and syntax.is_path(owner) and failure.can_leave and isinstance(call.site.statement, ast.Expr):
        home = device_at(analysis.flow, call.frame, call.time, device)
        there = f"{name}.dls.cpu()", f"{name}.model.cpu()", f"{name}.loss_grad = None"
        back = f"{name}.dls.to({home})", f"{name}.model.to({home});"
        edit = changes.insert_before(call.site.document, call.site.statement, *there)
        edit += changes.insert_after(call.site.document, call.site.statement, *back)
        label = f"Take {name} to the CPU for the export, and back again"
        # The lines themselves move the model, there and back, so the live one needs no action.
        fix = Fix("save-from-cpu", label, analysis.program.revised(edit))
    why = (
        f"{OLD_TORCH} The failed export also cut the file short, and left {name} without its data and "
        "optimizer. Each fix here gives them back, and leaves no such file behind."
    )
    summary = f"{situated(rows)}, and cannot be exported from there."
    finding = Finding(summary, why, rows, [fix] if fix else [], prelude=[RestoreLearners()])
    return finding if fix else replace(finding, rewrite=labelled_as_cpu(analysis))


def instead_of_exporting(analysis: Analysis) -> Fix | None:
    """Offer to save only the weights, with a warning that the file is no export."""
    fix = instead_of_saving(analysis) if isinstance(failure_of(analysis), FailedExport) else None
    return fix and replace(fix, note=f"{fix.note} load_learner will not read this file.")


RULE = Rule("save", examine)
