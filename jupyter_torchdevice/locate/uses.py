"""What a read does with its value: whether it cares about the device, and whether it needs the CPU."""

import ast
from collections.abc import Iterator
from itertools import islice

import torch

from ..runtime.live import devices, read
from ..source import syntax
from . import torch_api
from .bindings import Binding, Trail
from .reads import reads_of
from .scopes import Site
from .values import is_module, is_tensor

# What follows one of these is the same, wherever the value was.
_SETTLING = torch_api.DESCRIPTIONS | torch_api.EXTRACTIONS | syntax.MOVES | {"type_as"}
_INDIFFERENT_FUNCTIONS = frozenset({"print", "len", "type", "isinstance", "display", "repr", "str", "float", "int"})
_INDIFFERENT_METHODS = frozenset(
    "parameters named_parameters modules train eval load_state_dict apply zero_grad keys".split()
)
# They keep tensors for worker processes or pinned memory, or take lengths.
_WANT_THE_CPU = ("Dataset", "DataLoader", "random_split", "pack_padded_sequence", "tensor_split", "pin_memory")
# For axes that the cell has yet to make.
_PLOTS = frozenset("plot scatter imshow hist bar contour contourf errorbar fill_between matshow semilogy".split())
# They change no value.
_HARMLESS_IN_PLACE = ("requires_grad_", "squeeze_", "unsqueeze_", "detach_")
_MOST_LATER_READS = 20


def _outwards(trail: Trail, site: Site) -> Iterator[Site]:
    """`site`, and each larger expression that is on its device."""
    yield site
    while isinstance(parent := site.parent, ast.expr) and _passes_device_on(trail, site, parent):
        yield (site := site.at(parent))


def _passes_device_on(trail: Trail, part: Site, whole: ast.expr) -> bool:
    match whole:
        case ast.Attribute() | ast.Subscript():
            return whole.value is part.node
        case ast.Call():
            is_method = whole.func is part.node and isinstance(part.node, ast.Attribute)
            return is_method or trail.forecast.is_torch(part.at(whole))
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.Tuple() | ast.List() | ast.ListComp() | ast.Starred():
            return True
    return False


def is_indifferent(trail: Trail, site: Site) -> bool:
    """Whether this read would work, and give the same result, with its value on any device."""
    for part in _outwards(trail, site):
        match parent := part.parent:
            case ast.Attribute(ctx=ast.Store(), attr="requires_grad"):
                return True
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) | ast.Attribute(attr="numpy"):
                return False
            case ast.Attribute(attr=name) if name in _SETTLING or name in _INDIFFERENT_METHODS:
                return True
            case ast.Attribute(attr="requires_grad_"):
                return is_module(trail.forecast.peek(part)) or not _freezes(part.at(parent))
            case ast.Attribute(attr="device"):  # what follows it will follow it again, if the re-run makes that afresh
                failed = (one.outermost_statement() for one in trail.failure.sites)
                return site.scope.function is not None or site.outermost_statement() in failed
            case ast.Compare(ops=[ast.Is() | ast.IsNot(), *_]):
                return True
            case ast.Call() if part.node is not parent.func:
                callee = trail.forecast.peek(site.at(parent.func))
                return syntax.called_name(parent) in _INDIFFERENT_FUNCTIONS or _is_optimizer_class(callee)
            case ast.Call() if not isinstance(part.node, ast.Attribute):  # the value itself is called
                return False
        if not all(map(_is_literal, _companions(part))):
            return False
    return isinstance(parent, ast.Expr | ast.FormattedValue)


def _freezes(method: Site) -> bool:
    """`requires_grad_(False)` says that the tensor was trainable, and it fails on a copy of such a one."""
    call = method.parent
    return isinstance(call, ast.Call) and any(ast.unparse(given) != "True" for given in syntax.arguments(call))


def _companions(part: Site) -> list[ast.expr]:
    """The other operands of the operation that `part` goes into."""
    match parent := part.parent:
        case ast.Call():
            return syntax.arguments(parent)
        case ast.BinOp() | ast.Compare():
            return [other for other in syntax.subexpressions(parent) if other is not part.node]
    return []


def _is_literal(node: ast.expr) -> bool:
    return all(isinstance(part, ast.Constant | ast.UnaryOp | ast.unaryop) for part in ast.walk(node))


def _is_optimizer_class(callee: object) -> bool:
    return read.is_a(callee, type) and issubclass(callee, torch.optim.Optimizer)


def writes_to(trail: Trail, binding: Binding, name: str) -> Iterator[Site]:
    """Where the value of this binding is changed in place, so that a moved copy cannot stand in for it."""
    for site in islice(reads_of(trail, binding, name), _MOST_LATER_READS):
        part = site.parent if isinstance(site.parent, ast.Attribute) and site.parent.attr == "data" else site.node
        match parent := site.document.parent(part):
            case ast.AugAssign(target) | ast.Subscript(target, ctx=ast.Store()) if target is part:
                yield site
            case ast.Attribute(attr=method) if method.endswith("_") and method not in _HARMLESS_IN_PLACE:
                yield from [site] if isinstance(site.document.parent(parent), ast.Call) else ()


def needs_host(trail: Trail, site: Site, hops: int = 2) -> bool:
    """Whether the value at `site`, or one made from it within `hops` variables, is read from host memory."""
    for part in _outwards(trail, site):
        parent = site.document.parent(part.parent) if isinstance(part.parent, ast.keyword) else part.parent
        match parent:
            case ast.Attribute(attr=name) if name in _SETTLING or name == "numpy":
                return name == "numpy"
            case ast.Call() if part.node is not parent.func and _wants_the_cpu(trail, site, parent):
                return True
            case ast.Call(func=ast.Attribute(value=target, attr="append" | "extend")) if part.node is not parent.func:
                return _needs_host_later(trail, site, target, hops)
            case ast.Subscript() if part.node is parent.slice:
                table = trail.forecast.peek(site.at(parent.value))
                on_gpu = is_tensor(table) and devices.is_accelerator(trail.forecast.placement.device(table))
                return not on_gpu and trail.forecast.is_host(site, parent.value)
            case ast.Call(func=ast.Name("zip" | "enumerate")):
                return needs_host(trail, site.at(parent), hops)
            case ast.Assign([target, *_]) | ast.AugAssign(target) | ast.For(target):
                return _needs_host_later(trail, site, target, hops)
    return False


def _wants_the_cpu(trail: Trail, site: Site, call: ast.Call) -> bool:
    forecast, name = trail.forecast, syntax.called_name(call)
    if name in _PLOTS and forecast.peek(site.at(call.func)) is read.UNKNOWN and not forecast.is_torch(site.at(call)):
        return True
    return name.endswith(_WANT_THE_CPU) or forecast.is_host(site, call.func)


def _needs_host_later(trail: Trail, site: Site, target: ast.expr, hops: int) -> bool:
    if isinstance(target, ast.Tuple):
        return any(_needs_host_later(trail, site, part, hops) for part in target.elts)
    if not hops or not isinstance(target, ast.Name):
        return False
    is_bound_here = isinstance(target.ctx, ast.Store)
    bindings = [Binding(site.scope, target, site.statement)] if is_bound_here else trail.bindings(target.id, site)
    later = (one for binding in bindings for one in islice(reads_of(trail, binding, target.id), _MOST_LATER_READS))
    return any(needs_host(trail, one, hops - 1) for one in later)
