"""`generator`: a random generator is on another device than the numbers that it is to make."""

import torch

from ...locate.failure import is_in_package
from ...locate.values import Operation
from ...model.diagnosis import Culprit
from ...runtime import private
from ...runtime.apply.places import Place
from ...runtime.apply.steps import Convert
from ...runtime.live import devices, read
from ...source import changes, syntax
from .. import checks, detour, loaders, spelling
from ..destination import device_at
from ..options import calls_with
from ..plan import Finding, Inquiry, Remedy, situated
from ..survey import Verdict, survey

_WHY = "A generator makes numbers only on its own device. Drawing them there and moving them keeps the seed's sequence."
_SHUFFLING = "With a default device set, a shuffling DataLoader needs a generator on that device."


def examine(inquiry: Inquiry) -> Finding:
    found = survey(inquiry, _foreign_generator, checks.FORESEEABLE)
    if found.culprits:
        return found.finding(f"{situated(found.culprits)}, and its numbers are wanted elsewhere.", _WHY)
    if remedy := _unsupported(inquiry):
        return Finding.of(remedy, "This PyTorch has no generator for that device.", _WHY)
    remedy = _for_shuffling(inquiry)
    return Finding.of(remedy, "A random generator is on the wrong device.", _SHUFFLING if remedy else _WHY)


def _foreign_generator(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    document, call = operation.site.document, operation.site.call
    node = call and syntax.keyword(call, "generator")
    if not call or not (generator := next((one for one in operation.operands if one.node is node), None)):
        return None
    is_known = type(generator.value) is torch.Generator
    if not is_known and not operation.failed:
        return None
    home = devices.device_named(generator.value.device if is_known else "cpu") or "cpu"
    culprits, wanted = [Culprit(generator.site.text, home, "Generator")], syntax.keyword(call, "device")
    if home == "cpu" and wanted and operation.device != "cpu":
        as_leaf = ".detach().requires_grad_()" if syntax.keyword(call, "requires_grad") else ""
        edit = changes.drop_keyword(document, call, "device")
        edit += changes.append(document, call, f".to({document.text_of(wanted)}){as_leaf}")
    elif home == "cpu" and operation.sort == "compute":
        edit = detour.through_cpu(inquiry, operation)
    elif home != "cpu" and operation.sort == "move" and not wanted:
        edit = changes.set_keyword(document, call, "device", f"{generator.site.text}.device")
    else:
        return Verdict(None, culprits) if operation.failed else None
    remedy = Remedy("draw-with-generator", "Draw the numbers on {}'s device", edit, culprits=culprits)
    return Verdict(remedy) if edit else None


def _unsupported(inquiry: Inquiry) -> Remedy | None:
    site = inquiry.site
    if not site or not site.call or syntax.called_name(site.call) != "Generator":
        return None
    if not (given := syntax.argument(site.call, 0, "device")):
        return None
    edit, culprit = changes.replace(site.document, given, '"cpu"'), inquiry.culprit(site.text, read.UNKNOWN)
    return Remedy("generator-on-cpu", "Make the generator on the CPU", edit, culprits=[culprit])


def _for_shuffling(inquiry: Inquiry) -> Remedy | None:
    """For a loader that shuffles while the default device is an accelerator."""
    default = devices.device_named(private.default_device()) or "cpu"
    if default == "cpu" or not any(is_in_package(frame, "torch.utils.data") for frame in inquiry.failure.frames):
        return None
    remedy = Remedy("loader-generator", f"Give {{}} a generator on {default}")
    for site, call, _ in calls_with(inquiry, "shuffle"):
        if syntax.keyword(call, "generator"):
            continue
        maker, importing = spelling.qualified(site, "torch.Generator")
        device = device_at(inquiry, site, default) or maker.replace("Generator", "get_default_device()")
        remedy.changes += importing + changes.set_keyword(site.document, call, "generator", f"{maker}(device={device})")
        for loader in loaders.made_by(inquiry, site):
            places = (Place(one, read.Field("generator")) for one in (loader, read.attribute(loader, "sampler")))
            remedy.steps += [Convert(place, lambda _: torch.Generator(default)) for place in places]
    remedy.culprits = loaders.culprits(inquiry, "shuffles")
    return remedy if remedy.changes else None
