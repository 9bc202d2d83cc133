"""Would the rest of the notebook still work if this value were on the accelerator?"""

import ast
from collections.abc import Callable, Iterator
from itertools import islice

from ..source import syntax
from .bindings import Binding, Trail
from .reads import attribute_reads, calls_of, has_been_called, is_reached, mentions, reads_of
from .scopes import Site
from .uses import is_indifferent, needs_host

_MOST_READS = 200


def can_move(trail: Trail, binding: Binding, name: str, use: Site, in_place: bool = False) -> bool:
    """Whether every other read of a variable survives its moving at `binding`.

    A read that has run is proof that the CPU suited it, so it must be one that cannot tell the difference.
    One that has not run need only be free of NumPy and its like: the forecast will see to the rest.
    What moves `in_place`, as a trainable tensor does, may also have been listed, or copied for the record.
    """
    if not binding.scope.function and has_been_called(trail, use):
        return False
    reads = list(islice(reads_of(trail, binding, name), _MOST_READS))
    for site in islice(reads, _MOST_READS):  # the list may grow
        if site.node is use.node or is_indifferent(trail, site):
            continue
        if in_place and (items := _reads_of_alias(trail, site)) is not None:
            reads += items
        elif _has_run(trail, site, binding, use) or needs_host(trail, site):
            return False
    return len(reads) < _MOST_READS


def _reads_of_alias(trail: Trail, site: Site) -> list[Site] | None:
    """For `w` in `params = [w, b]`, in `for p in w` or in `old = w.detach().clone()`, the reads of that other name."""
    holder = site.parent
    while holder and (isinstance(holder, ast.List | ast.Tuple) or _is_part_of_a_copy(holder)):
        holder = site.document.parent(holder)
    match holder:
        case ast.Assign([target]) | ast.For(target) | ast.comprehension(target) if isinstance(target, ast.Name):
            return list(islice(reads_of(trail, Binding(site.scope, target, holder), target.id), _MOST_READS))
    return None


def _is_part_of_a_copy(node: ast.AST) -> bool:
    return (node.attr if isinstance(node, ast.Attribute) else syntax.called_name(node)) in ("data", "detach", "clone")


def _has_run(trail: Trail, site: Site, binding: Binding, use: Site) -> bool:
    function = site.scope.function
    for running in use.stack():
        if running.scope.function is function and running.document is site.document:
            reached = running.scope.statement or running.node
            return syntax.start(site.node) < max(syntax.start(reached), syntax.start(running.node))
    if not function:
        return trail.has_run(site)
    return binding.scope.function is not None or is_reached(trail, site.document.top_statement_of(site.node))


def has_served(trail: Trail, is_concerned: Callable[[object], bool], since: Site | None = None) -> bool:
    """Whether top-level code has run, after `since`, that could tell where one of these variables' values is."""
    names = (name for name, value in trail.failure.namespace.items() if name[:1] != "_" and is_concerned(value))
    reads = (site for name in names for site in mentions(trail, name) if trail.has_run(site))
    start = trail.position(since) if since else (-1, (0, 0))
    return any(not is_indifferent(trail, site) for site in reads if trail.position(site.at(site.statement)) > start)


def can_change_result(trail: Trail, name: str, call: Site) -> bool:
    """Whether a function's other callers would cope if it returned its tensors on the accelerator."""
    for other in calls_of(trail, name, call):
        if other.node is call.node or is_indifferent(trail, other):
            continue
        if needs_host(trail, other) or (not other.scope.function and trail.has_run(other)):
            return False
    return True


def discarded_moves(trail: Trail, use: Site, binding: Binding) -> Iterator[Site]:
    """Statements that are only `x.to(...)`, for the `x` at `use`, and after which nothing needs it on the CPU."""
    if isinstance(use.node, ast.Attribute):
        reads = [one for one in attribute_reads(trail, use.node.attr, use) if one.text == use.text]
    else:
        reads = list(islice(reads_of(trail, binding, use.text), _MOST_READS))
    for index, site in enumerate(reads):
        match site.statement:
            case ast.Expr(value=call) if syntax.moved_by(call) is site.node:
                reaches = site.scope.function in (binding.scope.function, use.scope.function)
                if reaches and not any(needs_host(trail, later) for later in reads[index + 1 :]):
                    yield site.at(call)
