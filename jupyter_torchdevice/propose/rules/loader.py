"""`loader`: a DataLoader's worker processes met data that is on an accelerator."""

import ast
import re

import torch

from ...runtime.apply.move import Move
from ...runtime.apply.places import Place
from ...runtime.live import read
from ...source import changes, syntax
from .. import loaders
from ..destination import device_or_literal
from ..plan import Finding, Inquiry, Remedy, listing

_WHY = (
    "Data that is already there needs no workers. "
    "To keep them, keep the dataset on the CPU and move each batch in the loop."
)


def examine(inquiry: Inquiry) -> Finding:
    message = inquiry.failure.message
    if "forked" in message and not re.search("DataLoader|_worker_loop", message):
        advice = 'Start it with `multiprocessing.get_context("spawn")`, or keep its work on the CPU.'
        return Finding("A forked process cannot use CUDA.", advice)
    remedy = loaders.with_option(inquiry, "num_workers", 0, "no-workers", "Load {} without worker processes")
    subject = listing(one.name for one in remedy.culprits) if remedy else "A DataLoader"
    return Finding.of(remedy, f"{subject} has worker processes, and they cannot use the accelerator.", _WHY)


def dataset_on_cpu(inquiry: Inquiry) -> Remedy | None:
    """For a loop over a TensorDataset's loader: keep the data on the CPU, and move each batch."""
    site = next((one for one in inquiry.failure.sites[::-1] if isinstance(one.statement, ast.For)), None)
    if not site or not isinstance(loop := site.statement, ast.For) or not _is_only_loop(inquiry, loop):
        return None
    dataset = read.attribute(inquiry.value(site, loop.iter), "dataset")
    calls = ((one.document, call) for one in inquiry.dependencies.statements for call in one.calls)
    makers = [(document, call) for document, call in calls if syntax.called_name(call) == "TensorDataset"]
    if type(dataset) is not torch.utils.data.TensorDataset or len(makers) != 1:
        return None
    (document, maker), columns = makers[0], Place(dataset, read.Field("tensors"), "the dataset")
    names = [node.id for node in syntax.items_of(loop.target) if isinstance(node, ast.Name)]
    home = inquiry.placement.accelerator_among(columns.get())
    if not home or not len(names) == len(columns.get()) == len(maker.args):
        return None
    device = device_or_literal(inquiry, site, home)
    edit = [change for node in maker.args for change in changes.append(document, node, ".cpu()")]
    edit += changes.insert_before(site.document, loop.body[0], *(f"{name} = {name}.to({device})" for name in names))
    label = "Keep the workers, and move each batch in the loop"
    return Remedy("dataset-on-cpu", label, edit, [Move((columns,), "cpu")], button="Keep the data on the CPU")


def _is_only_loop(inquiry: Inquiry, loop: ast.For) -> bool:
    """Any other loop over the same data would be left with batches on the CPU."""
    nodes = (node for statement in inquiry.dependencies.statements for node in ast.walk(statement.node))
    sources = [ast.unparse(node.iter) for node in nodes if isinstance(node, ast.For | ast.comprehension)]
    return sum(ast.unparse(loop.iter) in source for source in sources) == 1
