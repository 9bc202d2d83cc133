"""`mismatch`: one operation was given tensors on different devices."""

import ast
import re
from collections.abc import Iterable, Iterator

import torch

from ...locate import reads, torch_api
from ...locate.holders import holder_of
from ...locate.scopes import Site
from ...locate.values import is_module, is_tensor
from ...model.diagnosis import Culprit
from ...runtime.live import read, tensors
from ...source import changes, syntax
from .. import checks, fastai_cpu
from ..installed import inside_a_library
from ..plan import Finding, Inquiry, Remedy, situated
from ..survey import survey


def examine(inquiry: Inquiry) -> Finding:
    if remedy := fastai_cpu.follow_default_device(inquiry):
        return Finding.of(remedy, f"{situated(remedy.culprits)}, but its batches are on cpu.")
    if re.search("DispatchKeySet|legacy constructor", inquiry.failure.message):
        return _legacy_constructor(inquiry)
    return _function_for_the_cpu(inquiry) or _in_the_users_code(inquiry) or inside_a_library(inquiry)


def _in_the_users_code(inquiry: Inquiry) -> Finding | None:
    found = survey(inquiry, checks.mixed_devices, checks.FORESEEABLE)
    if not found.culprits:
        return None
    remedy = found.remedy
    strays = situated(causes := found.causes)
    names = {one.name for one in causes}  # a parameter may have the name of another of the caller's variables
    others = [one for one in found.verdicts[0].bystanders if one.device != causes[0].device and one.name not in names]
    if others and (model := next(_model_around(inquiry, others[0].device), None)):
        layers = {one.site.text for one in inquiry.operands if is_module(one.value)}
        others = [model, *(one for one in others if one.name not in layers)]
    summary = f"{strays}, but {situated(others[:1])}." if others else f"{strays}, apart from the rest."
    explanation = remedy.reason if remedy else "No edit is certain to be right here. Move one side with .to()."
    return Finding(summary, explanation, found.culprits, found.remedies, others)


def _model_around(inquiry: Inquiry, device: str) -> Iterator[Culprit]:
    """The user knows `model` better than `self.lstm`."""
    methods = [(site, name) for site in inquiry.failure.sites if (name := site.scope.self_name)]
    for site, name in methods:
        owner = site.scope.real(name)
        if read.is_a(owner, torch.nn.Module) and {tensors.device_of(w) for _, w in tensors.weights(owner)} == {device}:
            if (holder := holder_of(owner, site)) and holder.variable != name:
                yield inquiry.culprit(holder.name, owner)
            return


def _function_for_the_cpu(inquiry: Inquiry) -> Finding | None:
    """Earlier cells called this function with plain numbers, so no edit inside it can ask its argument for a device."""
    top = inquiry.failure.top
    if not top or top is inquiry.site or not top.call or not isinstance(top.call.func, ast.Name):
        return None
    name, given = top.call.func.id, [inquiry.operand(top, node) for node in top.call.args]
    away = {index: one for index, one in enumerate(given) if checks.on_accelerator(inquiry, one.value)}
    if not all(is_tensor(one.value) for one in away.values()):
        return None
    if not any(_was_given_numbers(inquiry, call, away) for call in reads.calls_of(inquiry.trail, name, top)):
        return None
    culprits = [inquiry.row(one) for one in away.values()]
    edit = [change for one in away.values() for change in changes.append(top.document, one.node, ".cpu()")]
    return Finding(
        f"{situated(culprits)}, but {name} works on cpu.",
        "Earlier cells rely on that, so it is given a copy. Gradients flow back through the copy.",
        culprits,
        [Remedy("copy-to-cpu", "Pass {} on the CPU", edit, culprits=culprits)],
    )


def _was_given_numbers(inquiry: Inquiry, site: Site, positions: Iterable[int]) -> bool:
    if not site.call or site.scope.function or not inquiry.trail.has_run(site):
        return False
    values = (inquiry.value(site, node) for index in positions if (node := syntax.argument(site.call, index)))
    return any(value is not read.UNKNOWN and not inquiry.placement.leaves(value) for value in values)


def _legacy_constructor(inquiry: Inquiry) -> Finding:
    site = inquiry.site
    call = site.call if site and syntax.called_name(site.node) in torch_api.CPU_MAKERS else None
    if site and call and (given := syntax.keyword(call, "device")):
        edit = changes.drop_keyword(site.document, call, "device")
        edit += changes.append(site.document, call, f".to({site.document.text_of(given)})")
        culprits = [inquiry.culprit(site.text, read.UNKNOWN)]
        remedy = Remedy("move-at-source", "Make the tensor first, and then move it", edit, culprits=culprits)
        return Finding.of(remedy, f"{site.document.brief(call.func)} can only make a tensor on the CPU.")
    return Finding(
        "Your tensors are where they should be: this PyTorch cannot call Tensor.new() on their device.",
        f"The fault is in PyTorch {torch.__version__}, and a newer release has it mended. "
        f"Until you upgrade, use the CPU.",
        bystanders=inquiry.operand_rows,
    )
