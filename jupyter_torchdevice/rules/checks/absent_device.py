"""`unavailable`: the program asks for a device that the machine lacks. One port mends every such line."""

from collections.abc import Iterator

from ...flow.analysis import Analysis
from ...model.machine import kind_of
from ...model.problem import Problem, quoted
from ...source.site import Site
from .context import caller_of, is_guarded


def absent_device(analysis: Analysis) -> Iterator[Problem]:
    machine = analysis.machine
    # A machine that is only assumed may have a second GPU.
    demands = [
        one
        for one in analysis.flow.transfers
        if one.device and not one.has_run and not machine.has(one.device) and not machine.count(kind_of(one.device))
    ]
    first = next(iter(demands), None)
    # What follows a guarded move is on that device only if the move was made.
    if first and first.device and not is_guarded(first.site, first.frame):
        more = len({_line(one.site) for one in demands}) - 1
        summary = f"{quoted(first.site.text)} needs {kind_of(first.device)}, and fails on a machine without it"
        advice = f"Pick the device in one line, and use it here{f' and in {more} more' if more else ''}"
        yield Problem("unavailable", "error", first.site, summary, advice, caller_of(first.site, first.frame))


def _line(site: Site) -> object:
    return site.document, site.node.lineno
