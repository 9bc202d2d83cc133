"""Memory that autograd holds for a backward pass which never comes."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import torch

from ..locate.holders import Holder
from ..locate.scopes import Site
from ..runtime.apply.steps import Convert
from ..runtime.live import read, tensors
from ..source import changes, syntax
from ..source.changes import Change
from ..source.document import Document
from . import spelling, weights
from .plan import Inquiry, Remedy
from .reach import place_of
from .rerun import Replay


def kept_graphs(inquiry: Inquiry) -> Iterator[Remedy]:
    """`losses.append(loss)` and `total += loss` keep every step's graph alive."""
    seen = set()
    for root in inquiry.roots:
        leaves = [] if read.is_a(root.value, torch.nn.Module) else inquiry.placement.leaves(root.value)
        if id(root.value) in seen or all(tensors.fact(leaf, "is_leaf") for leaf in leaves):
            continue
        seen.add(id(root.value))
        edit = list(_detaching(inquiry, root))
        if edit and not _feeds_backward(inquiry, {root.variable}, root.site):
            yield Remedy(
                "detach",
                "Keep only the values in {}, without their graphs",
                edit,
                [Convert(place, _detached)] if (place := place_of(root)) else [],
                culprits=[inquiry.culprit(root.name, root.value, "keeps the graph of every step")],
                irreversible="the graphs",
            )


def _detaching(inquiry: Inquiry, keeper: Holder) -> Iterator[Change]:
    places: list[tuple[Document, ast.AST]] = [(one.document, one.node) for one in inquiry.dependencies.upstream]
    if not keeper.is_global and keeper.site.scope.function:
        places = [(keeper.site.document, keeper.site.scope.function)]
    for document, code in places:
        for target, added in _added_to(keeper.variable, code):
            latest = read.item(inquiry.value(inquiry.trail.site(document, target), target), -1)
            for part in _with_graphs(added, latest):
                yield from changes.append(document, part, ".detach()")


def _with_graphs(added: ast.expr, latest: object) -> list[ast.expr]:
    """Of a record such as `(step, loss)`, the parts that had a graph last time."""
    if not isinstance(added, ast.Tuple | ast.Dict | ast.List):
        return [] if _is_number(added) or type(latest) in (int, float) else [added]
    pairs = zip(syntax.items_of(added), read.entries(latest), strict=False)
    return [node for node, (_, value) in pairs if read.is_a(value, torch.Tensor) and not tensors.fact(value, "is_leaf")]


def _added_to(name: str, code: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    for node in ast.walk(code):
        match node:
            case ast.Call(ast.Attribute(target, "append"), [added]) | ast.AugAssign(target, ast.Add(), added):
                if syntax.root_name(target) == name:
                    yield target, added


def _is_number(node: ast.expr) -> bool:
    return ".item()" in ast.unparse(node)


def _detached(value: Any) -> Any:
    if type(value) is dict:
        return {key: _detached(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_detached, value))
    return value.detach() if read.is_a(value, torch.Tensor) else value


def _feeds_backward(inquiry: Inquiry, names: set[str], site: Site, since: syntax.Node | None = None) -> bool:
    """Whether anything made from these names has `backward` called on it, here or in a caller.

    Code above `since` does not count: a training loop uses the same names as the validation that follows it.
    """
    for outer in site.stack():
        nodes = [node for root in _code_from(inquiry, outer) for node in ast.walk(root)]
        if since and outer is site:
            own = (node for root in site.scope.body for node in ast.walk(root) if isinstance(node, syntax.Node))
            above = {node for node in own if syntax.end(node) < syntax.start(since)}
            nodes = [node for node in nodes if node not in above]
        for node in nodes:
            match node:
                case ast.Assign([target, *_], value) | ast.AugAssign(target, _, value):
                    if names & syntax.names_in(value) and not _is_number(value):
                        names |= syntax.names_in(target)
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
    top = inquiry.failure.top
    if not top or not _records_a_graph(inquiry) or _differentiates(inquiry):
        return None
    if not (site := next((one for one in _candidates(inquiry, top) if not _needs_gradients(inquiry, top, one)), None)):
        return None
    context, edit = spelling.qualified(site, "torch.no_grad")
    edit += changes.put_under(site.document, site.statement, f"with {context}():")
    steps = [step for remedy in kept_graphs(inquiry) for step in remedy.steps]
    label = "Run this without recording gradients, since nothing here trains"
    return Remedy("no-grad", label, edit, steps, note="You cannot call backward() on its results afterwards.")


def _candidates(inquiry: Inquiry, top: Site) -> Iterator[Site]:
    """The failed statement; and with a model in evaluation mode, the validation within it, from the outside in."""
    yield top.at(top.outermost_statement())
    model = weights.model_at_stake(inquiry)
    if not model or read.attribute(model.value, "training") is not False:
        return
    for site in takewhile(lambda one: one.scope.name != "forward" and not one.document.path, inquiry.failure.sites):
        for statement in site.statements_around()[::-1]:
            if not any(isinstance(node, ast.Return | ast.Yield) for node in ast.walk(statement)):
                yield site.at(statement)


def _records_a_graph(inquiry: Inquiry) -> bool:
    around = (part for site in inquiry.failure.sites for part in site.document.lineage(site.node))
    guards = (guard for part in around for guard in (*getattr(part, "items", ()), *getattr(part, "decorator_list", ())))
    if not torch.is_grad_enabled() or any(re.search("no_grad|inference_mode", ast.unparse(one)) for one in guards):
        return False
    model = weights.model_at_stake(inquiry)
    if not model or not any(frame.f_code.co_name == "forward" for frame in inquiry.failure.frames):
        return False
    return any(tensors.fact(weight, "requires_grad") for weight in inquiry.placement.leaves(model.value))


def _differentiates(inquiry: Inquiry) -> bool:
    running = (one.document.text_of(one.outermost_statement()) for one in inquiry.failure.sites)
    return any("grad(" in text.replace("zero_grad(", "") for text in running)


def _needs_gradients(inquiry: Inquiry, top: Site, site: Site) -> bool:
    if Replay(inquiry, top).trains([site.node]):
        return True
    written = (node for node in ast.walk(site.node) if syntax.is_stored(node) or syntax.called_name(node) == "append")
    return _feeds_backward(inquiry, set(map(syntax.root_name, written)), site, since=site.node)
