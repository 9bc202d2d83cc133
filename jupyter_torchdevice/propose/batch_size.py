"""Make batches smaller, in the source and in the live loaders."""

import ast

from ..apply.places import Place
from ..apply.steps import Assign
from ..live import read
from ..live.read import Field
from ..locate.dependencies import read_by
from ..locate.scopes import Site
from ..source import changes
from . import loaders
from .options import Option, calls_with
from .plan import Inquiry, Remedy

_OPTIONS = ("batch_size", "bs", "per_device_train_batch_size", "per_device_eval_batch_size")
_NOTE = "A smaller batch changes training: more steps in an epoch, and noisier gradients."


def halve(inquiry: Inquiry, times: int) -> Remedy | None:
    def smaller(size: int) -> int:
        return max(size >> times, 1)

    options = list(calls_with(inquiry, *_OPTIONS))
    variables = _variables(inquiry, options)
    numbers = [*(one.site.at(one.given) for one in options), *(site for _, site in variables)]
    if not (sizes := {site: size for site in numbers if (size := _size_at(site)) > 1}):
        return None
    places = [Place(inquiry.failure.namespace, name) for name, site in variables if site in sizes]
    live = list(loaders.in_use(inquiry).values())
    live += [loader for one in options for loader in loaders.made_by(inquiry, one.site)]
    places += [place for loader in live for place in _sizes_in(loader) if place.get() in sizes.values()]
    edit = []
    for site, size in sizes.items():
        edit += changes.replace(site.document, site.node, str(smaller(size)))
    largest = max(sizes.values())
    return Remedy(
        "halve-batch-size",
        f"{'Halve' if times == 1 else 'Cut'} the batch size, from {largest} to {smaller(largest)}",
        edit,
        [Assign(place, smaller(place.get())) for place in dict.fromkeys(places)],
        button="Use smaller batches",
        note=_NOTE,
    )


def _variables(inquiry: Inquiry, options: list[Option]) -> list[tuple[str, Site]]:
    """The globals that hold a batch size, each with an expression that it was given."""
    names = {name for name in read_by(inquiry.dependencies.upstream) if name.lower() in _OPTIONS}
    names |= {one.given.id for one in options if isinstance(one.given, ast.Name)}
    now, namespace = inquiry.trail.now, inquiry.failure.namespace
    return [
        (name, binding.site.at(binding.value))
        for name in sorted(names)
        if now and type(namespace.get(name)) is int
        for binding in inquiry.trail.bindings(name, now)
        if binding.value
    ]


def _size_at(site: Site) -> int:
    """0 unless a whole number is written there."""
    return site.node.value if isinstance(site.node, ast.Constant) and type(site.node.value) is int else 0


def _sizes_in(loader: object) -> list[Place]:
    """PyTorch's loader repeats its batch size in its sampler, and fastai's calls it `bs`."""
    holders = loader, read.fields(loader).get("batch_sampler")
    pairs = ((holder, name) for holder in holders for name in ("batch_size", "bs"))
    return [Place(holder, Field(name)) for holder, name in pairs if type(read.fields(holder).get(name)) is int]
