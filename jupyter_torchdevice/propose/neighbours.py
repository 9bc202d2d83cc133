"""Borrow a device from something near by, as in `x.device`, if that is there whenever the code runs."""

import ast
from collections.abc import Iterator

import torch

from ..locate import reads
from ..locate.bindings import bindings_in
from ..locate.scopes import Site
from ..locate.values import Operand, is_tensor
from ..runtime.live import read, tensors
from ..source import syntax
from .plan import Inquiry


def neighbours(
    inquiry: Inquiry, site: Site, device: str, anchors: tuple[Operand, ...], anchors_first: bool = False
) -> Iterator[str]:
    """A function's own input reads best. What the stray is about to meet is surest."""
    scope = site.scope
    nodes = [anchor.node for anchor in anchors if anchor.site.scope is scope]
    met = [ast.unparse(node) for node in nodes if syntax.is_path(node)] + [syntax.root_name(node) for node in nodes]
    inside = [part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)]
    inputs = [name for name in syntax.parameters(scope.function) if name != scope.self_name] if scope.function else []
    candidates = [*met, *inputs] if anchors_first else [*inputs, *met]
    for text in dict.fromkeys([*candidates, *inside, *scope.variables]):
        if not text.replace(".", "").isidentifier():
            continue
        name, value = text.partition(".")[0], inquiry.forecast.peek(site.at(ast.parse(text, mode="eval").body))
        if inquiry.placement.devices(value, scalars=True) != {device} or not _stays_put(inquiry, name, site):
            continue
        if is_tensor(value) and not _is_only_handed_on(inquiry, name, site):
            yield f"{text}.device"
        elif read.is_a(value, torch.nn.Module) and any(tensors.is_trainable(one) for _, one in tensors.weights(value)):
            yield f"next({text}.parameters()).device"


def _is_only_handed_on(inquiry: Inquiry, name: str, site: Site) -> bool:
    """A parameter that only goes on to the user's other functions is a tensor now, and may be a tuple next time."""
    function = site.scope.function
    if not function or name not in syntax.parameters(function):
        return False
    uses = [site.at(node) for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == name]
    return bool(uses) and all(_goes_to_own_function(inquiry, use) for use in uses)


def _goes_to_own_function(inquiry: Inquiry, use: Site) -> bool:
    if not isinstance(call := use.parent, ast.Call) or not isinstance(call.func, ast.Name):
        return False
    callee = inquiry.value(use, call.func)
    return not read.is_a(callee, torch.nn.Module) and inquiry.forecast.scope_for(callee, None) is not None


def _stays_put(inquiry: Inquiry, name: str, site: Site) -> bool:
    """Whether `name` was, at `site`, already a thing on the device where it is now."""
    scope = site.scope
    if not scope.statement or scope.name == "__init__":
        return False
    if scope.function and name not in scope.variables:
        return name in syntax.names_in(site.statement) or is_bound_before(inquiry, name, site)
    if site.statement is scope.statement:
        return True
    code = syntax.body_of(scope.function) if scope.function else scope.document.mentioning(name)
    then, now = syntax.start(site.statement), syntax.start(scope.statement)
    since = [one for one in syntax.own_nodes(code) if isinstance(one, syntax.Node) and then <= syntax.start(one) < now]
    if any(_may_move(node, name) for node in since):
        return False
    if not any(bindings_in(scope, since, name)):
        return bool(inquiry.trail.bindings(name, site))
    # It has been given a new value since. A parameter was a tensor already if its shape is asked for right here.
    is_parameter = scope.function is not None and name in syntax.parameters(scope.function)
    attributes = (node for node in ast.walk(site.statement) if isinstance(node, ast.Attribute))
    return is_parameter and any(one.attr in ("shape", "size") and syntax.root_name(one) == name for one in attributes)


def _may_move(node: ast.AST, name: str) -> bool:
    if syntax.called_name(node) == "fit":
        return name in syntax.names_in(node)
    return syntax.moved_by(node) is not None and syntax.root_name(node) == name


def is_bound_before(inquiry: Inquiry, name: str, site: Site) -> bool:
    """Whether `name` has its present value whenever `site` runs, also under Restart & Run All."""
    trail = inquiry.trail
    if name in site.scope.variables:
        found = trail.bindings(name, site)
        return bool(found) and (all(one.is_parameter for one in found) or trail.is_current(name, site))
    if read.is_a(site.scope.real(name), type):  # a configuration class
        return any(cell.mentioning(f"class {name}") for cell in trail.up_to(site.document))
    if not (found := trail.bindings(name, site if site.document.path or not trail.now else trail.now)):
        return False
    if site.document.path:
        return True
    uses = [site]
    if site.scope.function:
        owner = site.document.top_statement_of(site.node)
        uses = list(reads.mentions(trail, getattr(owner, "name", ""))) or [site]
    order = {cell: index for index, cell in enumerate(trail.cells)}
    bound = max((order.get(one.scope.document, -1), syntax.start(one.site.node)) for one in found)
    # An earlier cell may set the same variable; then it is at least defined, but perhaps to something else.
    return all(bound < (order.get(use.document, len(order)), syntax.start(use.node)) for use in uses)
