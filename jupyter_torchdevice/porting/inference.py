"""Infer what the source leaves unknown from how it is used, in a program that has so far run on the CPU."""

import ast
from collections.abc import Iterator

from ..flow.graph import Call, Flow, Operation
from ..flow.values import UNKNOWN, Argument, Frame, Tensor, Value, is_module, leaves, tensors_in
from ..libraries.names import behaviour_of, is_listed
from ..model.evidence import Observed
from ..source import syntax
from ..source.site import Site

_FROM_AN_ARRAY = ("from-array", "copying-factory")
_ITERATING = ("enumerate", "zip", "tqdm", "iter", "next")


def models(flow: Flow) -> dict[Site, Observed]:
    """Infer that an unknown value is a model, if its `parameters()` go to an optimizer."""
    facts = {}
    moved = {
        transfer.source.site.text
        for transfer in flow.transfers
        if transfer.source and transfer.source.site and transfer.device != "cpu"
    }
    for call in flow.calls_that("optimizer"):
        site = (call.argument(0, "params") or Argument(UNKNOWN)).site
        owners = (syntax.receiver(node) for node in ast.walk(site.node) if _lists_parameters(node)) if site else ()
        names = (owner.id for owner in owners if isinstance(owner, ast.Name) and owner.id not in moved)
        for slot in filter(None, (call.frame.find(name, call.time) for name in names)):
            if _is_unplaced(slot.value) and slot.site and isinstance(slot.site.parent, ast.Assign):
                facts[slot.site] = Observed("module", ("torch.nn.Module",), "cpu")
    return facts


def _lists_parameters(node: ast.AST) -> bool:
    return syntax.called_name(node) in ("parameters", "named_parameters")


def _is_unplaced(value: Value) -> bool:
    """Whether the value comes from unread code, and nothing has sent it or its parts anywhere."""
    if type(value) is Tensor:
        return value.storage.is_opaque and not value.storage.has_to and value.device == "cpu"
    return value is UNKNOWN


def inputs(flow: Flow) -> dict[Site, Observed]:
    """Infer that what a model or a loss gets from unread code is on the CPU, with all else from the same source.

    The source stays opaque. Parts that the program shows to be tensors can move; any other holds the model back.
    """
    facts: dict[Site, Observed] = {}
    for call, given in unseen_inputs(flow):
        for site in [given.site] if given.site else _spread_in(call):
            sources = _sources(site, call.frame, call.time) if given.value is UNKNOWN else ()
            facts |= dict.fromkeys(sources, Observed("other", device="cpu"))
    return facts


def unseen_inputs(flow: Flow) -> Iterator[tuple[Call, Argument]]:
    """Yield the arguments of models and losses that come from unread code, in whole or in part."""
    calls = (call for call in flow.calls if not call.is_dormant)
    return ((call, argument) for call in calls for argument in _data_of(call) if UNKNOWN in leaves(argument.value))


def _spread_in(call: Call) -> list[Site]:
    """Return the arguments that a call is given with a `*` or a `**`."""
    node = call.site.call
    starred = [argument.value for argument in node.args if isinstance(argument, ast.Starred)] if node else []
    return [
        *map(call.site.at, starred + [keyword.value for keyword in (node.keywords if node else ()) if not keyword.arg])
    ]


def _data_of(call: Call) -> list[Argument]:
    """Return the arguments that have to be on the same device as some weights, or as their results."""
    if call.behaviour == "loss":
        return call.arguments[:2] if any(tensors_in(argument.value) for argument in call.arguments) else []
    is_of_a_part = call.behaviour == "unknown" and is_module(call.frame.owner) and call.frame.name != "__init__"
    if call.behaviour != "forward" and not (is_of_a_part and call.name.startswith("<")):
        return []
    has_a_tensor = any(tensors_in(argument.value) for argument in call.all)
    return (call.arguments if has_a_tensor else call.all)[call.name != "<unknown>" :]


def _sources(site: Site, frame: Frame, time: int, may_widen: bool = True) -> Iterator[Site]:
    """Follow a value back through variables and views to where it first appears; and once, from a part to its whole."""
    node, owner = site.node, syntax.receiver(site.node)
    if owner and is_listed(f"<tensor>.{syntax.called_name(node)}"):
        yield from _sources(site.at(owner), frame, time, may_widen)
    elif isinstance(node, ast.Call) and syntax.called_name(node) in _ITERATING:
        yield from (source for argument in node.args for source in _sources(site.at(argument), frame, time, False))
    elif isinstance(node, ast.Attribute | ast.Subscript) and may_widen and _is_unknown(node.value, frame, time):
        yield from _sources(site.at(node.value), frame, time, False)
    elif isinstance(node, ast.Name) and _is_unknown(node, frame, time):
        yield from _bound_to(site, frame, time, may_widen)
    else:
        yield site


def _is_unknown(node: ast.expr, frame: Frame, time: int) -> bool:
    return isinstance(node, ast.Name) and getattr(frame.find(node.id, time), "value", None) is UNKNOWN


def _bound_to(variable: Site, frame: Frame, time: int, may_widen: bool) -> Iterator[Site]:
    """Follow a variable back through the call, assignment or loop that bound it."""
    slot = frame.find(variable.text, time)
    if not slot or not (target := slot.site):
        yield variable
    elif target == frame.passed.get(variable.text) and frame.caller:
        yield from _sources(target, frame.caller, frame.started, may_widen)
    else:
        around = target.document.lineage(target.node)
        binder = next(node for node in around if isinstance(node, ast.stmt | ast.comprehension))
        value = getattr(binder, "iter", None) or getattr(binder, "value", None)
        pairs = zip(syntax.items_of(target.parent), syntax.items_of(value), strict=False)
        value = next((item for name, item in pairs if name is target.node), value)
        yield from _sources(target.at(value), frame, slot.time - 1, may_widen) if value else [variable]


def float64_arrays(flow: Flow) -> dict[Site, Observed]:
    """Infer that arrays are float64, if they go into float64 layers, or into a loss beside those layers' results."""
    makers = {call.site: call.arguments[0].site for call in flow.calls_that(*_FROM_AN_ARRAY) if call.arguments}
    taking = (operation for operation in flow.operations if makers and _takes_float64(operation))
    origins = (
        operand.tensor.origin for operation in taking for operand in operation.operands if not operand.tensor.dtype
    )
    arrays = (makers.get(origin) for origin in origins if origin)
    return {site: Observed("array", dtype="float64", shape=(0,)) for site in arrays if site}


def _takes_float64(operation: Operation) -> bool:
    is_strict = behaviour_of(operation.name) in ("layer", "recurrent-layer", "loss", "loss-layer")
    takes_labels = any(word in operation.name.lower() for word in ("embedding", "entropy", "nll", "margin"))
    return is_strict and not takes_labels and any(operand.tensor.dtype == "float64" for operand in operation.operands)
