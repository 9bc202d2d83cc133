"""Handle the numbers of GPUs. A port keeps each on the machines that have it; one that is too high here becomes 0."""

import ast
import re
from collections.abc import Iterator

from ..flow.survey import Survey
from ..flow.values import Device, constant, device_of
from ..libraries.backends import SELECT_A_GPU
from ..model.machine import Machine, kind_of
from ..source import syntax
from ..source.site import Site
from .mentions import Mention, choice_around, is_device_call, is_template, is_written_as_text, mentions_in
from .writer import PortWriter


class GpuNumbers:
    """Keeps a program's choice among several GPUs when its devices are rewritten."""

    def __init__(self, writer: PortWriter) -> None:
        self._writer, self._survey = writer, writer.survey
        named = {_index(self._survey, mention) for mention in mentions_in(self._survey)} - {None}
        chosen = (call.value(0) for call in self._survey.calls() if call.name == "torch.cuda.set_device")
        self._tells_gpus_apart = len(named) > 1 or any(device_of(gpu) != "cuda:0" for gpu in chosen)

    def kept(self, mention: Mention, otherwise: str) -> str:
        """Return an expression for the mention's own GPU where a machine has it, and for `otherwise` elsewhere."""
        index, site = _index(self._survey, mention), mention.site
        may_go = index == "0" or (self._writer.may_drop_number and (mention.is_argument or mention.form == "method"))
        if index is None or (may_go and not self._tells_gpus_apart):
            return otherwise
        torch = self._writer.torch(site)
        is_counted = index.isdigit() and index != "0"
        test = f"{torch}.cuda.device_count() > {index}" if is_counted else self._writer.test(site, "cuda")
        return f"{self._own(mention, torch)} if {test} else {otherwise}"

    def _own(self, mention: Mention, torch: str) -> str:
        """Return the GPU as the user wrote it, without the test around it."""
        site = mention.site
        if mention.form == "method":
            return next(_separate_numbers(self._survey, mention)).text
        part = site.at(next(part for part, name in mention.named.items() if kind_of(name) == "cuda"))
        if isinstance(call := part.parent, ast.Call) and is_device_call(self._survey, call):
            return site.at(call).text
        is_text = mention.is_argument or is_written_as_text(self._survey, mention)
        return part.text if is_text else f"{torch}.device({part.text})"


def _index(survey: Survey, mention: Mention) -> str | None:
    """Return the text of a mention's GPU number, or None if it names no particular GPU."""
    for part, name in mention.named.items():
        if kind_of(name) != "cuda":
            continue
        if mention.form == "value" and is_template(part):
            return mention.site.at(part).text
        if index := name.partition(":")[2]:
            return index
        owner = mention.site if mention.form == "method" else choice_around(mention.site.at(part))
        for number in _separate_numbers(survey, mention._replace(site=owner)):
            if not is_a_device(survey, number):
                return number.text
    return None


def is_a_device(survey: Survey, given: Site) -> bool:
    """Whether the argument of `.cuda()` is a device, as opposed to a GPU's number."""
    values = survey.values(given.node)
    return bool(values) and all(type(value) is Device or isinstance(constant(value), str) for value in values)


def too_high(survey: Survey, mentions: list[Mention], machine: Machine) -> dict[Site, str]:
    """Find each site that names a GPU beyond the machine's last, with the text that should replace it."""
    found: dict[Site, str] = {}
    numbers = [call.arguments[0].site for call in survey.calls() if call.name in SELECT_A_GPU and call.arguments]
    for mention in mentions:
        numbers += _separate_numbers(survey, mention)
        for part, name in mention.named.items():
            devices = set(map(device_of, survey.values(part)))
            if (
                mention.form == "value"
                and kind_of(name) == "cuda"
                and not all(device and machine.has(device) for device in devices)
            ):
                site = mention.site.at(part)
                found[site] = re.sub(r"\d+", "0", site.text) if isinstance(part, ast.Constant) else '"cuda:0"'
    for site in filter(None, numbers):
        if any(
            type(constant(value)) is int and not machine.has(str(device_of(value)))
            for value in survey.values(site.node)
        ):
            found[site] = "0"
    return found


def _separate_numbers(survey: Survey, mention: Mention) -> Iterator[Site]:
    """Yield the number that is an argument of its own, as in `x.cuda(3)` and `torch.device("cuda", 3)`."""
    if (call := mention.site.call) and (mention.form == "method" or is_device_call(survey, call)):
        given = syntax.argument(call, int(mention.form != "method"), "device", "index")
        yield from [mention.site.at(given)] if given else []
