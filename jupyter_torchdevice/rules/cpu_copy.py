"""A call works only with a model on the CPU, and does not change it. The fix gives that call a copy."""

import ast
from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow, Operation
from ..flow.library.unread import spares_its_model
from ..flow.values import Object, Tensor, is_module, submodules, why_unmovable
from ..model.actions import RemoveFailedHooks
from ..model.finding import Finding, Rewrite, situated
from ..model.machine import is_accelerator
from ..placement import names
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from .rule import Rule
from .shared.culprits import culprit

# These keep a layer's weight as the result of a computation, which `deepcopy` refuses.
_COMPUTE_A_WEIGHT = ("torch.nn.utils.weight_norm", "torch.nn.utils.spectral_norm")


def examine(analysis: Analysis) -> Finding | None:
    """Explain an error that came out of such a call."""
    for call, model, site in _needing_a_copy(analysis.flow):
        if call.is_failed:
            name, rows = call.last_name, [culprit(analysis.flow, site.text, model)]
            if call.facts.knows_only_cuda:
                summary = f"{situated(rows)}, but {name}() makes its own input on the CPU."
            else:
                summary = f"{situated(rows)}, but {name}() works only on the CPU."
            why = "A copy is enough for that call: the model stays where it is."
            return Finding(summary, why, rows, rewrite=_rewrite(call, site), prelude=[RemoveFailedHooks()])
    return None


def rewrites(analysis: Analysis) -> list[Rewrite]:
    """Give a CPU copy of its model to each call that needs one."""
    by_site = {site: call for call, _, site in _needing_a_copy(analysis.flow)}
    return [_rewrite(call, site) for site, call in by_site.items()]


def _needing_a_copy(flow: Flow) -> Iterator[tuple[Call, Object, Site]]:
    """Yield each such call whose model is on an accelerator, with that model and where it is passed."""
    for call in filter(_can_take_a_copy, flow.calls):
        model, site = call.argument(0, "model") or (None, None)
        if type(model) is not Object or not is_module(model) or not site or why_unmovable(model):
            continue
        is_elsewhere = any(_has_weights_away(failing) for failing in flow.conflicts() if failing.site == call.site)
        is_written_out = call.site.call and site.node in syntax.arguments(call.site.call)
        copies_it_anyway = not call.facts.knows_only_cuda
        if is_elsewhere and is_written_out and (copies_it_anyway or _can_be_copied(flow, model, call.time)):
            yield call, model, site


def _can_take_a_copy(call: Call) -> bool:
    return call.facts.knows_only_cuda or (call.behaviour == "cpu-only" and spares_its_model(call))


def _has_weights_away(operation: Operation) -> bool:
    return any(tensor.is_parameter and is_accelerator(tensor.device) for tensor, *_ in operation.operands)


def _can_be_copied(flow: Flow, model: Object, time: int) -> bool:
    """Whether `deepcopy` takes a model. It refuses a tensor that has a graph, such as a stored attention map."""
    parts = submodules(model)
    kept = (slot.value for part in parts for latest in part.attributes.values() if (slot := latest.at(time)))
    has_graph = any(type(value) is Tensor and value.has_grad and not value.is_leaf for value in kept)
    return not has_graph and not any(call.value(0) in parts for call in flow.calls_of(*_COMPUTE_A_WEIGHT))


def _rewrite(call: Call, model: Site) -> Rewrite:
    """Write the copy. A call that can use CUDA gets the model itself there, as it did."""
    deepcopy = names.library_name(call.frame, call.time, "copy.deepcopy")
    edit = [] if deepcopy else changes.insert_before(model.document, model.statement, "from copy import deepcopy")
    opening, device = f"{deepcopy or 'deepcopy'}(", call.argument(3, "device")
    if call.facts.knows_only_cuda and not (device and device.site and _is_text(device.site, "cpu")):
        has_cuda, importing = names.at_call(call, "torch.cuda.is_available")
        itself = f"({model.text})" if isinstance(model.node, ast.IfExp) else model.text
        opening = f"{itself} if {has_cuda}() else {opening}"
        edit += importing + (_cpu_without_cuda(device.site, has_cuda) if device and device.site else [])
    edit += changes.surround(*model, opening, ").cpu()")
    return Rewrite("copy-model-to-cpu", f"Give {call.last_name}() a CPU copy of {model.text}", edit)


def _cpu_without_cuda(device: Site, has_cuda: str) -> list[Change]:
    """Keep a call that knows only "cuda" and "cpu" from being given the name of another accelerator."""
    if _is_text(device, "cuda"):
        return []
    opening, closing = ("(", ")") if isinstance(device.node, ast.IfExp) else ("", "")
    return changes.surround(*device, opening, f'{closing} if {has_cuda}() else "cpu"')


def _is_text(site: Site, text: str) -> bool:
    return isinstance(site.node, ast.Constant) and site.node.value == text


RULE = Rule("mismatch", examine, rewrites=rewrites)
AS_OPERATOR = Rule("operator", examine)  # the accelerator has no kernel for quantizing
