"""`export-state-dict`: get the trained weights onto disk, whatever else is wrong."""

import re
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import torch

from ..locate.holders import Holder, roots
from ..runtime.apply.files import SaveWeights, Vacant, free_path
from ..runtime.libraries import accelerate
from ..runtime.live import read, tensors
from ..source import changes
from .plan import Inquiry, Remedy
from .spelling import qualified


def model_at_stake(inquiry: Inquiry) -> Holder | None:
    """The largest model that the failing code uses."""
    sizes: dict[int, tuple[int, Holder]] = {}
    for model in _models_in(inquiry.roots):
        if id(model.value) not in sizes:
            weights = inquiry.placement.leaves(model.value)
            sizes[id(model.value)] = sum(tensors.fact(one, "shape").numel() for one in weights), model
    size, best = max(sizes.values(), key=lambda pair: pair[0], default=(0, None))
    return best if best and size and not accelerate.is_unmovable(best.value) else None


def _models_in(variables: Iterable[Holder]) -> Iterator[Holder]:
    """Also those that are an attribute of one, as a Learner's and a Trainer's are."""
    for root in variables:
        if read.is_a(root.value, torch.nn.Module):
            yield root
        elif read.package_of(type(root.value)) != "builtins":
            members = read.members(root.value)
            yield from (root.step_to(step, one) for step, one in members if read.is_a(one, torch.nn.Module))


def _path_for(model: Holder) -> Path:
    stem = re.sub(r"\W+", "-", model.name, flags=re.ASCII).strip("-")
    return free_path(Path.cwd(), f"{stem or 'model'}-weights")


def _loading(model: Holder, path: Path) -> str:
    return f'Writes `./{path.name}`. Load it with `{model.name}.load_state_dict(torch.load("{path.name}"))`.'


def _remedy(label: str, note: str) -> Remedy:
    return Remedy("export-state-dict", label, button="Export state_dict", note=note)


def rescue(inquiry: Inquiry) -> Remedy | None:
    if not (model := model_at_stake(inquiry)):
        return None
    path = _path_for(model)
    remedy = _remedy(f"Save a CPU copy of {model.name}'s weights", _loading(model, path))
    return replace(remedy, steps=[SaveWeights(path, weakref.ref(model.value))], reruns=False)


def instead_of_saving(inquiry: Inquiry) -> Remedy | None:
    """On a `save` card, saving the state dict takes the place of the failing call."""
    site, wanted = inquiry.site, model_at_stake(inquiry)
    if not site or not site.call or not wanted:
        return None
    in_reach = (one for one in roots(site) if one.site.scope is site.scope or one.is_global)
    if not (model := next((one for one in _models_in(in_reach) if one.value is wanted.value), None)):
        return None
    path = _path_for(model)
    save, edit = qualified(site, "torch.save")
    state = f"{{k: v.cpu() for k, v in {model.name}.state_dict().items()}}"
    edit += changes.replace(site.document, site.call, f'{save}({state}, "{path.name}")')
    caveat = " load_learner will not read this file." if tensors.is_learner(model.objects[0]) else ""
    remedy = _remedy(f"Save only {model.name}'s weights instead", _loading(model, path) + caveat)
    return replace(remedy, changes=edit, steps=[Vacant(path)])
