"""`unowned-parameter`: an optimizer is given a model, and a part of that model is never trained."""

from collections.abc import Iterator

from ...flow.analysis import Analysis
from ...flow.graph import Flow
from ...flow.library.training import models_of
from ...flow.values import Container, Object, Slot, Tensor, leaves, placed, submodules
from ...model.problem import Problem, quoted
from ...source.site import Site


def unowned_parameter(analysis: Analysis) -> Iterator[Problem]:
    flow = analysis.flow
    steps = (call for call in flow.calls if call.behaviour == "optimizer-step" and not call.is_dormant)
    last_steps = {one.value: call.time for call in steps for one in call.arguments[:2] if one.value in flow.optimizers}
    for optimizer, time in last_steps.items():
        assert type(optimizer) is Object
        parts = [part for model in models_of(optimizer) for part in submodules(model)]
        for slot in (slot for part in parts for slot in part.attributes.values()):
            if not slot.site or slot.time > time:
                continue
            if reason := _hidden(flow, slot, slot.site) or _late(flow, slot, optimizer):
                summary = f"{quoted(slot.site.text)} is never trained: {reason[0]}"
                yield Problem("unowned-parameter", "warning", slot.site, summary, reason[1])


def _hidden(flow: Flow, slot: Slot, site: Site) -> tuple[str, str] | None:
    """What `parameters()` does not list."""
    value = slot.value
    if type(value) is Container and any(one.is_parameter and not one.storage.is_trained for one in placed(value)):
        are_layers = any(type(one) is Object for one in leaves(value))
        holder = f"nn.{'Module' if are_layers else 'Parameter'}{'Dict' if value.sort == 'dict' else 'List'}"
        return f"`parameters()` does not look into a {value.sort}", f"Keep it in an `{holder}`"
    if type(value) is not Tensor or value.is_parameter or value.storage.is_trained or value.storage.is_written:
        return None
    if value.is_leaf:
        return "`parameters()` skips a plain tensor", "Wrap it in `nn.Parameter`"
    moved = (one.source.value for one in flow.transfers if one.source and one.site.statement is site.statement)
    if any(type(one) is Tensor and one.is_parameter for one in moved):
        return "a moved copy of a parameter is a plain tensor", "Leave it to the model's own `.to()`"
    return None


def _late(flow: Flow, slot: Slot, optimizer: Object) -> tuple[str, str] | None:
    parameters = [one for one in placed(slot.value) if one.is_parameter]
    born = min((one.storage.born for one in parameters), default=0)
    is_adopted = any(one.born > born for one in flow.optimizers) or flow.calls_of("<optimizer>.add_param_group")
    if born > optimizer.born and not is_adopted:
        return "it is made after the optimizer", "Make the optimizer after this line"
    return None
