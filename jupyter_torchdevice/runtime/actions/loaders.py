"""The steps that change data loaders."""

from collections.abc import Iterator

import torch

from ...model.actions import GiveGenerator, SetLoaderOptions
from ..change.places import Namespace, Place, place_at
from ..change.steps import Assign, Convert
from ..change.transaction import Step
from ..libraries import fastai
from ..observe import read, tensors


def set_options(action: SetLoaderOptions, namespace: Namespace) -> list[Step]:
    place = place_at(action.path, namespace)
    holders = list(map(fastai.worker_settings, _loaders_at(place.get())))
    steps: list[Step] = []
    for name, value in action.options:
        steps += [Assign(Place(one, read.Field(name)), value) for one in holders if name in read.fields(one)]
        if type(options := place.get()) is dict and name in options:
            steps.append(Assign(Place(place, name), value))
    return steps


def give_generator(action: GiveGenerator, namespace: Namespace) -> list[Step]:
    loaders = _loaders_at(place_at(action.path, namespace).get())
    holders = (one for loader in loaders for one in (loader, read.attribute(loader, "sampler")))
    return [Convert(Place(one, read.Field("generator")), lambda _: torch.Generator(action.device)) for one in holders]


def _loaders_at(value: object) -> Iterator[object]:
    for part in (value, *(item for _, item in tensors.contents(value))):
        yield from filter(tensors.is_loader, (part, *fastai.loaders_of(part)))
