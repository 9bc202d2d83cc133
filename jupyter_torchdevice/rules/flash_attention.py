"""`unavailable`: transformers is asked for FlashAttention, which needs CUDA and a package of its own."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ..flow.analysis import Analysis
from ..flow.values import constant
from ..libraries import messages
from ..libraries.backends import FLASH_ATTENTION, PORTABLE_ATTENTION
from ..model.diagnosis import Culprit, Fix
from ..model.finding import Finding
from ..model.problem import Problem, quoted
from ..porting import attention
from ..source.changes import CannotEdit
from .rule import Rule
from .shared.context import caller_of, will_run
from .shared.failure import failure_of
from .use_gpu.port import ported

_ADVICE = f'Use "{PORTABLE_ATTENTION}" attention where there is no CUDA'


def examine(analysis: Analysis) -> Finding | None:
    """Explain that transformers could not turn FlashAttention on, if that is the failure."""
    if not re.search(messages.FLASH_ATTENTION, failure_of(analysis).message):
        return None
    if analysis.machine.count("cuda"):
        advice = f'Install a `flash-attn` that suits this GPU, or ask for "{PORTABLE_ATTENTION}" attention.'
        return Finding("This machine has CUDA, but transformers cannot use FlashAttention on it.", advice)
    summary = f"FlashAttention needs CUDA, and the best that this machine has is {analysis.machine.best}."
    finding = Finding(summary, f'PyTorch\'s own attention, "{PORTABLE_ATTENTION}", runs on any device.')
    with suppress(CannotEdit):
        port = ported(analysis)
        culprits = [Culprit(site.text, "cuda", "attention", site.where) for site in attention.requests(port.survey)]
        fix = Fix("portable-device", _ADVICE, port.plan.after.program, port.actions)
        fixes = [fix] if culprits and port.plan.is_sound else []
        return replace(finding, culprits=culprits, fixes=fixes, remarks=port.remarks)
    return finding


def check(analysis: Analysis) -> Iterator[Problem]:
    """Yield each request for FlashAttention that will run on a machine with no CUDA."""
    for call in () if analysis.machine.count("cuda") else analysis.flow.calls:
        request = call.keywords.get("attn_implementation") if call.name.startswith("transformers.") else None
        if request and constant(request.value) in FLASH_ATTENTION and will_run(analysis.flow, call):
            site = request.site or call.site
            summary = f"{quoted(site.text)} asks for FlashAttention, which needs CUDA"
            yield Problem("unavailable", "error", site, summary, _ADVICE, caller_of(call.site, call.frame))


RULE = Rule("unavailable", examine, check)
