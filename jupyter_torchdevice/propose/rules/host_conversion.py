"""`host-conversion`: NumPy, or a library built on it, was given a tensor that is on an accelerator."""

from ...model.diagnosis import Culprit
from ...runtime.apply.steps import Convert
from ...runtime.libraries import fastai
from ...runtime.live import devices, read
from ...source import changes, syntax
from .. import checks
from ..options import calls_with
from ..plan import Finding, Inquiry, Remedy, situated
from ..survey import survey

_WHY = (
    "NumPy reads only the CPU's memory, and so do matplotlib, pandas and scikit-learn. "
    "A copy is enough: the model stays where it is."
)


def examine(inquiry: Inquiry) -> Finding:
    found = survey(inquiry, checks.host_conversion, checks.FORESEEABLE)
    if found.culprits:
        return found.finding(f"{situated(found.causes)}, where NumPy cannot read.", _WHY)
    if remedy := _metric(inquiry):
        return Finding.of(remedy, f"The metric {remedy.culprits[0].name} is given tensors on {devices.best()}.", _WHY)
    return Finding("A tensor on the accelerator was handed to NumPy, inside a library.", _WHY)


def _metric(inquiry: Inquiry) -> Remedy | None:
    """A library's function that a Learner has as a metric. Unlike a lambda, fastai's wrapper keeps its name."""
    if not (metric := fastai.failing_metric(inquiry.failure.frames)):
        return None
    function = read.attribute(metric.get(), "func")
    given = (one.given for one in calls_with(inquiry, "metrics"))
    listed = (item for one in given for item in list(map(one.at, syntax.items_of(one.node))) or [one])
    if not (site := next((one for one in listed if inquiry.forecast.peek(one) is function), None)):
        return None
    edit = changes.surround(site.document, site.node, "AccumMetric(", ", flatten=False)")
    if site.scope.real("AccumMetric") is read.UNKNOWN:
        edit += changes.insert_before(site.document, site.statement, "from fastai.metrics import AccumMetric")
    return Remedy(
        "copy-to-host",
        "Give {} copies on the CPU",
        edit,
        [Convert(metric, fastai.accumulating)],
        culprits=[Culprit(site.text, devices.best(), "metric")],
        note="It is then computed once over the whole validation set, instead of being averaged over batches.",
    )
