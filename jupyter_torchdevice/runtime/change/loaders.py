"""Change the settings of data loaders that have already been made."""

from collections.abc import Iterator

import torch

from ...model.actions import GiveGenerator, SetLoaderOptions
from ...model.evidence import Attribute
from ..adapters import adapters
from ..observe import read, tensors
from .places import Namespace, Place, place_at
from .transaction import Step
from .variables import Assign, Convert


def set_options(action: SetLoaderOptions, namespace: Namespace) -> list[Step]:
    place = place_at(action.path, namespace)
    holders = list(map(_worker_settings, _loaders_in(place.get())))
    steps: list[Step] = []
    for name, value in action.options:
        steps += [Assign(Place(holder, Attribute(name)), value) for holder in holders if name in read.fields(holder)]
        if type(options := place.get()) is dict and name in options:
            steps.append(Assign(Place(place, name), value))
    return steps


def give_generator(action: GiveGenerator, namespace: Namespace) -> list[Step]:
    loaders = _loaders_in(place_at(action.path, namespace).get())
    holders = (holder for loader in loaders for holder in (loader, read.attribute(loader, "sampler")))
    places = (Place(holder, Attribute("generator")) for holder in holders)
    return [Convert(place, lambda _: torch.Generator(action.device)) for place in places]


def _loaders_in(value: object) -> Iterator[object]:
    """Yield the value if it is a loader, and the loaders in a container or in a library's group of them."""
    for part in (value, *(item for _, item in tensors.contents(value, whole=True))):
        grouped = [loader for adapter in adapters() for loader in adapter.loaders_in(part)]
        yield from filter(tensors.is_loader, grouped or [part])


def _worker_settings(loader: object) -> object:
    """Return the object that holds a loader's `num_workers`."""
    fields = read.fields(loader)
    return next((fields[name] for adapter in adapters() if (name := adapter.worker_settings) in fields), loader)
