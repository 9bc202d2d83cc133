"""What can be said for certain of an expression that a stray came from."""

import ast
from collections.abc import Iterator
from types import ModuleType

import torch

from ..locate import torch_api
from ..locate.scopes import Site
from ..locate.values import Operand, is_module
from ..model.diagnosis import Culprit
from ..runtime.live import read, tensors
from ..source import syntax
from .plan import Inquiry

_NUMBERS = torch_api.DESCRIPTIONS | {"len", "int", "float", "item"}
_DATASET_BYTES = 32 * 2**20


def is_large(value: object) -> bool:
    """A dataset, as opposed to a table of constants."""
    return read.is_a(value, torch.Tensor) and tensors.size_of(value) > _DATASET_BYTES


def is_plain_move(call: ast.Call) -> bool:
    """A move that does nothing else, unlike `.to(torch.half)`."""
    if not syntax.moved_by(call) or call.keywords:
        return False
    if syntax.called_name(call) != "to":
        return True
    return len(call.args) == 1 and any(word in ast.unparse(call.args[0]).lower() for word in ("dev", "cuda", "cpu"))


def may_be_float64(node: ast.expr) -> bool:
    """`torch.tensor(array)` keeps the array's type, and NumPy's usual one is float64."""
    if not isinstance(node, ast.Call) or syntax.called_name(node) not in torch_api.COPIERS:
        return False
    return not syntax.keyword(node, "dtype") and not isinstance(syntax.argument(node, 0), ast.List)


def makes_a_cpu_tensor(inquiry: Inquiry, site: Site) -> bool:
    """As `torch.tensor(obs).float()` does, wherever anything else is."""
    node = site.node
    while (inner := syntax.receiver(node)) and not inquiry.forecast.is_torch(site.at(node)):
        node = inner
    is_new = syntax.called_name(node) in torch_api.FACTORIES | torch_api.CPU_MAKERS
    return is_new and inquiry.placement.devices(inquiry.forecast.peek(site)) == {"cpu"}


def is_understood(inquiry: Inquiry, operand: Operand) -> bool:
    """Whether it is known where the operand's tensors are, or that it has none."""
    return bool(inquiry.placement.leaves(operand.value)) or _is_plain(inquiry, operand)


def _is_plain(inquiry: Inquiry, operand: Operand) -> bool:
    """Whether an operand is surely no tensor and no array: a number, a shape, a dtype."""
    if operand.value is not read.UNKNOWN and not read.is_a(operand.value, tuple):
        return type(operand.value) in (*read.ATOMS, torch.dtype) or read.is_a(operand.value, ModuleType)
    match node := operand.node:
        case ast.Attribute(attr=name) | ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if name in _NUMBERS:
            return True
        case ast.Call() if syntax.root_name(node) in ("math", "np"):
            parts = syntax.arguments(node)
        case ast.BinOp() | ast.UnaryOp() | ast.Tuple() | ast.Subscript():
            parts = syntax.subexpressions(node)
        case _:
            return False
    return all(_is_plain(inquiry, inquiry.operand(operand.site, part)) for part in parts)


def names_behind(inquiry: Inquiry, stray: Operand) -> list[Culprit]:
    """Rows for the variables that it comes from: `data` for `data[i].view(-1)`, or for a loop's item of it."""
    site, homes = stray.site, inquiry.placement.devices(stray.value, scalars=True)
    sources = list(_paths_in(site))
    if isinstance(site.node, ast.Name):
        loops = filter(None, (one.iterable for one in inquiry.trail.bindings(site.node.id, site)))
        sources = [path for iterable in loops for path in _paths_in(iterable)]
    operands = (inquiry.forecast.operand(one) for one in sources if one.node is not stray.node)
    alike = (one for one in operands if homes and inquiry.placement.devices(one.value, scalars=True) == homes)
    return [inquiry.row(one) for one in alike if not is_module(one.value)][:2]


def _paths_in(site: Site) -> Iterator[Site]:
    """The longest parts that are like `a.b[0]`, leaving out what is called."""
    if syntax.is_path(site.node):
        yield site
        return
    parts = syntax.subexpressions(site.node)
    if isinstance(call := site.node, ast.Call):
        parts = [*filter(None, [syntax.receiver(call)]), *syntax.arguments(call)]
    yield from (path for part in parts for path in _paths_in(site.at(part)))
