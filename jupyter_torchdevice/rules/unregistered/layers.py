"""Layers that a module keeps in a plain list or dict. The fix puts them in a ModuleList or its like."""

import ast

from ...flow.graph import Flow
from ...flow.library.training import models_of, tensors_of
from ...flow.values import (
    Container,
    Crossing,
    Object,
    Slot,
    Tensor,
    Value,
    is_module,
    is_trainer,
    leaves,
    options_of,
    placed,
    submodules,
)
from ...libraries.pytorch import LOAD_WEIGHTS
from ...placement import names
from ...placement.cause import SubstituteEdit
from ...placement.transfer import Transfer, Wording
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.site import Site
from .attribute import assignment_of, register_live

_WHY = "A module does not see into a plain list or dict: those layers are not moved, saved or trained."
_PLAIN_METHODS = ("get", "setdefault", "copy", "index", "count", "reverse", "sort", "remove")


def why_untrained(slot: Slot) -> tuple[str, str] | None:
    """Return the reason and the advice, if an attribute is a plain container of parameters that nothing trains."""
    value = slot.value
    if type(value) is Container and any(
        tensor.is_parameter and not tensor.storage.is_trained for tensor in placed(value)
    ):
        are_layers = any(type(leaf) is Object for leaf in leaves(value))
        holder = f"nn.{'Module' if are_layers else 'Parameter'}{'Dict' if value.sort == 'dict' else 'List'}"
        return f"`parameters()` does not look into a {value.sort}", f"Keep it in an `{holder}`"
    return None


def _as_container(flow: Flow, crossing: Crossing, device: str) -> Transfer:
    """Keep the layers in one of PyTorch's containers, unless it would do harm to train them or to save them."""
    module = crossing.subject
    assert type(module) is Object
    is_trained = any(module in submodules(model) for model in models_of(*flow.optimizers))
    if (flow.optimizers and not is_trained) or not flow.failed:  # only a card on an error may change what trains
        raise CannotEdit("the layers would now be trained, or saved")
    slot = module.attributes[crossing.name].at(crossing.time)
    layers = slot.value if slot else None
    assert type(layers) is Container
    if _loads_a_checkpoint(flow):
        raise CannotEdit("a checkpoint from before the edit would lack their keys")
    if _are_trained_already(flow, layers):
        raise CannotEdit("an optimizer would be given them twice")
    if flow.losses and not _gets_gradients(flow, layers):
        raise CannotEdit("the layers are kept out of training, as a teacher is")
    edit, kind, beside = _write(flow, crossing, module, layers)
    trained = "trained, which they were not, and " if is_trained else ""
    return Transfer(
        crossing,
        device,
        edit,
        actions=register_live(flow, crossing, device, beside),
        note=f"The layers in {crossing.site.text} will now be {trained}saved in checkpoints.",
        wording=Wording("register-layers", f"Keep {{}} in an nn.{kind}", _WHY),
    )


def _write(flow: Flow, crossing: Crossing, module: Object, layers: Container) -> tuple[list[Change], str, str]:
    """Return the changes, the class that they use, and the name of a new attribute if the old one has to stay plain."""
    site = crossing.site.at(_assigned_value(crossing))
    kind = None if _needs_plain(flow, layers, crossing.name) else _container_for(layers)
    wrapper, edit = names.qualified(site, crossing.frame, crossing.time, "torch.nn")
    if kind:
        is_bare_tuple = isinstance(site.node, ast.Tuple) and not site.text.startswith("(")
        opening, closing = ("((", "))") if is_bare_tuple else ("(", ")")
        return edit + changes.surround(site.document, site.node, f"{wrapper}.{kind}{opening}", closing), kind, ""
    items = [option for item in layers.values() for option in options_of(item)]
    target, inner = crossing.site.text, {_container_for(item) for item in items}
    if len(inner) == 1 and None not in inner and _has_usable_keys(layers):
        kind, group = "ModuleDict" if layers.sort == "dict" else "ModuleList", f"{wrapper}.{inner.pop()}(group)"
        each = (
            f"{{k: {group} for k, group in {target}.items()}}"
            if layers.sort == "dict"
            else f"{group} for group in {target}"
        )
        return edit + _once_filled(crossing.site, f"{target} = {wrapper}.{kind}({each})"), kind, ""
    beside, each = f"{crossing.name}_list", target + (".values()" if layers.sort == "dict" else "")
    if not any(map(is_module, items)) or beside in module.attributes:
        raise CannotEdit("no container of PyTorch's can hold these")
    each = each if all(map(is_module, items)) else f"m for m in {each} if isinstance(m, {wrapper}.Module)"
    return edit + _once_filled(crossing.site, f"{target}_list = {wrapper}.ModuleList({each})"), "ModuleList", beside


