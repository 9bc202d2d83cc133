"""Change how a DataLoader was made, in the source and in the live loader."""

import ast
from collections.abc import Iterator
from typing import Any

import torch

from .. import private
from ..apply.move import Move
from ..apply.places import Place
from ..apply.steps import Assign, Convert
from ..apply.transaction import Step
from ..diagnosis import Culprit
from ..libraries import fastai
from ..live import devices, read
from ..live.read import Field
from ..locate.failure import is_in_package
from ..locate.holders import roots
from ..locate.scopes import Site
from ..source import changes, syntax
from ..source.document import Document
from . import destination, spelling
from .plan import Inquiry, Remedy


def in_use(inquiry: Inquiry) -> dict[str, Any]:
    """The loaders that the failing code names, or whose Learner it names."""
    found: dict[int, tuple[str, Any]] = {}
    for root in roots(inquiry.failure.sites[-1]) if inquiry.failure.sites else ():
        value = read.attribute(root.value, "dls") if fastai.is_learner(root.value) else root.value
        inner = [(root.step_to(step, part).name, part) for step, part in (*_few(value), *read.members(value))]
        for name, one in [(root.name, value), *inner]:
            if is_loader(one):
                found.setdefault(id(one), (name, one))
        for _, one in read.entries(read.fields(value).get("loaders")) if fastai.follows_default_device(value) else ():
            found[id(one)] = (f"{root.name}[{len(found)}]", one)
    return dict(found.values())


def _few(container: object) -> list[tuple[Any, Any]]:
    return list(read.entries(container)) if read.length(container) < 10 else []


def is_loader(value: object) -> bool:
    return read.is_a(value, torch.utils.data.DataLoader) or read.is_from(value, "fastai.data.load.DataLoader")


def calls_with(inquiry: Inquiry, *options: str) -> Iterator[tuple[Site, ast.expr]]:
    """Each call that the failed cell depends on and that passes one of these options, with what it passes."""
    places: list[tuple[Document, ast.AST]] = [(one.document, one.node) for one in inquiry.dependencies.upstream]
    scopes = (site.scope for site in inquiry.failure.sites if site.document.path)
    places += [(scope.document, scope.function) for scope in scopes if scope.function]
    for document, root in places:
        for call in ast.walk(root):
            if isinstance(call, ast.Call):
                by_position = syntax.called_name(call) == "DataLoader" and "batch_size" in options
                if given := syntax.argument(call, 1, *options) if by_position else syntax.keyword(call, *options):
                    yield inquiry.trail.site(document, call), given


def _made_by(inquiry: Inquiry, call: Site) -> list[Any]:
    """The live loaders that a call made, as far as they are bound to a name."""
    statement = call.statement
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    values = [inquiry.forecast.peek(call.at(target)) for target in targets]
    nested = [part for value in values for _, part in (*_few(value), *read.entries(read.fields(value).get("loaders")))]
    return [one for one in (*values, *nested) if is_loader(one)]


def _culprits(inquiry: Inquiry, detail: str) -> list[Culprit]:
    rows = []
    for name, loader in in_use(inquiry).items():
        batch = inquiry.forecast.element(read.fields(loader).get("dataset"))
        home = next(filter(devices.is_accelerator, inquiry.placement.devices(batch, scalars=True)), devices.best())
        rows.append(Culprit(name, home, read.type_name(loader), detail))
    return rows or [Culprit("the DataLoader", devices.best(), "DataLoader", detail)]


def with_option(inquiry: Inquiry, option: str, value: object, id: str, label: str) -> Remedy | None:
    # These are allowed only with workers.
    dependents = {"persistent_workers": False, "prefetch_factor": None, "timeout": 0} if option == "num_workers" else {}
    edit, live = [], list(in_use(inquiry).values())
    for call, given in calls_with(inquiry, option):
        assert isinstance(call.node, ast.Call)
        if ast.unparse(given) != repr(value):
            edit += changes.replace(call.document, given, repr(value))
            for name, off in dependents.items():
                edit += (
                    changes.set_keyword(call.document, call.node, name, repr(off))
                    if syntax.keyword(call.node, name)
                    else []
                )
            live += _made_by(inquiry, call)
    holders = [read.fields(one).get("fake_l", one) for one in live]  # fastai's loaders keep these options there
    steps: list[Step] = [
        Assign(Place(one, Field(name)), new)
        for one in holders
        for name, new in {option: value, **dependents}.items()
        if name in read.fields(one)
    ]
    return Remedy(id, label, edit, steps, culprits=_culprits(inquiry, f"made with {option}")) if edit else None


