"""`dtype`: the device has no such type of number, as mps has no float64."""

from contextlib import suppress
from dataclasses import replace

from ...flow.analysis import Analysis
from ...flow.graph import Flow
from ...flow.values import is_module
from ...libraries.operators import MISSING_TYPES
from ...model.diagnosis import Culprit
from ...model.finding import Finding, Rewrite, named
from ...model.machine import is_accelerator
from ...model.wording import listing
from ...source import syntax
from ...source.changes import CannotEdit
from ..missing_operator import detour
from ..rule import Rule
from ..shared.culprits import culprit, operand_rows
from ..shared.failure import failed_call, failure_of
from .casts import Narrowed, Narrowing, rewrites, single_by_default
from .check import float64
from .narrow_type import CASTER


def examine(analysis: Analysis) -> Finding:
    flow, message = analysis.flow, failure_of(analysis).message.lower()
    if not (types := next((pair for word, pair in MISSING_TYPES.items() if word in message), None)):
        return Finding("A tensor is of a type that this device does not have.", "Cast it before it is moved.")
    if any(move.is_failed and move.dtype == "complex128" for move in flow.transfers):  # its parts are float64
        types = MISSING_TYPES["complex128"]
    wide, narrow = types
    narrowing = Narrowing(flow, wide, narrow, is_accelerator)
    casts = narrowing.casts(trusts_the_error=True)
    site = failure_of(analysis).site
    failed = [cast for cast in casts if cast.is_failed or (site and site.covers(cast.site))]
    if wide == "int64":
        if not failed:
            return _only_this_operator(analysis)
        casts = failed
    culprits = [culprit(flow, cast.site.text, cast.value, wide) for cast in failed]
    summary = f"{named(culprits) if culprits else 'A tensor is'} {wide}, which this device does not have."
    culprits += _carriers(flow, failed, wide)
    if wide == "float64" and (default := single_by_default(flow)):
        why = "The notebook makes float64 the default for every new tensor and layer."
        return Finding(summary, why, culprits, rewrite=default)
    source = "NumPy and pandas make float64 unless told otherwise. " if wide == "float64" else ""
    models = listing(cast.site.text for cast in casts if is_module(cast.value) and syntax.is_path(cast.site.node))
    lost = models and f"the precision of {models}"  # a module is cast in place
    rewrite = replace(narrowing.rewrite(casts), irreversible=lost) if failed else None
    return Finding(summary, f"{source}The cast has to come before the move.", culprits, rewrite=rewrite)


def _carriers(flow: Flow, casts: list[Narrowed], wide: str) -> list[Culprit]:
    """Return rows for the variables that the failing statement has the wide numbers from."""
    mentioned = {name for cast in casts for name in syntax.names_in(cast.site.statement)}
    holders = (live for live in flow.live_values if live.observed.dtype == wide and live.path[0] in mentioned)
    rows = ((live.path, live.observed) for live in holders)
    return [
        Culprit(str(name), seen.device or "cpu", "" if way else seen.description, wide) for (name, *way), seen in rows
    ]


def _only_this_operator(analysis: Analysis) -> Finding:
    """Explain an operator that lacks int64 on a device that has the type."""
    rows = operand_rows(analysis.flow, failure_of(analysis).site)[:1]
    summary = f"{named(rows) if rows else 'A tensor is'} int64, which this operation cannot take on this device."
    rewrite = None
    with suppress(CannotEdit):
        if call := failed_call(analysis):
            edit = detour.through_cpu(analysis.flow, [call])
            rewrite = Rewrite("detour-through-cpu", "Run this one operation on the CPU", edit)
    return Finding(summary, "The CPU can, and the rest stays put.", rows, rewrite=rewrite)


RULE = Rule("dtype", examine, float64, rewrites=rewrites, caster=CASTER)
