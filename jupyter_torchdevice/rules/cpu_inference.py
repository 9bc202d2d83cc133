"""`on-cpu`: a pretrained model is only run, on the CPU beside an accelerator, and its author has not asked for that."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow
from ..flow.values import Constant, Object, is_none, weights
from ..libraries.pytorch import LOAD_PRETRAINED, PRETRAINED_KEYWORDS
from ..model.machine import kind_of
from ..model.problem import Problem
from ..porting.models import models_on_cpu
from .cpu_training import explain_runs, subject
from .rule import Rule
from .shared.context import caller_of


def check(analysis: Analysis) -> Iterator[Problem]:
    flow = analysis.flow
    pretrained = [call.result for call in flow.calls_that("model") if _loads_weights(call)]
    if not analysis.machine.accelerators or not pretrained or _has_other_aims(flow):
        return
    runs = {
        run: [model]
        for model, _ in models_on_cpu(flow)
        if type(model) is Object and model in pretrained and {weight.device for weight in weights(model)} == {"cpu"}
        for run in flow.calls_that("forward")
        if run.value(0) is model and not run.is_dormant
    }
    for first in [run for run in explain_runs(analysis, runs) if run.cause][:1]:  # one port fixes them all
        free = kind_of(analysis.machine.best)
        summary = f"{subject(first.models)} runs on the CPU while {free} is free: {first.cause}"
        caller = caller_of(first.site, first.call.frame) if first.site == first.call.site else None
        yield Problem("on-cpu", "warning", first.site, summary, caller=caller)


def _loads_weights(call: Call) -> bool:
    """Whether the call that makes a library's model gives it trained weights."""
    given = call.value(None, *PRETRAINED_KEYWORDS)
    is_asked = given is not None and not is_none(given) and not (type(given) is Constant and given.value is False)
    return is_asked or call.name.endswith(LOAD_PRETRAINED)


def _has_other_aims(flow: Flow) -> bool:
    """Whether the program trains, which has a rule of its own; or exports or quantizes, as is done on the CPU."""
    return bool(flow.optimizers or flow.calls_that("trainer", "trace", "cpu-only"))


RULE = Rule("on-cpu", check=check, is_silent=True)
