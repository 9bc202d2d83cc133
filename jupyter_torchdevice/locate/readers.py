"""Would the rest of the notebook still work if this value were on the accelerator?"""

import ast
from collections.abc import Iterator
from itertools import islice

import torch

from ..live import devices, read
from ..source import syntax
from ..source.document import Document
from . import torch_api
from .bindings import Binding, Trail
from .scopes import Site
from .values import is_tensor

# What follows one of these is the same, wherever the value was.
_SETTLING = torch_api.DESCRIPTIONS | torch_api.EXTRACTIONS | syntax.MOVES | {"type_as"}
_INDIFFERENT_FUNCTIONS = frozenset({"print", "len", "type", "isinstance", "display", "repr", "str", "float", "int"})
_INDIFFERENT_METHODS = frozenset(
    "parameters named_parameters modules train eval load_state_dict apply zero_grad requires_grad_ keys".split()
)
# They keep tensors for worker processes or pinned memory, or take lengths.
_WANT_THE_CPU = ("Dataset", "DataLoader", "random_split", "pack_padded_sequence", "tensor_split", "pin_memory")
# For axes that the cell has yet to make.
_PLOTS = frozenset("plot scatter imshow hist bar contour contourf errorbar fill_between matshow semilogy".split())
_MOST_READS = 200


def can_move(trail: Trail, binding: Binding, name: str, use: Site) -> bool:
    """Whether every other read of a variable survives its moving at `binding`.

    A read that has run is proof that the CPU suited it, so it must be one that cannot tell the difference.
    One that has not run need only be free of NumPy and its like: the forecast will see to the rest.
    """
    if not binding.scope.function and has_been_called(trail, use):
        return False
    reads = list(islice(reads_of(trail, binding, name), _MOST_READS))
    for site in reads:
        if site.node is use.node or is_indifferent(trail, site):
            continue
        if _has_run(trail, site, binding, use) or needs_host(trail, site):
            return False
    return len(reads) < _MOST_READS


def reads_of(trail: Trail, binding: Binding, name: str) -> Iterator[Site]:
    scope = binding.scope
    if scope.function and name in scope.variables:
        nodes = [(scope.document, node) for part in syntax.body_of(scope.function) for node in ast.walk(part)]
    else:
        nodes = [(cell, node) for cell in trail.documents(scope) for node in cell.nodes_mentioning(name)]
    for document, node in nodes:
        if isinstance(node, ast.Name) and node.id == name and _is_read(document, node):
            own = document is scope.document and document.function_of(node) is scope.function
            site = Site(scope, node) if own else trail.site(document, node)
            closure = scope.function and not own and name not in site.scope.variables
            if closure or any(one.target is binding.target for one in trail.bindings(name, site)):
                yield site


def _is_read(document: Document, node: ast.Name) -> bool:
    return isinstance(node.ctx, ast.Load) or isinstance(document.parent(node), ast.AugAssign)


def _has_run(trail: Trail, site: Site, binding: Binding, use: Site) -> bool:
    function = site.scope.function
    if running := next(
        (outer for outer in use.stack() if outer.scope.function is function and outer.document is site.document), None
    ):
        reached = running.scope.statement or running.node
        return syntax.start(site.node) < max(syntax.start(reached), syntax.start(running.node))
    if not function:
        return trail.has_run(site)
    return binding.scope.function is not None or _is_reached(trail, site.document.top_statement_of(site.node), set())


def has_been_called(trail: Trail, site: Site) -> bool:
    """Whether `site` is in a plain function that has worked for code further up, perhaps with everything on the CPU."""
    owner = site.document.top_statement_of(site.node)
    return bool(site.scope.function) and isinstance(owner, ast.FunctionDef) and _is_reached(trail, owner, set())


def _is_reached(trail: Trail, definition: ast.stmt, seen: set[ast.stmt]) -> bool:
    """Whether code that has run names a function or a class, itself or through other functions."""
    seen.add(definition)
    name = getattr(definition, "name", "")
    if any(map(trail.has_run, mentions(trail, name))):
        return True
    functions = (
        one for cell in trail.cells for one in cell.mentioning(name) if name and isinstance(one, ast.FunctionDef)
    )
    return any(one not in seen and name in syntax.names_in(one) and _is_reached(trail, one, seen) for one in functions)


def mentions(trail: Trail, name: str) -> Iterator[Site]:
    """Where top-level code reads a name."""
    for cell in trail.cells if name else ():
        for node in syntax.own_nodes(cell.mentioning(name)):
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
                yield Site(trail.top_scope(cell), node)


def _outwards(trail: Trail, site: Site) -> Iterator[tuple[Site, ast.AST | None]]:
    """`site`, and each larger expression that is on its device, with what that is a part of."""
    while True:
        yield site, (parent := site.parent)
        if isinstance(parent, ast.keyword | ast.FormattedValue):
            return
        is_base = isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is site.node
        is_method = isinstance(parent, ast.Call) and parent.func is site.node and isinstance(site.node, ast.Attribute)
        is_math = isinstance(
            parent, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Tuple | ast.List | ast.ListComp | ast.Starred
        )
        if not (
            is_base
            or is_method
            or is_math
            or (isinstance(parent, ast.Call) and trail.forecast.is_torch(site.at(parent)))
        ):
            return
        assert isinstance(parent, ast.expr)
        site = site.at(parent)


