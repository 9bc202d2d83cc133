"""Call a method such as `.cpu()` on whatever tensors an expression gives."""

import ast
from collections import OrderedDict
from itertools import islice
from typing import Any

from ..live import read
from ..locate.scopes import Site
from ..locate.values import Ghost, Many, is_module, is_tensor
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from .plan import Inquiry
from .spelling import module_name

# For the variables of nested comprehensions, outermost first.
_NAMES = ("item", "part", "t")
_SAMPLE = 200


def converted(inquiry: Inquiry, site: Site, value: Any, suffix: str) -> list[Change]:
    """Call a method on the tensors that an expression gives, whether it is one tensor or a container of them."""
    if isinstance(site.node, syntax.Comprehension) and all(_is_one_thing(part) for _, part in read.entries(value)):
        item = site.node.value if isinstance(site.node, ast.DictComp) else site.node.elt
        return changes.append(site.document, item, suffix)
    before, after = conversion(inquiry, site, value, suffix)
    assert isinstance(site.node, ast.expr)
    if not before:
        return changes.append(site.document, site.node, after)
    if not isinstance(site.node, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
        before, after = f"{before}(", f"){after}"
    return changes.surround(site.document, site.node, before, after)


def can_be_rebuilt(value: object) -> bool:
    """Whether a converted copy can take its place for good. A comprehension would turn a deque into a list."""
    has_own_way = read.class_attribute(type(value), "to") is not read.UNKNOWN
    is_plain = type(value) in (list, dict, Many, OrderedDict) or read.is_a(value, tuple)
    return read.backing(value) is None or has_own_way or is_plain


def _is_one_thing(value: object) -> bool:
    """As opposed to a container, as far as is known."""
    return is_tensor(value) or type(value) is Ghost or value is read.UNKNOWN


def conversion(inquiry: Inquiry, site: Site, value: Any, suffix: str, depth: int = 0) -> tuple[str, str]:
    """What goes before and after an expression to do so."""
    if _is_one_thing(value) or is_module(value):
        return "", suffix
    if suffix.startswith(".to(") and read.class_attribute(type(value), "to") is not read.UNKNOWN:
        return "", suffix
    if read.backing(value) is None:
        raise CannotEdit("it is neither a tensor nor a plain container")
    is_mapping = read.is_a(read.backing(value), dict)
    if depth >= len(_NAMES):
        raise CannotEdit("the tensors are nested too deeply")
    holds_tensors = any(is_tensor(part) for _, part in islice(read.entries(value), _SAMPLE))
    name = ("v" if is_mapping else "t") if holds_tensors and not depth else _NAMES[depth]
    item = _converted_item(inquiry, site, value, name, suffix, depth)
    if is_mapping:
        return f"{{k: {item} for k, {name} in ", ".items()}"
    if not read.is_a(value, tuple):
        return f"[{item} for {name} in ", "]"
    if type(value) is tuple:
        return f"tuple({item} for {name} in ", ")"
    if site.scope.real(read.type_name(value)) is type(value):
        return f"{read.type_name(value)}._make({item} for {name} in ", ")"
    raise CannotEdit("the tuple's class has no name here")


def _converted_item(inquiry: Inquiry, site: Site, container: Any, name: str, suffix: str, depth: int) -> str:
    items = [part for _, part in islice(read.entries(container), _SAMPLE)]
    if all(map(is_tensor, items)):
        return name + suffix
    nested = [part for part in items if not is_tensor(part) and inquiry.placement.leaves(part)]
    if nested and len({type(part) for part in items}) == 1:
        before, after = conversion(inquiry, site, nested[0], suffix, depth + 1)
        return f"{before}{name}{after}"
    if nested:
        raise CannotEdit("the tensors are nested unevenly")
    torch_name = module_name(site.scope.namespace, "torch")
    test = f"{torch_name}.is_tensor({name})" if torch_name else f'hasattr({name}, "cpu")'
    return f"{name}{suffix} if {test} else {name}"
