"""`unavailable`: a library is given a device that the machine lacks, as in `pipeline(task, device="cuda")`."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.values import constant, device_of
from ..libraries.backends import OBEY_THEIR_DEVICE, ONLY_STORE_A_DEVICE
from ..libraries.stub_files import stub_for
from ..model.machine import is_accelerator, kind_of
from ..model.problem import Problem, Severity, quoted
from . import unavailable
from .rule import Rule
from .shared.context import caller_of, will_run


def check(analysis: Analysis) -> Iterator[Problem]:
    """Yield the gravest such call, unless another line is reported for the missing device. One port fixes all."""
    problems = list(_requests(analysis))
    if problems and not any(unavailable.check(analysis)):
        yield min(problems, key=lambda problem: problem.severity != "error")


def _requests(analysis: Analysis) -> Iterator[Problem]:
    for call in analysis.flow.calls:
        severity: Severity = "error" if call.name.startswith(OBEY_THEIR_DEVICE) or stub_for(call.name) else "warning"
        if severity == "warning" and call.name.startswith(ONLY_STORE_A_DEVICE):
            continue
        for value, site in call.device_arguments:
            device = None if isinstance(constant(value), int) else device_of(value)  # a number may mean any GPU
            is_missing = is_accelerator(device) and not analysis.machine.count(kind_of(str(device)))
            if device and site and is_missing and will_run(analysis.flow, call):
                summary = f"{quoted(site.text)} asks {quoted(call.name)} for {kind_of(device)}, which is not there"
                advice, caller = "Pick the best device in one line, and use it throughout", caller_of(site, call.frame)
                yield Problem("unavailable", severity, site, summary, advice, caller)


RULE = Rule("unavailable", check=check)
