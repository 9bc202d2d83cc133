"""`generator`: a random generator is on another device than the numbers that it is to make."""

import ast

import torch

from ...diagnosis import Culprit
from ...live import devices, read
from ...locate.values import Operation
from ...source import changes, syntax
from .. import checks, detour, loaders
from ..plan import Finding, Inquiry, Remedy, situated
from ..survey import Verdict, survey

_WHY = "A generator makes numbers only on its own device. Drawing them there and moving them keeps the seed's sequence."


def examine(inquiry: Inquiry) -> Finding:
    found = survey(inquiry, _foreign_generator, checks.FORESEEABLE)
    if found.culprits:
        return Finding(
            f"{situated(found.culprits)}, and its numbers are wanted elsewhere.", _WHY, found.culprits, found.remedies
        )
    if remedy := _unsupported(inquiry):
        return Finding("This PyTorch has no generator for that device.", _WHY, remedy.culprits, [remedy])
    remedy = loaders.with_generator(inquiry)
    why = "With a default device set, a shuffling DataLoader needs a generator on that device." if remedy else _WHY
    return Finding(
        "A random generator is on the wrong device.", why, remedy.culprits if remedy else [], [remedy] if remedy else []
    )


def _foreign_generator(inquiry: Inquiry, operation: Operation) -> Verdict | None:
    site, call = operation.site, operation.site.node
    given = next(
        (
            one
            for one in operation.operands
            if isinstance(call, ast.Call) and one.node is syntax.keyword(call, "generator")
        ),
        None,
    )
    if not given or not isinstance(call, ast.Call):
        return None
    home = (
        devices.device_named(given.value.device)
        if type(given.value) is torch.Generator
        else "cpu"
        if operation.failed
        else None
    )
    culprits = [Culprit(given.site.text, home or "", "Generator")]
    wanted = syntax.keyword(call, "device")
    if home == "cpu" and wanted and operation.device != "cpu":
        as_leaf = ".detach().requires_grad_()" if syntax.keyword(call, "requires_grad") else ""
        edit = changes.drop_keyword(site.document, call, "device")
        edit += changes.append(site.document, call, f".to({site.document.text_of(wanted)}){as_leaf}")
    elif home == "cpu" and operation.sort == "compute":
        edit = detour.through_cpu(inquiry, operation)
    elif home and home != "cpu" and operation.sort == "move" and not wanted:
        edit = changes.set_keyword(site.document, call, "device", f"{given.site.text}.device")
    else:
        return Verdict(None, culprits) if operation.failed else None
    return (
        Verdict(Remedy("draw-with-generator", "Draw the numbers on {}'s device", edit, culprits=culprits))
        if edit
        else None
    )


def _unsupported(inquiry: Inquiry) -> Remedy | None:
    site = inquiry.site
    if not site or not isinstance(site.node, ast.Call) or syntax.called_name(site.node) != "Generator":
        return None
    if not (given := syntax.argument(site.node, 0, "device")):
        return None
    edit = changes.replace(site.document, given, '"cpu"')
    return Remedy(
        "generator-on-cpu", "Make the generator on the CPU", edit, culprits=[inquiry.culprit(site.text, read.UNKNOWN)]
    )
