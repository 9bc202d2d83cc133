"""Call a method such as `.cpu()` on whatever tensors an expression gives."""

import ast
from collections import OrderedDict
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..locate.scopes import Site
from ..locate.values import Ghost, Many, is_module, is_tensor
from ..locate.variety import may_be_plain_data
from ..runtime.live import read
from ..source import changes
from ..source.changes import CannotEdit, Change
from .plan import Inquiry
from .spelling import module_name

# For the variables of nested comprehensions, outermost first.
_NAMES = ("item", "part", "t")
_SAMPLE = 200


def converted(inquiry: Inquiry, site: Site, value: Any, suffix: str) -> list[Change]:
    """Call a method on the tensors that an expression gives, whether it is one tensor or a container of them."""
    assert isinstance(site.node, ast.expr)
    if (item := _item_of(site.node)) and all(_is_one_thing(part) for _, part in read.entries(value)):
        return changes.append(site.document, item, suffix)
    conversion = Conversion(inquiry, site, suffix, guarded=may_be_plain_data(inquiry.trail, site))
    if conversion.guarded and _is_one_thing(value):
        return changes.surround(site.document, site.node, "(", f"{conversion.if_tensor(site.text)})")
    before, after = conversion.around(value)
    if not before:
        return changes.append(site.document, site.node, after)
    if not isinstance(site.node, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
        before, after = f"{before}(", f"){after}"
    return changes.surround(site.document, site.node, before, after)


def _item_of(node: ast.expr) -> ast.expr | None:
    """The expression that makes each item of a comprehension."""
    match node:
        case ast.Call(ast.Name("list" | "tuple"), [inner]):
            return _item_of(inner)
        case ast.DictComp(value=item) | ast.ListComp(item) | ast.SetComp(item) | ast.GeneratorExp(item):
            return item
    return None


def can_be_rebuilt(value: object) -> bool:
    """Whether a converted copy can take its place for good. A comprehension would turn a deque into a list."""
    is_plain = type(value) in (list, dict, Many, OrderedDict) or read.is_a(value, tuple)
    return read.backing(value) is None or _has_own_to(value) or is_plain


def _has_own_to(value: object) -> bool:
    return read.class_attribute(type(value), "to") is not read.UNKNOWN


def _is_one_thing(value: object) -> bool:
    """As opposed to a container, as far as is known."""
    return is_tensor(value) or type(value) is Ghost or value is read.UNKNOWN


@dataclass(frozen=True)
class Conversion:
    inquiry: Inquiry
    site: Site
    suffix: str
    guarded: bool = False  # whether to test each item for being a tensor, even if all are now

    def around(self, value: Any, depth: int = 0) -> tuple[str, str]:
        """What goes before and after an expression that gives `value`."""
        if _is_one_thing(value) or is_module(value) or (self.suffix.startswith(".to(") and _has_own_to(value)):
            return "", self.suffix
        if read.backing(value) is None:
            raise CannotEdit("it is neither a tensor nor a plain container")
        if depth >= len(_NAMES):
            raise CannotEdit("the tensors are nested too deeply")
        items = [part for _, part in islice(read.entries(value), _SAMPLE)]
        is_mapping = read.is_a(read.backing(value), dict)
        name = ("v" if is_mapping else "t") if any(map(is_tensor, items)) and not depth else _NAMES[depth]
        item = self._item(items, name, depth)
        if is_mapping:
            return f"{{k: {item} for k, {name} in ", ".items()}"
        if not read.is_a(value, tuple):
            return f"[{item} for {name} in ", "]"
        if type(value) is tuple:
            return f"tuple({item} for {name} in ", ")"
        if self.site.scope.real(read.type_name(value)) is type(value):
            return f"{read.type_name(value)}._make({item} for {name} in ", ")"
        raise CannotEdit("the tuple's class has no name here")

    def _item(self, items: list[Any], name: str, depth: int) -> str:
        if all(map(is_tensor, items)) and not self.guarded:
            return name + self.suffix
        if not (nested := [part for part in items if not is_tensor(part) and self.inquiry.placement.leaves(part)]):
            return name + self.if_tensor(name)
        if len({type(part) for part in items}) > 1:
            raise CannotEdit("the tensors are nested unevenly")
        before, after = self.around(nested[0], depth + 1)
        return f"{before}{name}{after}"

    def if_tensor(self, name: str) -> str:
        """What follows `name` to convert it only if it is a tensor."""
        torch_name = module_name(self.site.scope.namespace, "torch")
        test = f"{torch_name}.is_tensor({name})" if torch_name else f'hasattr({name}, "cpu")'
        return f"{self.suffix} if {test} else {name}"