def with_generator(inquiry: Inquiry) -> Remedy | None:
    """For a loader that shuffles while the default device is an accelerator."""
    default = devices.device_named(private.default_device()) or "cpu"
    if default == "cpu" or not any(is_in_package(frame, "torch.utils.data") for frame in inquiry.failure.frames):
        return None
    edit, steps = [], list[Step]()
    for call, _ in calls_with(inquiry, "shuffle"):
        assert isinstance(call.node, ast.Call)
        if not syntax.keyword(call.node, "generator"):
            maker, needed = spelling.qualified(call, "torch.Generator")
            device = (
                destination.device_at(inquiry, call, default)
                or f"{maker.removesuffix('Generator')}get_default_device()"
            )
            edit += needed + changes.set_keyword(call.document, call.node, "generator", f"{maker}(device={device})")
            for loader in _made_by(inquiry, call):
                steps += [
                    Convert(Place(one, Field("generator")), lambda _: torch.Generator(default))
                    for one in (loader, read.fields(loader)["sampler"])
                ]
    return (
        Remedy(
            "loader-generator",
            f"Give {{}} a generator on {default}",
            edit,
            steps,
            culprits=_culprits(inquiry, "shuffles"),
        )
        if edit
        else None
    )


def halve_batches(inquiry: Inquiry, times: int) -> Remedy | None:
    namespace, trail = inquiry.failure.namespace, inquiry.trail
    options = ("batch_size", "bs", "per_device_train_batch_size", "per_device_eval_batch_size")
    sizes: dict[ast.Constant, Site] = {}
    steps: list[Step] = []
    live = list(in_use(inquiry).values())
    variables = {name for one in inquiry.dependencies.upstream for name in one.reads if name.lower() in options}
    for call, given in calls_with(inquiry, *options):
        live += _made_by(inquiry, call)
        if isinstance(given, ast.Constant):
            sizes[given] = call
        elif isinstance(given, ast.Name):
            variables.add(given.id)
    for name in sorted(variables):
        for binding in trail.bindings(name, trail.now) if trail.now else ():
            if isinstance(binding.value, ast.Constant) and type(size := namespace.get(name)) is int:
                sizes[binding.value] = binding.site
                steps.append(Assign(Place(namespace, name), max(size >> times, 1)))
    old = {node: node.value for node in sizes if type(node.value) is int and node.value > 1}
    if not old:
        return None
    edit = [
        change
        for node, size in old.items()
        for change in changes.replace(sizes[node].document, node, str(max(size >> times, 1)))
    ]
    for holder in (one for loader in live for one in (loader, read.fields(loader).get("batch_sampler"))):
        for name in ("batch_size", "bs"):
            if type(size := read.fields(holder).get(name)) is int and size in old.values():
                steps.append(Assign(Place(holder, Field(name)), max(size >> times, 1)))
    largest = max(old.values())
    label = f"{'Halve' if times == 1 else 'Cut'} the batch size, from {largest} to {max(largest >> times, 1)}"
    note = "A smaller batch changes training: more steps in an epoch, and noisier gradients."
    return Remedy("halve-batch-size", label, edit, list(dict.fromkeys(steps)), button="Use smaller batches", note=note)


def dataset_on_cpu(inquiry: Inquiry) -> Remedy | None:
    """For a loop over a TensorDataset's loader: keep the data on the CPU, and move each batch."""
    site = inquiry.failure.sites[-1] if inquiry.failure.sites else None
    looping = (one for one in site.stack() if isinstance(one.statement, ast.For)) if site else iter(())
    if not (site := next(looping, None)) or not isinstance(loop := site.statement, ast.For):
        return None
    dataset = read.attribute(inquiry.forecast.peek(site.at(loop.iter)), "dataset")
    names = [node.id for node in syntax.items_of(loop.target) if isinstance(node, ast.Name)]
    statements = inquiry.dependencies.statements
    makers = [
        (one.document, node)
        for one in statements
        for node in ast.walk(one.node)
        if syntax.called_name(node) == "TensorDataset"
    ]
    loops = [node for one in statements for node in ast.walk(one.node) if isinstance(node, ast.For | ast.comprehension)]
    # Any other loop over the same data would be left with batches on the CPU.
    is_only_loop = sum(ast.unparse(loop.iter) in ast.unparse(one.iter) for one in loops) == 1
    if type(dataset) is not torch.utils.data.TensorDataset or len(makers) != 1 or not is_only_loop:
        return None
    (document, maker), columns = makers[0], read.fields(dataset)["tensors"]
    assert isinstance(maker, ast.Call)
    if not (len(names) == len(columns) == len(maker.args)) or not (
        home := inquiry.placement.accelerator_among(columns)
    ):
        return None
    device = destination.device_or_literal(inquiry, site, home)
    edit = [change for node in maker.args for change in changes.append(document, node, ".cpu()")]
    edit += changes.insert_before(site.document, loop.body[0], *(f"{name} = {name}.to({device})" for name in names))
    step = Move((Place(dataset, Field("tensors"), "the dataset"),), "cpu")
    return Remedy(
        "dataset-on-cpu",
        "Keep the workers, and move each batch in the loop",
        edit,
        [step],
        button="Keep the data on the CPU",
    )
