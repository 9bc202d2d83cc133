"""`emptied-cache`: every training step gives its memory back to the driver, and the next has to ask for it again."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Call
from ..model.machine import ACCELERATORS, kind_of
from ..model.problem import Problem, quoted
from .cpu_training import backwards
from .rule import Rule
from .shared.context import caller_of, innermost_loop, is_guarded

_ADVICE = "Take it out of the loop. PyTorch reuses its cache by itself, and empties it when memory runs short"


def check(analysis: Analysis) -> Iterator[Problem]:
    flow = analysis.flow
    for call in flow.calls_of(*(f"torch.{home}.empty_cache" for home in (*ACCELERATORS, "accelerator"))):
        if not call.is_dormant and not is_guarded(flow, call.site, call.frame) and _is_in_each_step(analysis, call):
            summary = f"{quoted(call.site.text)} makes every training step allocate its memory anew"
            yield Problem("emptied-cache", "warning", call.site, summary, _ADVICE, caller_of(call.site, call.frame))


def _is_in_each_step(analysis: Analysis, call: Call) -> bool:
    """Whether `empty_cache()` is called once for each optimizer step on the device whose cache it empties."""
    flow, loop = analysis.flow, innermost_loop(call.site, call.frame)
    kind = call.name.split(".")[1].replace("accelerator", kind_of(analysis.machine.best))
    is_training = any(
        innermost_loop(backward.site, backward.frame) is loop and devices == {f"{kind}:0"}
        for backward, devices in backwards(flow)
    )
    makes_its_optimizer = any(innermost_loop(made.site, made.frame) is loop for made in flow.calls_that("optimizer"))
    return is_training and not makes_its_optimizer


RULE = Rule("emptied-cache", check=check, is_silent=True)
