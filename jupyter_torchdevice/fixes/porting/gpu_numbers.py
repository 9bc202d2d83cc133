"""A GPU's number that is too high for this machine becomes 0."""

import ast
import re
from collections.abc import Iterator

from ...flow.survey import Survey
from ...flow.values import constant, device_of
from ...knowledge.backends import SELECT_A_GPU
from ...model.machine import Machine, kind_of
from ...source import syntax
from ...source.site import Site
from .mentions import Mention, is_device_call


def too_high(survey: Survey, mentions: list[Mention], machine: Machine) -> dict[Site, str]:
    """Each place that names a GPU beyond the last, with what should be there."""
    found: dict[Site, str] = {}
    numbers = [call.arguments[0].site for call in survey.calls() if call.name in SELECT_A_GPU and call.arguments]
    for mention in mentions:
        numbers += _separate_numbers(survey, mention)
        for part, name in mention.named.items():
            devices = set(map(device_of, survey.values(part)))
            if (
                mention.form == "value"
                and kind_of(name) == "cuda"
                and not all(one and machine.has(one) for one in devices)
            ):
                site = mention.site.at(part)
                found[site] = re.sub(r"\d+", "0", site.text) if isinstance(part, ast.Constant) else '"cuda:0"'
    for site in filter(None, numbers):
        if any(type(constant(one)) is int and not machine.has(str(device_of(one))) for one in survey.values(site.node)):
            found[site] = "0"
    return found


def _separate_numbers(survey: Survey, mention: Mention) -> Iterator[Site]:
    """Those of `x.cuda(3)` and of `torch.device("cuda", 3)`."""
    if (call := mention.site.call) and (mention.form == "method" or is_device_call(survey, call)):
        given = syntax.argument(call, int(mention.form != "method"), "device", "index")
        yield from [mention.site.at(given)] if given else []
