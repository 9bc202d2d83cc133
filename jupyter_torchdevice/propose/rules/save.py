"""`save`: this PyTorch cannot write something that is on the device, or a device itself."""

import ast
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import torch

from ...locate.holders import holder_of
from ...locate.reads import reads_of
from ...locate.scopes import Site
from ...locate.values import Operand, is_module, is_tensor
from ...model.diagnosis import Culprit
from ...runtime import private
from ...runtime.libraries import fastai
from ...runtime.live import devices, read, tensors
from ...runtime.live.walk import Walk
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from .. import checks, destination
from ..plan import Finding, Inquiry, Remedy, listing, situated

_WALK_BUDGET = 50_000
_OLD_TORCH = "This PyTorch has no way to label that device in a file. A newer one has."


def examine(inquiry: Inquiry) -> Finding:
    if "IValue" in inquiry.failure.message:
        return _scripted_device(inquiry)
    if (learner := fastai.salvage(inquiry.failure.frames)) is not None:
        return _export(inquiry, learner)
    operands = inquiry.operands
    strays = [one for one in operands if checks.on_accelerator(inquiry, one.value) or tensors.is_learner(one.value)]
    strays = strays or [one for one in operands[:1] if one.value is read.UNKNOWN or syntax.items_of(one.node)]
    culprits = [Culprit(one.site.text, devices.best(), inquiry.row(one).description) for one in strays]
    remedy = (_copy_to_cpu(inquiry, strays[0]) if len(strays) == 1 else None) or _label_as_cpu(inquiry)
    summary = "What is being saved is on the accelerator."
    if culprits:
        summary = f"{situated(culprits)}, and cannot be saved from there."
    return Finding(summary, f"{_OLD_TORCH} The file that it began is cut short.", culprits, [remedy] if remedy else [])


def if_it_helps(fix: Callable[[Inquiry], Remedy | None]) -> Callable[[Inquiry], Remedy | None]:
    """A `torch.device` attribute cannot be pickled even when it says cpu."""
    return wraps(fix)(lambda inquiry: None if "IValue" in inquiry.failure.message else fix(inquiry))


def _scripted_device(inquiry: Inquiry) -> Finding:
    culprits = [culprit for one in inquiry.operands for culprit in _device_attributes(one)]
    subject = listing(one.name for one in culprits) or "An attribute"
    advice = "On this one, drop the attribute and use the device of an input or a parameter instead."
    summary = f"{subject} holds a torch.device, which this PyTorch cannot save."
    return Finding(summary, f"A newer PyTorch saves it. {advice}", culprits)


def _device_attributes(model: Operand) -> Iterator[Culprit]:
    for path, module in tensors.submodules(model.value) if read.is_a(model.value, torch.nn.Module) else ():
        for name, value in private.scripted_attributes(module).items():
            if type(value) is torch.device:
                yield Culprit(read.spell(model.site.text, (*path, read.Field(name))), str(value), "torch.device")


def _export(inquiry: Inquiry, learner: Any) -> Finding:
    site = inquiry.site
    owner = site and syntax.receiver(site.node)
    holder = holder_of(learner, site) if site else None
    name = site.document.brief(owner) if site and owner else holder.name if holder else "the Learner"
    model = inquiry.culprit(f"{name}.model", read.attribute(learner, "model"))
    moved = _export_from_cpu(inquiry, site, learner, name) if site and owner and syntax.is_path(owner) else None
    remedy = moved or _label_as_cpu(inquiry)
    return Finding(
        f"{situated([model])}, and cannot be exported from there.",
        f"{_OLD_TORCH} The failed export also cut the file short, and left {name} without its data and "
        "optimizer. Each fix here gives them back.",
        [model],
        [remedy] if remedy else [],
        prelude=[fastai.Restore()],
    )


def _export_from_cpu(inquiry: Inquiry, site: Site, learner: Any, name: str) -> Remedy | None:
    """Only when the model, the loaders and the last loss are all that is on the device."""
    model = read.attribute(learner, "model")
    movable = [*inquiry.placement.leaves(model), *fastai.transform_tensors(learner)]
    movable.append(read.attribute(learner, "loss_grad"))
    away = (one for one in Walk(_WALK_BUDGET).tensors(learner) if devices.is_accelerator(tensors.device_of(one)))
    homes = inquiry.placement.devices(model)
    if set(map(id, away)) - set(map(id, movable)) or len(homes) != 1 or not isinstance(site.statement, ast.Expr):
        return None
    device = destination.device_or_literal(inquiry, site, homes.pop())
    there = f"{name}.dls.cpu()", f"{name}.model.cpu()", f"{name}.loss_grad = None"
    back = f"{name}.dls.to({device})", f"{name}.model.to({device});"
    edit = changes.insert_before(site.document, site.statement, *there)
    edit += changes.insert_after(site.document, site.statement, *back)
    return Remedy("save-from-cpu", f"Take {name} to the CPU for the export, and back again", edit)


def _copy_to_cpu(inquiry: Inquiry, stray: Operand) -> Remedy | None:
    try:
        edit = list(_copying(inquiry, stray.site))
    except CannotEdit:
        return None
    return Remedy("save-from-cpu", "Save a copy that is on the CPU", edit) if edit else None


def _copying(inquiry: Inquiry, site: Site) -> Iterator[Change]:
    """For a tensor, a model's state dict, or a checkpoint that is written out of those and of plain data."""
    value, document = inquiry.forecast.peek(site), site.document
    match node := site.node:
        case ast.Call(ast.Attribute(owner, "state_dict")) if is_module(inquiry.value(site, owner)):
            yield from changes.surround(document, node, "{k: v.cpu() for k, v in ", ".items()}")
        case ast.expr() if is_tensor(value):
            yield from changes.append(document, node, ".cpu()")
        case _ if items := syntax.items_of(node):
            yield from (change for item in items for change in _copying(inquiry, site.at(item)))
        case _ if type(value) in read.ATOMS:
            pass
        case ast.Name(name) if name in site.scope.variables and (made := _only_value(inquiry, name, site)):
            yield from _copying(inquiry, made)
        case _:
            raise CannotEdit("it may hold tensors at any depth")


def _only_value(inquiry: Inquiry, name: str, site: Site) -> Site | None:
    """The expression for a local variable, if the variable serves for nothing but the saving."""
    match inquiry.trail.bindings(name, site):
        case [binding] if binding.value and len(list(reads_of(inquiry.trail, binding, name))) == 1:
            return binding.site.at(binding.value)
    return None


def _label_as_cpu(inquiry: Inquiry) -> Remedy | None:
    """torch.save copies each storage to the CPU as it writes, so all that it lacks is the label."""
    if not (site := inquiry.site) or not hasattr(torch.serialization, private.LOCATION_TAG):
        return None
    head = (
        "import unittest.mock",
        "# This PyTorch cannot label the accelerator's tensors in a file, so call them cpu.",
        f'with unittest.mock.patch("torch.serialization.{private.LOCATION_TAG}", lambda storage: "cpu"):',
    )
    edit = changes.put_under(site.document, site.statement, *head)
    return Remedy("save-as-cpu", "Write every tensor as a CPU tensor, and move nothing", edit)
