"""`loader`: a DataLoader's worker processes met data that is on an accelerator, or could not be spawned."""

import ast
import re
from dataclasses import replace

from ..flow.analysis import Analysis
from ..flow.values import sole, tensors_in
from ..libraries.messages import kind_of
from ..libraries.operators import WITHOUT_WORKERS
from ..model.actions import MoveTo
from ..model.diagnosis import Fix
from ..model.evidence import Attribute
from ..model.finding import Finding, Rewrite
from ..model.machine import is_accelerator
from ..model.wording import listing
from ..placement import names
from ..placement.destination import device_at
from ..source import changes, syntax
from .planning import plan_rewrite
from .rule import Fallback, Rule
from .shared import loaders
from .shared.failure import failing_frame, failure_of
from .shared.transfers import fix_of

_WHY = (
    "Data that is already there needs no workers. "
    "To keep them, keep the dataset on the CPU and move each batch in the loop."
)
_WHY_NOT_SPAWNED = (
    "Here each worker is a new Python process, which cannot be sent a lambda, an open file, or anything that the "
    "notebook itself defines. To keep the workers, import the dataset's classes and functions from a .py file."
)


def examine(analysis: Analysis) -> Finding:
    message = failure_of(analysis).message
    if "forked" in message and not re.search("DataLoader|_worker_loop", message):
        advice = 'Start it with `multiprocessing.get_context("spawn")`, or keep its work on the CPU.'
        return Finding("A forked process cannot use CUDA.", advice)
    label, not_spawned = "Load {} without worker processes", _could_not_spawn(analysis)
    culprits, rewrite = loaders.turn_off(analysis, WITHOUT_WORKERS, "no-workers", label, even_on_cpu=not_spawned)
    subject = f"{listing(row.name for row in culprits)} has worker processes"
    if not_spawned:
        culprits = [replace(row, device="cpu") for row in culprits]
        return Finding(f"{subject}, and they could not start.", _WHY_NOT_SPAWNED, culprits, rewrite=rewrite)
    return Finding(f"{subject}, and they cannot use the accelerator.", _WHY, culprits, rewrite=rewrite)


def _could_not_spawn(analysis: Analysis) -> bool:
    """Tell whether the workers failed to start. That is the one loader error whose message is about no device."""
    return kind_of(failure_of(analysis).message) is None


def if_it_helps(fix: Fallback) -> Fallback:
    """Withhold a fallback from workers that could not start, since no change of device starts them."""
    return lambda analysis: None if _could_not_spawn(analysis) else fix(analysis)


def dataset_on_cpu(analysis: Analysis) -> Fix | None:
    """Offer to keep a TensorDataset on the CPU, and to move each batch in the loop over its loader."""
    flow, site = analysis.flow, failure_of(analysis).site
    if not site or not isinstance(loop := site.statement, ast.For) or not flow.failing_frames:
        return None
    frame, time = failing_frame(analysis)
    slot = frame.find(site.at(loop.iter).text, time)
    dataset = names.member(slot.value, "dataset", time) if slot else None
    maker = next((call for call in flow.calls if dataset and call.result is dataset), None)
    if not maker or not maker.site.call or maker.behaviour != "tensor-dataset":
        return None
    batch = [node.id for node in syntax.items_of(loop.target) if isinstance(node, ast.Name)]
    home = sole(tensor.device for tensor in tensors_in(loaders.columns(dataset, time)))
    if not home or not is_accelerator(home) or len(batch) != len(maker.site.call.args):
        return None
    device = device_at(flow, frame, time, home)
    edit = [change for node in maker.site.call.args for change in changes.append(maker.site.document, node, ".cpu()")]
    edit += changes.insert_before(site.document, loop.body[0], *(f"{name} = {name}.to({device})" for name in batch))
    actions = tuple(MoveTo(((*path, Attribute("tensors")),), "cpu") for path in loaders.paths_of(flow, [maker])[:1])
    rewrite = Rewrite("dataset-on-cpu", "Keep the workers, and move each batch in the loop", edit, actions)
    return replace(fix_of(plan_rewrite(analysis, rewrite)), button="Keep the data on the CPU")


RULE = Rule("loader", examine)
