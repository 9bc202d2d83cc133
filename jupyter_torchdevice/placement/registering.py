"""Make an attribute one that `.to()` takes along: a buffer, or a ModuleList."""

import ast

from ..flow.graph import Crossing, Flow
from ..flow.library.training import models_of, tensors_of
from ..flow.values import Container, Object, Tensor, Value, is_module, options_of, placed, submodules
from ..libraries.frameworks import LOAD_WEIGHTS
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from ..source.site import Site
from . import names

_PLAIN_METHODS = ("get", "setdefault", "copy", "index", "count", "reverse", "sort", "remove")


def _assignment(crossing: Crossing) -> ast.Assign:
    statement = crossing.site.statement
    if not isinstance(statement, ast.Assign) or statement.targets != [crossing.site.node]:
        raise CannotEdit("the attribute has no line of its own")
    return statement


def _assigned_value(crossing: Crossing) -> ast.expr:
    """Also in `self.a, self.b = x, y`."""
    match crossing.site.statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if crossing.site.node in targets:
            if not any(isinstance(one, ast.Starred) for one in (*targets, *values)):
                return next(value for one, value in zip(targets, values, strict=False) if one is crossing.site.node)
    return _assignment(crossing).value


def as_buffer(crossing: Crossing) -> list[Change]:
    """It is not persistent, so that checkpoints from before the edit still load."""
    module, (document, target), statement = crossing.subject, crossing.site, _assignment(crossing)
    assert type(module) is Object and isinstance(target, ast.Attribute)
    if module.is_cast or (module.moved_with and module.moved_with.is_cast):
        raise CannotEdit("a buffer would be cast with the module")
    opening = f'{document.text_of(target.value)}.register_buffer("{crossing.name}", '
    return changes.replace_target(document, statement, opening) + changes.surround(
        document, statement, "", ", persistent=False)"
    )


def would_train(flow: Flow, module: Object) -> bool | None:
    """Whether an optimizer has been given the whole of a model that this is part of; None if there is no optimizer."""
    return any(module in submodules(one) for one in models_of(*flow.optimizers)) if flow.optimizers else None


def as_layers(flow: Flow, crossing: Crossing) -> tuple[list[Change], str, str]:
    """The edit, the class that it uses, and the name of a new attribute if the old one has to stay plain."""
    module, assigned = crossing.subject, _assigned_value(crossing)
    assert type(module) is Object
    if would_train(flow, module) is False or not flow.failed:  # only a card on an error may change what trains
        raise CannotEdit("the layers would now be trained, or saved")
    slot = module.attributes[crossing.name].at(crossing.time)
    layers, site = slot.value if slot else None, crossing.site.at(assigned)
    assert type(layers) is Container
    if _loads_a_checkpoint(flow):
        raise CannotEdit("a checkpoint from before the edit would lack their keys")
    if _are_trained_already(flow, layers):
        raise CannotEdit("an optimizer would be given them twice")
    if flow.losses and not _gets_gradients(flow, layers):
        raise CannotEdit("the layers are kept out of training, as a teacher is")
    kind = None if _needs_plain(flow, layers, crossing.name) else _container_for(layers)
    wrapper, edit = names.qualified(site, crossing.frame, crossing.time, "torch.nn")
    if kind:
        is_bare_tuple = isinstance(site.node, ast.Tuple) and not site.text.startswith("(")
        opening, closing = ("((", "))") if is_bare_tuple else ("(", ")")
        return edit + changes.surround(site.document, site.node, f"{wrapper}.{kind}{opening}", closing), kind, ""
    items = [option for item in layers.values() for option in options_of(item)]
    target, inner = crossing.site.text, {_container_for(one) for one in items}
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


def _loads_a_checkpoint(flow: Flow) -> bool:
    """In any branch or function. Copying one live model's state to another loads none."""
    for node in (node for document in flow.documents for node in document.nodes_mentioning("load")):
        is_a_load = isinstance(node, ast.Call) and syntax.called_name(node) in LOAD_WEIGHTS
        if is_a_load and "state_dict" not in map(syntax.called_name, syntax.subexpressions(node)):
            return True
    return any(call.name == "<learner>.load" for call in flow.calls)


def _are_trained_already(flow: Flow, layers: Container) -> bool:
    trained = {weight.storage for weight in tensors_of(*flow.optimizers)}
    return any(weight.storage in trained for weight in placed(layers))


def _gets_gradients(flow: Flow, layers: Container) -> bool:
    own = {weight.storage for weight in placed(layers)}
    uses = [one for one in flow.operations if any(operand.tensor.storage in own for operand in one.operands)]
    return not uses or any(one.result and one.result.has_grad for one in uses)


def _once_filled(target: Site, line: str) -> list[Change]:
    function = target.document.function_of(target.node)
    assert isinstance(function, ast.FunctionDef)
    mentions = [one for one in function.body if target.text in target.document.text_of(one)]
    return changes.insert_after(target.document, mentions[-1], line)


def _container_for(layers: Value) -> str | None:
    """The class of torch.nn that can take the place of a plain list, tuple or dict."""
    if type(layers) is not Container or not layers.items or not _has_usable_keys(layers):
        return None
    items, shape = (
        [one for item in layers.values() for one in options_of(item)],
        "Dict" if layers.sort == "dict" else "List",
    )
    if all(map(is_module, items)):
        return f"Module{shape}"
    return f"Parameter{shape}" if all(type(one) is Tensor and one.is_parameter for one in items) else None


def _has_usable_keys(layers: Container) -> bool:
    return layers.sort != "dict" or all(isinstance(key, str) and key.isidentifier() for key in layers.items)


def _needs_plain(flow: Flow, layers: Container, name: str) -> bool:
    """It is used in a way that PyTorch's containers do not allow."""
    if any(call.last_name in _PLAIN_METHODS and call.value(0) is layers for call in flow.calls):
        return True
    uses = (node for document in flow.documents for node in document.nodes_mentioning(f".{name}"))
    return any(isinstance(one, ast.BinOp) and name in map(_attribute_name, syntax.subexpressions(one)) for one in uses)


def _attribute_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else ""
