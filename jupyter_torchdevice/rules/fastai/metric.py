"""A `host-conversion` in a library's function that a fastai Learner has as a metric."""

from ...flow.analysis import Analysis
from ...flow.values import Symbol, contents
from ...model.actions import AccumulateMetric
from ...model.diagnosis import Culprit
from ...model.finding import Finding, Rewrite
from ...placement import names
from ...source import changes, syntax
from ..rule import Rule
from ..shared.failure import failed_operations, failure_of, path_to

# What a Learner wraps a plain function in, and the wrapper that gives the function copies on the CPU.
BATCH_METRIC, HOST_METRIC = "fastai.learner.AvgMetric", "fastai.AccumMetric"
_WHY = "fastai gives a plain function each batch as it is, and NumPy reads only the CPU's memory."
_NOTE = "It is then computed once over the whole validation set, instead of being averaged over batches."


def examine(analysis: Analysis) -> Finding | None:
    """Wrap the metric in `AccumMetric`. Unlike a lambda, that keeps the function's name and can be exported."""
    frames = (frame.variables for frame in failure_of(analysis).beneath if "self" in frame.variables)
    variables = next((frame for frame in frames if BATCH_METRIC in frame["self"].types), None)
    if not variables or failed_operations(analysis) or not (function := variables["self"].members.get("func")):
        return None
    name, edit, sites = str(function.value).rpartition(".")[2], [], []
    for call in analysis.flow.calls:
        value, given = call.keywords.get("metrics") or (None, None)
        if not value or not given:
            continue
        listed = zip(contents(value).values(), map(given.at, syntax.items_of(given.node)), strict=False)
        for metric, site in [(value, given), *listed]:
            if type(metric) is Symbol and metric.name.endswith(f".{name}"):
                if not (wrapper := names.library_name(call.frame, call.time, HOST_METRIC)) or "." in wrapper:
                    wrapper = "AccumMetric"
                    edit += changes.insert_before(
                        site.document, site.statement, f"from fastai.metrics import {wrapper}"
                    )
                edit += changes.surround(*site, f"{wrapper}(", ", flatten=False)")
                sites.append(site)
    if not sites:
        return None
    path, device = "learn" in variables and path_to(analysis.evidence, variables["learn"]), analysis.machine.best
    actions = (AccumulateMetric(path, name),) if path else ()
    rows = [Culprit(sites[0].text, device, "metric")]
    rewrite = Rewrite("copy-to-host", f"Give {rows[0].name} copies on the CPU", edit, actions, _NOTE)
    return Finding(f"The metric {rows[0].name} is given tensors on {device}.", _WHY, rows, rewrite=rewrite)


RULE = Rule("host-conversion", examine)
