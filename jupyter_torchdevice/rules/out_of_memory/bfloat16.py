"""Load a model in bfloat16. That halves all that it needs, and changes its numbers, so it is never the first fix."""

from ...flow.analysis import Analysis
from ...flow.graph import Call, Flow
from ...flow.values import tensors_in
from ...model.actions import CastWeights
from ...model.diagnosis import Fix
from ...placement import names
from ...source import changes
from ...source.site import Site
from ..shared.failure import paths_to
from .batches import BatchSizes
from .needs import Needs
from .shortage import Shortage

_NOTE = "bfloat16 keeps about three digits, so results change, and small updates to a weight are lost."


def advice(needs: Needs) -> str:
    """Return the sentence that says how to halve a model that does not fit."""
    if needs.total > needs.capacity and (call := _load_of(needs)):
        return f"Loading it with `{_keyword(call)}=torch.bfloat16` halves what it needs, and changes its numbers."
    return ""


def load_in_bfloat16(analysis: Analysis) -> Fix | None:
    """Offer the load where no batch can be made smaller, and the model has not been trained yet."""
    needs = Needs(shortage := Shortage(analysis))
    if not (call := _load_of(needs)) or not call.site.call or shortage.is_in_a_step:
        return None
    if (BatchSizes(shortage).sizes and needs.total < needs.capacity) or _has_been_trained(analysis.flow, call):
        return None
    dtype, edit = names.at_call(call, "torch.bfloat16")
    edit += changes.set_keyword(call.site.document, call.site.call, _keyword(call), dtype)
    casts = [CastWeights(path, "bfloat16") for path in paths_to(analysis.flow, call.result)[:1] if call.has_run]
    after = analysis.revised(edit)
    if (call.has_run and not casts) or _meets_other_dtypes(after.flow, after.program.counterpart(call.site)):
        return None
    label, lost = f"Load {needs.name} in bfloat16, which takes half the memory", "the weights' last digits" * len(casts)
    return Fix("load-in-bfloat16", label, after.program, casts, "Load in bfloat16", _NOTE, lost, is_never_first=True)


def _load_of(needs: Needs) -> Call | None:
    """Return the call that has loaded the model in float32, if half of what it needs would fit."""
    if needs.model.dtype != "float32" or needs.total / 2 >= needs.capacity or "quantized" in needs.model.traits:
        return None
    shortage = needs.shortage
    loads = (call for call in shortage.flow.calls if call.facts.dtype_keywords and call.last_name.startswith("from_"))
    own = (call for call in loads if call.result in needs.parts or (not needs.parts and shortage.is_during(call)))
    return next((call for call in own if call.last_name != "from_config" and not call.may_name_more), None)


def _keyword(load: Call) -> str:
    keywords = load.facts.dtype_keywords
    return next((keyword for keyword in keywords if keyword in load.keywords), keywords[0])


def _has_been_trained(flow: Flow, load: Call) -> bool:
    """Whether an optimizer has stepped since the load, in a statement before the failed one."""
    failed = flow.failed.start if flow.failed else 0
    return any(effect.sort == "step" and load.time < effect.time < failed for effect in flow.effects)


def _meets_other_dtypes(flow: Flow, load: Site) -> bool:
    """Whether the edited program gives the model floats of another dtype, or may give its results to NumPy."""
    loads = [call for call in flow.calls if call.site == load]
    uses = (call for call in flow.calls_that("forward") if any(call.value(0) is made.result for made in loads))
    inputs = (tensor for call in uses for given in call.all[1:] for tensor in tensors_in(given.value))
    later = (operation for operation in flow.operations if any(operation.time > made.time for made in loads))
    read = (tensor for operation in later for tensor, _, need, _ in operation.operands if need == "host")
    is_given_floats = any((tensor.dtype or "").startswith("float") for tensor in inputs)
    return is_given_floats or any(tensor.dtype in (None, "bfloat16") for tensor in read)
