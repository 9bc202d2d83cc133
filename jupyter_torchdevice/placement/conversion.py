"""Call a method such as `.cpu()` on whatever tensors an expression gives."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from ..flow.values import Container, Object, Tensor, Value, contents, is_module, options_of, tensors_in
from ..source import changes
from ..source.changes import CannotEdit, Change
from ..source.site import Site

_NAMES = ("item", "part", "t")  # for the variables of nested comprehensions, outermost first


@dataclass(frozen=True)
class Conversion:
    """A method call, and how to make it on each tensor of a value."""

    suffix: str
    torch: Callable[[], str | None]  # the user's name for torch, if a test for a tensor needs it
    is_guarded: bool = False  # the expression gives numbers or arrays at other times
    is_for_good: bool = True  # the result takes the place of the original

    def of(self, site: Site, value: Value) -> list[Change]:
        """Return the changes that convert what the expression at a site gives."""
        assert isinstance(site.node, ast.expr)
        if self.is_guarded and type(value) is Tensor:
            if not isinstance(site.node, ast.Name | ast.Attribute | ast.Subscript):
                raise CannotEdit("it does not always give a tensor")
            return changes.surround(site.document, site.node, "(", f"{self._if_tensor(site.text)})")
        before, after = self.around(value)
        if not before:
            return changes.append(site.document, site.node, after)
        if not isinstance(site.node, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
            before, after = f"{before}(", f"){after}"
        return changes.surround(site.document, site.node, before, after)

    def around(self, value: Value, depth: int = 0) -> tuple[str, str]:
        """Return the texts that go before and after an expression that gives `value`."""
        whole = contents(value)
        if (
            type(value) is Tensor
            or is_module(value)
            or (getattr(value, "has_to", False) and self.suffix.startswith(".to("))
        ):
            return "", self.suffix
        if (
            depth >= len(_NAMES)
            or not whole.items
            or whole.sort == "iterator"
            or (whole.is_special and self.is_for_good)
        ):
            raise CannotEdit("no comprehension makes the same container")
        items = [option for item in whole.values() for option in options_of(item)]
        name = (
            ("v" if whole.sort == "dict" else "t")
            if any(type(item) is Tensor for item in items) and not depth
            else _NAMES[depth]
        )
        item = self._item(items, name, depth)
        if whole.sort == "dict":
            return f"{{k: {item} for k, {name} in ", ".items()}"
        if type(value) is Object and value.of_class:
            return f"{value.of_class.name}._make({item} for {name} in ", ")"
        return (f"tuple({item} for {name} in ", ")") if whole.sort == "tuple" else (f"[{item} for {name} in ", "]")

    def _item(self, items: list[Value], name: str, depth: int) -> str:
        """Return the expression that converts one item of a comprehension, whose variable is `name`."""
        if all(type(item) is Tensor and item.storage.is_tensor for item in items) and not self.is_guarded:
            return name + self.suffix
        if not (nested := [item for item in items if type(item) in (Container, Object) and tensors_in(item)]):
            return name + self._if_tensor(name)
        if len(nested) < len(items) or len({contents(item).sort for item in nested}) > 1:
            raise CannotEdit("the tensors are nested unevenly")
        before, after = self.around(nested[0], depth + 1)
        return f"{before}{name}{after}"

    def _if_tensor(self, name: str) -> str:
        torch = self.torch()
        test = f"{torch}.is_tensor({name})" if torch else f'hasattr({name}, "cpu")'
        return f"{self.suffix} if {test} else {name}"
