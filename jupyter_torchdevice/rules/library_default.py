"""A call that knows only CUDA takes a model off any other accelerator. The fix tells that call the device."""

from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow
from ..flow.values import Object, sole, tensors_in, weight_slots, weights
from ..model.finding import Finding, Rewrite, situated
from ..model.machine import is_accelerator
from ..placement.destination import device_at
from ..source import changes
from .rule import Rule
from .shared.culprits import culprit


def examine(analysis: Analysis) -> Finding | None:
    """Explain a mismatch of a model that such a call has left on the CPU."""
    flow = analysis.flow
    failing = (operand.tensor for conflict in flow.conflicts() if conflict.is_failed for operand in conflict.operands)
    on_cpu = {tensor.storage for tensor in failing if tensor.device == "cpu"}
    for call, model, device in _taking_a_model_away(flow):
        if any(weight.storage in on_cpu for weight in weights(model)) and (site := call.all[0].site):
            rows = [culprit(flow, site.text, model, device="cpu")]
            why = f"{call.last_name}() ({call.site.where}) moves a model to the CPU, unless it finds CUDA or is told."
            return Finding(f"{situated(rows)}, and was on {device}.", why, rows, rewrite=_rewrite(flow, call, device))
    return None


def rewrites(analysis: Analysis) -> list[Rewrite]:
    """Give each such call the device that its model is on."""
    flow = analysis.flow
    return [*{call.site: _rewrite(flow, call, device) for call, _, device in _taking_a_model_away(flow)}.values()]


def _rewrite(flow: Flow, call: Call, device: str) -> Rewrite:
    assert call.site.call
    text = device_at(flow, call.frame, call.time, device)
    edit = changes.set_keyword(call.site.document, call.site.call, call.facts.device_keyword, text)
    return Rewrite("pass-device", f"Tell {call.last_name}() to use {device}", edit)


def _taking_a_model_away(flow: Flow) -> Iterator[tuple[Call, Object, str]]:
    """Yield each call that sends a model to the CPU for want of a device, with the model and where it was."""
    to_cpu = {transfer.site for transfer in flow.transfers if transfer.device == "cpu"}
    for call in flow.calls:
        keyword = call.facts.device_keyword
        is_left_out = keyword and keyword not in call.keywords and call.site.call and not call.is_open
        if is_left_out and call.site in to_cpu and type(model := call.value(0, "model")) is Object:
            slots = (table[key].at(call.time) for table, key in weight_slots(model))
            device = sole(weight.device for slot in slots if slot for weight in tensors_in(slot.value))
            yield from [(call, model, device)] if device and is_accelerator(device) else []


RULE = Rule("mismatch", examine, rewrites=rewrites)