def _assigned_value(crossing: Crossing) -> ast.expr:
    """Return the expression that is assigned to the attribute, also in `self.a, self.b = x, y`."""
    match crossing.site.statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if crossing.site.node in targets:
            pairs = zip(targets, values, strict=False)
            if not any(isinstance(node, ast.Starred) for node in (*targets, *values)):
                return next(value for target, value in pairs if target is crossing.site.node)
    return assignment_of(crossing).value


def _loads_a_checkpoint(flow: Flow) -> bool:
    """Whether any branch or function loads weights. Copying one live model's state to another does not count."""
    for node in (node for document in flow.documents for node in document.nodes_mentioning("load")):
        is_a_load = isinstance(node, ast.Call) and syntax.called_name(node) in LOAD_WEIGHTS
        if is_a_load and "state_dict" not in map(syntax.called_name, syntax.subexpressions(node)):
            return True
    return any(call.last_name == "load" and is_trainer(call.value(0)) for call in flow.calls)


def _are_trained_already(flow: Flow, layers: Container) -> bool:
    trained = {weight.storage for weight in tensors_of(*flow.optimizers)}
    return any(weight.storage in trained for weight in placed(layers))


def _gets_gradients(flow: Flow, layers: Container) -> bool:
    own = {weight.storage for weight in placed(layers)}
    uses = [
        operation
        for operation in flow.operations
        if any(operand.tensor.storage in own for operand in operation.operands)
    ]
    return not uses or any(use.result and use.result.has_grad for use in uses)


def _once_filled(target: Site, line: str) -> list[Change]:
    """Insert a line after the last statement of the function that mentions the attribute."""
    function = target.document.function_of(target.node)
    assert isinstance(function, ast.FunctionDef)
    mentions = [statement for statement in function.body if target.text in target.document.text_of(statement)]
    return changes.insert_after(target.document, mentions[-1], line)


def _container_for(layers: Value) -> str | None:
    """Return the class of torch.nn that can take the place of a plain list, tuple or dict."""
    if type(layers) is not Container or not layers.items or not _has_usable_keys(layers):
        return None
    items, shape = (
        [option for item in layers.values() for option in options_of(item)],
        "Dict" if layers.sort == "dict" else "List",
    )
    if all(map(is_module, items)):
        return f"Module{shape}"
    return f"Parameter{shape}" if all(type(item) is Tensor and item.is_parameter for item in items) else None


def _has_usable_keys(layers: Container) -> bool:
    return layers.sort != "dict" or all(isinstance(key, str) and key.isidentifier() for key in layers.items)


def _needs_plain(flow: Flow, layers: Container, name: str) -> bool:
    """Whether the attribute is used in a way that PyTorch's containers do not allow."""
    if any(call.last_name in _PLAIN_METHODS and call.value(0) is layers for call in flow.calls):
        return True
    uses = (node for document in flow.documents for node in document.nodes_mentioning(f".{name}"))
    return any(isinstance(use, ast.BinOp) and name in map(_attribute_name, syntax.subexpressions(use)) for use in uses)


def _attribute_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else ""


AS_CONTAINER = SubstituteEdit("layers", 0.7, _as_container, changes_training=True)
