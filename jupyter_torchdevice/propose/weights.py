"""`export-state-dict`: get the trained weights onto disk, whatever else is wrong."""

import ast
import re
import weakref
from pathlib import Path

import torch

from ..apply.files import SaveWeights, Vacant, free_path
from ..libraries import fastai
from ..live import read, tensors
from ..locate.holders import Holder, roots
from ..source import changes
from . import modules
from .plan import Inquiry, Remedy
from .spelling import qualified


def model_at_stake(inquiry: Inquiry) -> Holder | None:
    """The largest model that the failing code uses."""
    sites = inquiry.failure.sites
    candidates = []
    for root in roots(sites[-1]) if sites else ():
        is_plain_object = not read.is_a(root.value, torch.nn.Module) and read.package_of(type(root.value)) != "builtins"
        inner = [root.step_to(step, value) for step, value in read.members(root.value)] if is_plain_object else []
        candidates += [one for one in (root, *inner) if read.is_a(one.value, torch.nn.Module)]
    sizes = {id(one.value): 0 for one in candidates}
    for one in candidates:
        sizes[id(one.value)] = sizes[id(one.value)] or sum(
            tensors.fact(w, "shape").numel() for w in inquiry.placement.leaves(one.value)
        )
    best = max(candidates, key=lambda one: sizes[id(one.value)], default=None)
    return best if best and sizes[id(best.value)] and not modules.is_unmovable(best.value) else None


def _path_for(model: Holder) -> Path:
    return free_path(Path.cwd(), f"{re.sub(r'[^A-Za-z0-9_]+', '-', model.name).strip('-') or 'model'}-weights")


def _loading(model: Holder, path: Path) -> str:
    return f'Writes `./{path.name}`. Load it with `{model.name}.load_state_dict(torch.load("{path.name}"))`.'


def rescue(inquiry: Inquiry) -> Remedy | None:
    if not (model := model_at_stake(inquiry)):
        return None
    path = _path_for(model)
    step = SaveWeights(path, weakref.ref(model.value))
    label = f"Save a CPU copy of {model.name}'s weights"
    return Remedy(
        "export-state-dict", label, [], [step], button="Export state_dict", note=_loading(model, path), reruns=False
    )


def instead_of_saving(inquiry: Inquiry) -> Remedy | None:
    """On a `save` card, saving the state dict takes the place of the failing call."""
    site = inquiry.site
    model = model_at_stake(inquiry)
    if not site or not isinstance(site.node, ast.Call) or not model:
        return None
    nearby = (one for one in roots(site) if one.site.scope is site.scope or one.is_global)
    same = [
        one
        for root in nearby
        for one in (root, root.step_to(read.Field("model"), read.attribute(root.value, "model")))
        if one.value is model.value
    ]
    model = same[0] if same else model
    if not model.is_global and model.site.scope is not site.scope:
        return None
    path = _path_for(model)
    save, edit = qualified(site, "torch.save")
    edit += changes.replace(
        site.document, site.node, f'{save}({{k: v.cpu() for k, v in {model.name}.state_dict().items()}}, "{path.name}")'
    )
    note = _loading(model, path) + (
        " load_learner will not read this file." if fastai.is_learner(model.objects[0]) else ""
    )
    return Remedy(
        "export-state-dict",
        f"Save only {model.name}'s weights instead",
        edit,
        [Vacant(path)],
        button="Export state_dict",
        note=note,
    )
