"""`unavailable`: the program quantizes with bitsandbytes on a machine with no CUDA."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..model.problem import Problem, quoted
from ..porting.translations import cuda_only_feature
from .rule import Rule
from .shared.context import caller_of, will_run


def check(analysis: Analysis) -> Iterator[Problem]:
    """Warn of the first use. Whether it raises depends on the release of bitsandbytes, so it is no error."""
    for call in () if analysis.machine.count("cuda") else analysis.flow.calls:
        if cuda_only_feature(call) == "bitsandbytes" and will_run(analysis.flow, call):
            summary = f"{quoted(call.site.text)} uses bitsandbytes, which may fail or be slow without CUDA"
            advice = "Quantize only if `torch.cuda.is_available()`"
            yield Problem("unavailable", "warning", call.site, summary, advice, caller_of(call.site, call.frame))
            return


RULE = Rule("unavailable", check=check, is_silent=True)
