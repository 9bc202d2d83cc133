"""What the source leaves unknown, and its use gives away, in a program that has so far run on the CPU."""

import ast
from collections.abc import Iterator

from ...flow.graph import Call, Flow
from ...flow.values import UNKNOWN, Argument, Frame, Tensor
from ...knowledge.names import behaviour_of
from ...model.evidence import Observed
from ...source import syntax
from ...source.site import Site

_KEEPS_A_TENSOR = ("view", "cast", "copy")


def models(flow: Flow) -> dict[Site, Observed]:
    """What has `parameters()` for an optimizer is a model, wherever it comes from."""
    hints = {}
    for call in flow.calls_that("optimizer"):
        value, site = call.argument(0, "params") or Argument(UNKNOWN)
        if site and value is UNKNOWN and syntax.called_name(site.node) == "parameters":
            owner = syntax.receiver(site.node)
            slot = call.frame.find(owner.id, call.time) if isinstance(owner, ast.Name) else None
            if slot and slot.value is UNKNOWN and slot.site and isinstance(slot.site.parent, ast.Assign):
                hints[slot.site] = Observed("module", ("torch.nn.Module",), "cpu")
    return hints


def batches(flow: Flow) -> dict[Site, Observed]:
    """What a layer on the CPU is given is a tensor there, and so is the target of a loss."""
    unknown = ((call, one) for call in flow.calls for one in _tensor_arguments(call) if one.value is UNKNOWN)
    origins = (_origin(one.site, call.frame, call.time) for call, one in unknown if one.site and not call.is_dormant)
    return {site: Observed("tensor", ("torch.Tensor",), "cpu", shape=(0,)) for site in origins}


def _tensor_arguments(call: Call) -> Iterator[Argument]:
    is_forward = call.behaviour == "forward"
    layer, given = getattr(call.value(0), "behaviour", "") if is_forward else "", call.arguments[is_forward:]
    if layer in ("layer", "recurrent-layer"):
        yield from given[:1]
    elif (layer == "loss-layer" or call.behaviour == "loss") and given and type(given[0].value) is Tensor:
        yield from given[1:2]


def _origin(site: Site, frame: Frame, time: int) -> Site:
    """Back through views and calls, to the variable that first held it."""
    owner = syntax.receiver(site.node)
    if owner and behaviour_of(f"<tensor>.{syntax.called_name(site.node)}") in _KEEPS_A_TENSOR:
        return _origin(site.at(owner), frame, time)
    if not isinstance(site.node, ast.Name) or not (slot := frame.find(site.node.id, time)) or not slot.site:
        return site
    if slot.site == frame.passed.get(site.node.id) and frame.caller:
        return _origin(slot.site, frame.caller, frame.started)
    line = slot.site.parent
    if isinstance(line, ast.Assign) and syntax.root_name(line.value) == site.node.id:  # `x = x.view(-1)`
        return _origin(slot.site.at(line.value), frame, slot.time - 1)
    return slot.site if syntax.is_stored(slot.site.node) else site
