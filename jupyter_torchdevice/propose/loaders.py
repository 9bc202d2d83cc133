"""Find a DataLoader in the source and among the live objects, and change how it was made in both."""

import ast
from collections.abc import Iterator
from typing import Any

from ..locate.scopes import Site
from ..model.diagnosis import Culprit
from ..runtime.apply.places import Place
from ..runtime.apply.steps import Assign
from ..runtime.apply.transaction import Step
from ..runtime.libraries import fastai
from ..runtime.live import devices, read, tensors
from ..runtime.live.read import Field
from ..source import changes
from .options import calls_with, values_for
from .plan import Inquiry, Remedy
from .settings import places_of

# A loader refuses these unless it has workers.
_WITHOUT_WORKERS = {"persistent_workers": False, "prefetch_factor": None, "timeout": 0}
_FEW = 10


def in_use(inquiry: Inquiry) -> dict[str, Any]:
    """The loaders that the failing code names, or whose Learner it names."""
    found: dict[int, tuple[str, Any]] = {}
    for root in inquiry.roots:
        owner = root.along([Field("dls")]) if tensors.is_learner(root.value) else root
        parts = (*_few_items(owner.value), *enumerate(fastai.loaders_of(owner.value)), *read.members(owner.value))
        for holder in (owner, *(owner.step_to(step, part) for step, part in parts)):
            if tensors.is_loader(holder.value):
                found.setdefault(id(holder.value), (holder.name, holder.value))
    return dict(found.values())


def _few_items(container: object) -> list[tuple[Any, Any]]:
    return list(read.entries(container)) if read.length(container) < _FEW else []


def made_by(inquiry: Inquiry, call: Site) -> Iterator[Any]:
    """The live loaders that a call made, as far as they are bound to a name."""
    for target in call.statement.targets if isinstance(call.statement, ast.Assign) else ():
        value = inquiry.value(call, target)
        items = (item for _, item in _few_items(value))
        yield from filter(tensors.is_loader, (value, *items, *fastai.loaders_of(value)))


def culprits(inquiry: Inquiry, detail: str) -> list[Culprit]:
    rows = []
    for name, loader in in_use(inquiry).items():
        sample = inquiry.forecast.element(read.fields(loader).get("dataset"))
        home = next(filter(devices.is_accelerator, inquiry.placement.devices(sample, scalars=True)), devices.best())
        rows.append(Culprit(name, home, read.type_name(loader), detail))
    return rows or [Culprit("the DataLoader", devices.best(), "DataLoader", detail)]


def with_option(inquiry: Inquiry, option: str, value: object, id: str, label: str) -> Remedy | None:
    settings = {option: value, **(_WITHOUT_WORKERS if option == "num_workers" else {})}
    edit, live = [], list(in_use(inquiry).values())
    places: list[Place] = []
    for site, _, given in calls_with(inquiry, option):
        if given.text != repr(value):
            live += made_by(inquiry, site)
            for name, new in settings.items():
                for old in values_for(inquiry, site, name):
                    edit += changes.ensure(old.document, old.node, repr(new))
                    places += places_of(inquiry, name) if old.statement is not site.statement else ()
    holders = [fastai.worker_settings(loader) for loader in live]
    places += [Place(holder, Field(name)) for holder in holders for name in settings if name in read.fields(holder)]
    steps: list[Step] = [Assign(place, settings[place.name]) for place in dict.fromkeys(places)]
    return Remedy(id, label, edit, steps, culprits=culprits(inquiry, f"made with {option}")) if edit else None
