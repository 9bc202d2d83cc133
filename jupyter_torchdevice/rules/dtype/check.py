"""Find the 64-bit floats that would reach mps, in code that has not run."""

from collections.abc import Iterator

from ...flow.analysis import Analysis
from ...flow.values import tensors_in
from ...libraries.pytorch import NARROWER
from ...model.machine import lacks_float64
from ...model.problem import Problem, Severity, quoted
from ..shared.context import caller_of, is_guarded


def float64(analysis: Analysis) -> Iterator[Problem]:
    known: set[object] = set()
    for site, frame, _, source, device, dtype, _, has_run, *_ in analysis.flow.transfers:
        if has_run or dtype not in NARROWER or not lacks_float64(device):
            continue
        wide = [tensor for tensor in tensors_in(source.value) if tensor.dtype == dtype] if source else []
        causes = {site, *(tensor.origin for tensor in wide if tensor.origin)}
        if known.isdisjoint(causes) and not any(lacks_float64(tensor.device) for tensor in wide):
            severity: Severity = "warning" if is_guarded(analysis.flow, site, frame) else "error"
            summary = f"{quoted(site.text)} puts {dtype} on mps, which has no such type"
            yield Problem("dtype", severity, site, summary, f"Use {NARROWER[dtype]}", caller_of(site, frame))
        known |= causes
