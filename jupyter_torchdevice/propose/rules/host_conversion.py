"""`host-conversion`: NumPy, or a library built on it, was given a tensor that is on an accelerator."""

import ast
from collections.abc import Callable
from functools import wraps
from typing import Any

from ...apply.places import Place
from ...apply.steps import Assign
from ...diagnosis import Culprit
from ...libraries import fastai
from ...live import devices, read
from ...source import changes, syntax
from .. import checks
from ..plan import Finding, Inquiry, Remedy, situated
from ..survey import survey

_WHY = (
    "NumPy reads only the CPU's memory, and so do matplotlib, pandas and scikit-learn. "
    "A copy is enough: the model stays where it is."
)


def examine(inquiry: Inquiry) -> Finding:
    found = survey(inquiry, checks.host_conversion, checks.FORESEEABLE)
    if found.culprits:
        return Finding(f"{situated(found.culprits)}, where NumPy cannot read.", _WHY, found.culprits, found.remedies)
    if remedy := _metric(inquiry):
        return Finding(
            f"The metric {remedy.culprits[0].name} is given tensors on {devices.best()}.",
            _WHY,
            remedy.culprits,
            [remedy],
        )
    return Finding("A tensor on the accelerator was handed to NumPy, inside a library.", _WHY)


def _metric(inquiry: Inquiry) -> Remedy | None:
    """A library's function that was given to a fastai Learner as a metric."""
    if (metric := fastai.failing_metric(inquiry.failure.frames)) is None:
        return None
    function = read.attribute(metric, "func")
    for statement in inquiry.dependencies.upstream:
        for call in syntax.own_nodes([statement.node]):
            given = syntax.keyword(call, "metrics") if isinstance(call, ast.Call) else None
            for node in getattr(given, "elts", [given]) if given else ():
                site = inquiry.trail.site(statement.document, node)
                if inquiry.forecast.peek(site) is function:
                    edit = changes.surround(site.document, node, "lambda preds, targs: ", "(preds.cpu(), targs.cpu())")
                    step = Assign(Place(metric, read.Field("func"), site.text), _on_cpu(function))
                    return Remedy(
                        "copy-to-host",
                        "Give {} copies on the CPU",
                        edit,
                        [step],
                        culprits=[Culprit(site.text, devices.best(), "metric")],
                    )
    return None


def _on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(function)(lambda preds, targs: function(preds.cpu(), targs.cpu()))
