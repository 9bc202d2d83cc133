"""Memory that autograd holds for a backward pass which never comes."""

import ast
import re
from collections.abc import Iterator
from typing import Any

import torch

from ..apply.places import Place
from ..apply.steps import Convert
from ..live import read, tensors
from ..locate.holders import roots
from ..locate.scopes import Site
from ..source import changes, syntax
from . import spelling, weights
from .plan import Inquiry, Remedy
from .rerun import Replay


def kept_graphs(inquiry: Inquiry) -> Iterator[Remedy]:
    """`losses.append(loss)` and `total += loss` keep every step's graph alive."""
    seen = set()
    for root in roots(inquiry.failure.sites[-1]) if inquiry.failure.sites else ():
        leaves = [] if read.is_a(root.value, torch.nn.Module) else inquiry.placement.leaves(root.value)
        if id(root.value) in seen or all(tensors.fact(leaf, "is_leaf") for leaf in leaves):
            continue
        seen.add(id(root.value))
        places = (
            [(one.document, one.node) for one in inquiry.dependencies.upstream]
            if root.is_global
            else [(root.site.document, root.site.scope.function)]
        )
        additions = [(document, added) for document, code in places if code for added in _added_to(root.variable, code)]
        if not additions or _feeds_backward(inquiry, {root.variable}, root.site):
            continue
        edit = [change for document, added in additions for change in changes.append(document, added, ".detach()")]
        steps = [Convert(Place(root.site.scope.namespace, root.variable), _detached)] if root.is_global else []
        culprit = inquiry.culprit(root.name, root.value, "keeps the graph of every step")
        yield Remedy(
            "detach",
            "Keep only the values in {}, without their graphs",
            edit,
            list(steps),
            culprits=[culprit],
            irreversible="the graphs",
        )


def _added_to(name: str, code: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(code):
        match node:
            case ast.Call(func=ast.Attribute(attr="append"), args=[added]) | ast.AugAssign(op=ast.Add(), value=added):
                target = node.func if isinstance(node, ast.Call) else node.target
                if (
                    syntax.root_name(target) == name
                    and not isinstance(added, ast.Tuple | ast.Dict | ast.List)
                    and ".item()" not in ast.unparse(added)
                ):
                    yield added


def _detached(value: Any) -> Any:
    if type(value) is dict:
        return {key: _detached(part) for key, part in value.items()}
    if type(value) is list:
        return [_detached(part) for part in value]
    return value.detach() if read.is_a(value, torch.Tensor) else value


def _feeds_backward(inquiry: Inquiry, names: set[str], site: Site) -> bool:
    """Whether anything made from these names has `backward` called on it, here or in a caller."""
    for outer in site.stack():
        nodes = [node for root in _code_from(inquiry, outer) for node in ast.walk(root)]
        for node in nodes:
            if (
                isinstance(node, ast.Assign | ast.AugAssign)
                and names & syntax.names_in(node.value)
                and ".item()" not in ast.unparse(node.value)
            ):
                names |= syntax.names_in(node.targets[0] if isinstance(node, ast.Assign) else node.target)
        if any(syntax.called_name(node) in ("backward", "grad") and names & syntax.names_in(node) for node in nodes):
            return True
        caller = outer.scope.caller
        if not caller or not any(isinstance(node, ast.Return) and names & syntax.names_in(node) for node in nodes):
            return False
        if not isinstance(caller.statement, ast.Assign):
            return "backward" in caller.document.text_of(caller.statement)
        names = syntax.names_in(caller.statement.targets[0])
    return False


def _code_from(inquiry: Inquiry, site: Site) -> list[ast.AST]:
    """The function that `site` is in; or else its cell, and the cells below."""
    if site.scope.function:
        return [site.scope.function]
    cells = inquiry.trail.cells
    below = cells[cells.index(site.document) :] if site.document in cells else [site.document]
    return [statement for cell in below for statement in cell.statements]


def no_grad(inquiry: Inquiry) -> Remedy | None:
    """Inference that records a graph for a backward pass which never comes."""
    top, sites = inquiry.failure.top, inquiry.failure.sites
    if not top or not torch.is_grad_enabled():
        return None
    around = (part for site in sites for part in site.document.lineage(site.node))
    guards = [guard for part in around for guard in (*getattr(part, "items", ()), *getattr(part, "decorator_list", ()))]
    if any(re.search("no_grad|inference_mode", ast.unparse(guard)) for guard in guards):
        return None
    statement = top.outermost_statement()
    model = weights.model_at_stake(inquiry)
    records = model and any(tensors.fact(weight, "requires_grad") for weight in inquiry.placement.leaves(model.value))
    calls_model = any(frame.f_code.co_name == "forward" for frame in inquiry.failure.frames)
    written = {
        syntax.root_name(node)
        for node in ast.walk(statement)
        if isinstance(getattr(node, "ctx", None), ast.Store) or syntax.called_name(node) == "append"
    }
    differentiates = Replay(inquiry, top).trains([statement]) or any(
        "grad(" in site.document.text_of(site.outermost_statement()) for site in sites
    )
    if not (records and calls_model) or differentiates or _feeds_backward(inquiry, written, top):
        return None
    context, edit = spelling.qualified(top.at(statement), "torch.no_grad")
    edit += changes.put_under(top.document, statement, f"with {context}():")
    steps = [step for remedy in kept_graphs(inquiry) for step in remedy.steps]
    label = "Run this without recording gradients, since nothing here trains"
    return Remedy("no-grad", label, edit, steps, note="You cannot call backward() on its results afterwards.")
