"""`unavailable`: the program asks for a device that the machine lacks. One port mends every such line."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow, Transfer
from ..libraries.backends import NEED_THEIR_BACKEND
from ..model.machine import is_accelerator, kind_of
from ..model.problem import Problem, quoted
from .shared.context import caller_of, is_guarded


def absent_device(analysis: Analysis) -> Iterator[Problem]:
    flow = analysis.flow
    # Only the kind counts: a machine that is assumed, and not seen, may have a second GPU.
    missed = [(one, kind) for one, kind in _demands(flow) if not one.has_run and not analysis.machine.count(kind)]
    for demand, kind in sorted(missed, key=lambda pair: pair[0].time):
        if not is_guarded(flow, demand.site, demand.frame):
            summary = f"{quoted(demand.site.text)} needs {kind}, and fails on a machine without it"
            advice = "Pick the best device in one line, and use it throughout"
            yield Problem("unavailable", "error", demand.site, summary, advice, caller_of(demand.site, demand.frame))
            return
        if isinstance(demand, Transfer):  # later tensors are on that device only if this move was made
            return


def _demands(flow: Flow) -> Iterator[tuple[Call | Transfer, str]]:
    yield from ((one, kind_of(one.device)) for one in flow.transfers if one.device and is_accelerator(one.device))
    yield from ((one, NEED_THEIR_BACKEND[one.name]) for one in flow.calls_of(*NEED_THEIR_BACKEND) if not one.is_dormant)
