"""Layers and tensors that a module holds without registering them, so that `.to()` and `parameters()` skip them.

The first shows as a `mismatch`. The second raises nothing, and `check` reports it as `unowned-parameter`.
"""

from collections.abc import Iterator

from ...flow.analysis import Analysis
from ...flow.graph import Flow
from ...flow.library.training import models_of
from ...flow.values import Object, Slot, placed, submodules
from ...model.problem import Problem, quoted
from ..rule import Rule
from . import layers, tensors


def check(analysis: Analysis) -> Iterator[Problem]:
    """Yield each part of a model that is never trained, though an optimizer is given that model."""
    flow = analysis.flow
    steps = (call for call in flow.calls if call.behaviour == "optimizer-step" and not call.is_dormant)
    last_steps = {
        argument.value: call.time
        for call in steps
        for argument in call.arguments[:2]
        if argument.value in flow.optimizers
    }
    for optimizer, time in last_steps.items():
        assert type(optimizer) is Object
        parts = [part for model in models_of(optimizer) for part in submodules(model)]
        for slot in (slot for part in parts for slot in part.attributes.values()):
            if not slot.site or slot.time > time:
                continue
            hidden = layers.why_untrained(slot) or tensors.why_untrained(flow, slot, slot.site)
            if reason := hidden or _made_too_late(flow, slot, optimizer):
                summary = f"{quoted(slot.site.text)} is never trained: {reason[0]}"
                yield Problem("unowned-parameter", "warning", slot.site, summary, reason[1])


def _made_too_late(flow: Flow, slot: Slot, optimizer: Object) -> tuple[str, str] | None:
    """Return the reason and the advice, if an attribute's parameters are made after the optimizer."""
    parameters = [tensor for tensor in placed(slot.value) if tensor.is_parameter]
    created_at = min((parameter.storage.created_at for parameter in parameters), default=0)
    is_adopted = any(other.created_at > created_at for other in flow.optimizers) or flow.calls_of(
        "<optimizer>.add_param_group"
    )
    if created_at > optimizer.created_at and not is_adopted:
        return "it is made after the optimizer", "Make the optimizer after this line"
    return None


RULE = Rule("unowned-parameter", check=check, is_silent=True, substitutes=(tensors.AS_BUFFER, layers.AS_CONTAINER))