def is_indifferent(trail: Trail, site: Site) -> bool:
    for part, parent in _outwards(trail, site):
        if isinstance(parent, ast.Attribute | ast.Subscript) and isinstance(parent.ctx, ast.Store):
            return False
        if isinstance(parent, ast.Attribute) and parent.attr in _SETTLING | _INDIFFERENT_METHODS:
            return True
        if isinstance(parent, ast.Attribute) and parent.attr == "device":
            # What follows it will follow it again, if the re-run makes that afresh.
            return site.scope.function is not None or any(
                site.outermost_statement() is one.outermost_statement() for one in trail.failure.sites
            )
        if isinstance(parent, ast.Attribute) and parent.attr == "numpy":
            return False
        if isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.Is | ast.IsNot):
            return True
        if isinstance(parent, ast.Call) and part.node is not parent.func:
            callee = trail.forecast.peek(site.at(parent.func))
            return syntax.called_name(parent) in _INDIFFERENT_FUNCTIONS or _is_optimizer_class(callee)
        if isinstance(parent, ast.Call) and not isinstance(part.node, ast.Attribute):
            return False
        others = syntax.arguments(parent) if isinstance(parent, ast.Call) else _siblings(part.node, parent)
        if not all(
            isinstance(leaf, ast.Constant | ast.UnaryOp | ast.unaryop) for other in others for leaf in ast.walk(other)
        ):
            return False
    return isinstance(parent, ast.Expr | ast.FormattedValue)


def _siblings(node: ast.AST, parent: ast.AST | None) -> list[ast.expr]:
    meets = isinstance(parent, ast.BinOp | ast.Compare)
    return (
        [other for other in ast.iter_child_nodes(parent) if isinstance(other, ast.expr) and other is not node]
        if meets and parent
        else []
    )


def _is_optimizer_class(callee: object) -> bool:
    return read.is_a(callee, type) and issubclass(callee, torch.optim.Optimizer)


def needs_host(trail: Trail, site: Site, hops: int = 2) -> bool:
    """Whether the value at `site`, or one made from it, is handed to something that reads host memory."""
    for part, parent in _outwards(trail, site):
        if isinstance(parent, ast.keyword):
            parent = site.document.parent(parent)
        if isinstance(parent, ast.Attribute) and (parent.attr in _SETTLING or parent.attr == "numpy"):
            return parent.attr == "numpy"
        if isinstance(parent, ast.Call) and part.node is not parent.func:
            name = syntax.called_name(parent)
            is_plot = (
                name in _PLOTS
                and trail.forecast.peek(site.at(parent.func)) is read.UNKNOWN
                and not trail.forecast.is_torch(site.at(parent))
            )
            if is_plot or name.endswith(_WANT_THE_CPU) or trail.forecast.is_host(site, parent.func):
                return True
            if syntax.called_name(parent) in ("append", "extend") and (gatherer := syntax.receiver(parent)):
                return hops > 0 and any(
                    needs_host(trail, later, hops - 1) for later in _later_reads(trail, site, gatherer)
                )
        if isinstance(parent, ast.Subscript) and part.node is parent.slice:
            table = trail.forecast.peek(site.at(parent.value))
            on_gpu = is_tensor(table) and devices.is_accelerator(trail.forecast.placement.device(table))
            return not on_gpu and trail.forecast.is_host(site, parent.value)
    if hops and isinstance(parent, ast.Assign | ast.AugAssign):
        target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        return any(needs_host(trail, later, hops - 1) for later in _later_reads(trail, site, target))
    return False


def _later_reads(trail: Trail, site: Site, target: ast.expr) -> Iterator[Site]:
    for part in target.elts if isinstance(target, ast.Tuple) else ():
        yield from _later_reads(trail, site, part)
    if isinstance(target, ast.Name):
        own = isinstance(target.ctx, ast.Store)
        for binding in [Binding(site.scope, target, site.statement)] if own else trail.bindings(target.id, site):
            yield from islice(reads_of(trail, binding, target.id), 20)


def attribute_reads(trail: Trail, name: str, near: Site) -> Iterator[Site]:
    """Every read of an attribute of that name, whatever its owner."""
    for document in dict.fromkeys([near.document, *trail.cells]):
        for node in document.nodes_mentioning(f".{name}"):
            if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load):
                yield trail.site(document, node)


def calls_of(trail: Trail, name: str, near: Site) -> Iterator[Site]:
    """Every call of a function or method of that name."""
    for document in dict.fromkeys([near.document, *trail.cells]):
        yield from (
            trail.site(document, node)
            for node in document.nodes_mentioning(name)
            if isinstance(node, ast.Call) and syntax.called_name(node) == name
        )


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
        call = site.document.parent(site.parent) if site.parent else None
        is_move = (
            isinstance(call, ast.Call)
            and syntax.called_name(call) in syntax.MOVES
            and syntax.receiver(call) is site.node
        )
        if is_move and isinstance(call, ast.Call) and isinstance(site.document.parent(call), ast.Expr):
            reaches = site.scope.function is binding.scope.function or site.scope.function is use.scope.function
            if reaches and not any(needs_host(trail, later) for later in reads[index + 1 :]):
                yield site.at(call)
