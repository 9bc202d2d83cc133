"""Make batches smaller, in the source and in the live loaders."""

import ast
from collections.abc import Iterator

from ..locate.dependencies import read_by
from ..locate.scopes import Site
from ..runtime.apply.places import Place
from ..runtime.apply.steps import Assign
from ..runtime.live import read
from ..runtime.live.read import Field
from ..source import changes, syntax
from . import loaders
from .options import calls_with, upstream_nodes
from .plan import Inquiry, Remedy
from .settings import Setting, places_of

_OPTIONS = ("batch_size", "bs", "per_device_train_batch_size", "per_device_eval_batch_size")
_NOTE = "A smaller batch changes training: more steps in an epoch, and noisier gradients."


def halve(inquiry: Inquiry, times: int) -> Remedy | None:
    def smaller(size: int) -> int:
        return max(size >> times, 1)

    setting, live = Setting(inquiry), list(loaders.in_use(inquiry).values())
    for call, given in _batch_sizes(inquiry):
        setting.follow(given)
        live += loaders.made_by(inquiry, call)
    for name in sorted(read_by(inquiry.dependencies.upstream)):  # for batches that are sliced by hand
        if name.lower() in _OPTIONS and inquiry.trail.now:
            setting.follow_variable(name, inquiry.trail.now)
    if not (sizes := {site: size for site, size in setting.numbers.items() if size > 1}):
        return None
    places = [*setting.places, *(place for name in _OPTIONS for place in places_of(inquiry, name))]
    places += [place for loader in live for place in _sizes_in(loader)]
    places = [place for place in places if type(place.get()) is int and place.get() in setting.values]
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


def _batch_sizes(inquiry: Inquiry) -> Iterator[tuple[Site, Site]]:
    """Each call that is given one, with the expression that gives it."""
    yield from ((one.site, one.given) for one in calls_with(inquiry, *_OPTIONS))
    for document, node in upstream_nodes(inquiry):
        if isinstance(node, ast.Call) and syntax.called_name(node) == "DataLoader":
            call = inquiry.trail.site(document, node)
            yield from ((call, call.at(given)) for given in node.args[1:2])


def _sizes_in(loader: object) -> list[Place]:
    """PyTorch's loader repeats its batch size in its sampler, and fastai's calls it `bs`."""
    holders = loader, read.fields(loader).get("batch_sampler")
    pairs = ((holder, name) for holder in holders for name in ("batch_size", "bs"))
    return [Place(holder, Field(name)) for holder, name in pairs if type(read.fields(holder).get(name)) is int]
