"""Optimizer state, which `model.to()` leaves behind."""

import torch

from ..locate.holders import holder_of
from ..locate.scopes import Site
from ..locate.values import Operand
from ..model.diagnosis import Culprit
from ..runtime.live import read, tensors
from ..source import changes
from .plan import Inquiry, Remedy
from .reach import line_for, moving


def _reloading(name: str) -> str:
    """Loading puts each parameter's state where the parameter is, and keeps Adam's `step` on the CPU."""
    return f"{name}.load_state_dict({name}.state_dict())"


def rehome(inquiry: Inquiry, optimizer: Operand) -> Remedy | None:
    """For state that was made while the parameters were on another device."""
    if not read.is_a(optimizer.value, torch.optim.Optimizer):
        return None
    device_of, states = inquiry.placement.device, tensors.optimizer_state(optimizer.value)
    pairs = ((device_of(weight), device_of(state[key])) for weight, state, key in states)
    wanted, actual = next((pair for pair in pairs if pair[0] != pair[1]), ("", ""))
    holder = holder_of(optimizer.value, optimizer.site) if wanted else None
    if not holder or not holder.can_be_written:
        return None
    site = line_for(inquiry, holder)
    return Remedy(
        "move-optimizer-state",
        "Bring {} to its parameters",
        changes.insert_before(site.document, site.statement, _reloading(holder.name)),
        moving(wanted, holder),
        reason="Moving a model leaves its optimizer's state behind. Loading that state again brings it along.",
        culprits=[Culprit(f"{holder.name}.state", actual, read.type_name(optimizer.value))],
    )


def following(inquiry: Inquiry, site: Site, module: torch.nn.Module, device: str) -> list[str]:
    """The lines that have each optimizer follow a module that is moved at `site`."""
    weights, lines = {id(weight) for _, weight in tensors.weights(module)}, []
    for name, value in site.scope.namespace.items():
        if read.is_a(value, torch.optim.Optimizer) and not name.startswith("_"):
            own = [state[key] for weight, state, key in tensors.optimizer_state(value) if id(weight) in weights]
            if any(tensors.device_of(one) != device for one in own):
                lines.append(_reloading(name))
                inquiry.moved += own
    return lines
