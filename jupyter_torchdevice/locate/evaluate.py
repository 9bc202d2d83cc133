"""Work out an expression's value, or at least its device, without running it."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ..runtime.libraries import arrays
from ..runtime.live import devices, read, tensors
from ..runtime.live.read import UNKNOWN
from ..source import syntax
from . import torch_api
from .failure import Failure
from .scopes import Scope, Site
from .values import ANY_KEY, HOST, Ghost, Many, Operand, Operation, Placement, either, is_array, is_tensor, or_host

# Told of each operation. It may answer with the device that the result will be on, once its fix is in.
Observer = Callable[[Operation], str | None]


class Evaluator:
    """Expressions other than calls, and assignment. What it assigns is kept aside, in `stored`."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure
        self.placement = Placement()
        self.observer: Observer | None = None
        self.failing: Site | None = None
        self.stored: dict[tuple[int, object], tuple[object, Any]] = {}
        self.fuel = 20_000  # expressions that may still be looked at

    def call(self, site: Site, node: ast.Call) -> Any:
        raise NotImplementedError

    def element(self, iterable: Any) -> Any:
        raise NotImplementedError

    def peek(self, site: Site) -> Any:
        """A value, with no observer told and nothing assigned."""
        saved = self.observer, dict(self.stored), dict(site.scope.variables)
        self.observer = None
        try:
            return self.value(site)
        finally:
            self.observer, self.stored, site.scope.variables = saved

    def observe(self, operation: Operation) -> str | None:
        if not self.observer:
            return None
        return self.observer(replace(operation, failed=operation.site == self.failing))

    def operands(self, site: Site, *nodes: ast.expr) -> tuple[Operand, ...]:
        return tuple(Operand(site.at(node), self.value(site.at(node))) for node in nodes)

    def compute(self, site: Site, operands: tuple[Operand, ...], written: Operand | None = None) -> Any:
        values = [operand.value for operand in operands]
        if all(type(value) in (list, Many) for value in values):  # two lists are joined, wherever their items are
            return Many([item for value in values for item in value[:2]])
        on_host = self.failure.kind == "host-conversion" and site == self.failing and any(map(is_array, values))
        device = self.observe(Operation(site, operands, "host" if on_host else "compute", written=written))
        return self.placement.result(filter(is_tensor, values), device) if any(map(is_tensor, values)) else UNKNOWN

    def lookup(self, scope: Scope, name: str) -> Any:
        if name not in scope.variables and (id(scope.namespace), name) in self.stored:
            return self.stored[id(scope.namespace), name][1]
        return scope.real(name)

    def value(self, site: Site) -> Any:
        self.fuel -= 1
        if self.fuel < 0:
            return UNKNOWN
        match node := site.node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.lookup(site.scope, node.id)
            case ast.Attribute():
                return self.attribute(self.value(site.at(node.value)), node.attr)
            case ast.Subscript():
                return self._subscript(site, node)
            case ast.Call():
                return self.call(site, node)
            case ast.BinOp():
                return self.compute(site, self.operands(site, node.left, node.right))
            case ast.Compare(ops=[ast.Is() | ast.IsNot() as operator], comparators=[ast.Constant(value=None)]):
                left = self.value(site.at(node.left))
                return UNKNOWN if left is UNKNOWN else (left is None) == isinstance(operator, ast.Is)
            case ast.Compare():
                result = self.compute(site, self.operands(site, node.left, *node.comparators))
                return replace(result, grad=False, dtype="bool") if type(result) is Ghost else result
            case ast.UnaryOp():
                return self._unary(node, self.value(site.at(node.operand)))
            case ast.Tuple() | ast.List():
                items = [self.value(site.at(part)) for part in node.elts]
                return _sequence(node, items)
            case ast.Dict():
                return self._dict(site, node)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(site, node)
            case ast.IfExp():
                if (verdict := truth(self.value(site.at(node.test)))) is not None:
                    return self.value(site.at(node.body if verdict else node.orelse))
                return either(self.value(site.at(node.body)), self.value(site.at(node.orelse)), self.placement)
            case ast.NamedExpr():
                self.assign(site.at(node.target), value := self.value(site.at(node.value)))
                return value
            case ast.Starred():
                return self.element(self.value(site.at(node.value)))
            case ast.Await():
                return self.value(site.at(node.value))
            case ast.Lambda():
                return UNKNOWN
        self.operands(site, *syntax.subexpressions(node))
        return UNKNOWN

    def attribute(self, owner: Any, name: str) -> Any:
        if (id(owner), read.Field(name)) in self.stored:
            return self.stored[id(owner), read.Field(name)][1]
        if owner is HOST or arrays.is_indexer(owner, name):
            return HOST
        if name == "values" and (array := arrays.values_of(owner)) is not UNKNOWN:
            return array
        if type(owner) is Ghost or is_tensor(owner):
            known = self.placement.ghost(owner)
            if name == "device":
                return torch.device(known.device)
            if name in torch_api.DESCRIPTIONS or name.startswith("is_"):
                return UNKNOWN
            return replace(known, role="tensor", grad=known.grad and name not in ("data", "grad", "indices"))
        found = read.attribute(owner, name)
        if name == "device" and read.is_a(owner, torch.nn.Module) and name not in read.fields(owner):
            homes = self.placement.devices(owner)  # it is a property that reports on the weights
            return torch.device(homes.pop()) if len(homes) == 1 else found
        return found

    def _unary(self, node: ast.UnaryOp, value: Any) -> Any:
        if isinstance(node.op, ast.Not):
            return UNKNOWN if (verdict := truth(value)) is None else not verdict
        if type(value) is int:
            return -value if isinstance(node.op, ast.USub) else UNKNOWN
        return self.placement.ghost(value) if is_tensor(value) else UNKNOWN

    def _dict(self, site: Site, node: ast.Dict) -> dict[object, Any]:
        """An entry whose key is not known goes under its position."""
        found = {}
        for position, (key, item) in enumerate(zip(node.keys, node.values, strict=True)):
            known = self.value(site.at(key)) if key else UNKNOWN
            found[known if type(known) in read.ATOMS else position] = self.value(site.at(item))
        return found

    def _indices(self, site: Site, node: ast.Subscript) -> tuple[Operand, ...]:
        return self.operands(site, *(node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]))

    def _subscript(self, site: Site, node: ast.Subscript) -> Any:
        (base,), indices = self.operands(site, node.value), self._indices(site, node)
        if is_tensor(base.value) or type(base.value) is Ghost:
            device = self.observe(Operation(site, (base, *indices), "index"))
            whole = self.placement.result([base.value], device)
            one_number = read.is_a(base.value, torch.Tensor) and all(type(index.value) is int for index in indices)
            return replace(whole, role="tensor", scalar=one_number and len(indices) == tensors.fact(base.value, "ndim"))
        if is_array(base.value):
            self.observe(Operation(site, indices, "host"))
            return or_host(arrays.item(base.value, indices[0].value))
        key = indices[0].value if len(indices) == 1 else UNKNOWN
        if type(key) in read.ATOMS and (id(base.value), key) in self.stored:
            return self.stored[id(base.value), key][1]
        if isinstance(node.slice, ast.Slice) and read.backing(base.value) is not None:
            return Many([self.element(base.value)])
        if type(base.value) is Many or (type(base.value) is dict and ANY_KEY in base.value):
            return next((value for _, value in read.entries(base.value)), UNKNOWN)
        is_any_item = key is UNKNOWN and read.is_a(read.backing(base.value), list)
        if is_any_item or read.is_a(base.value, torch.utils.data.Dataset):
            return self.element(base.value)
        return read.item(base.value, key)

    def _comprehension(self, site: Site, node: syntax.Comprehension) -> Any:
        scope, outer = site.scope, dict(site.scope.variables)
        names = {name for clause in node.generators for name in syntax.names_in(clause.target)}
        scope.variables |= dict.fromkeys(names - scope.held, UNKNOWN)
        for clause in node.generators:
            item = self.element(self.value(site.at(clause.iter)))
            if not syntax.names_in(clause.target) <= scope.held:
                self.assign(site.at(clause.target), item)
            self.operands(site, *clause.ifs)
        if isinstance(node, ast.DictComp):
            result: Any = {ANY_KEY: self.value(site.at(node.value))}
        else:
            result = Many([self.value(site.at(node.elt))])
        scope.variables = {name: value for name, value in scope.variables.items() if name not in names}
        scope.variables |= {name: outer[name] for name in names & outer.keys()}
        return result

    def assign(self, site: Site, value: Any, source: Operand | None = None) -> None:
        match node := site.node:
            case ast.Name() if node.id in site.scope.variables:
                site.scope.variables[node.id] = value
            case ast.Name():
                self.stored[id(site.scope.namespace), node.id] = site.scope.namespace, value
            case ast.Tuple() | ast.List():
                for part, item in zip(node.elts, self._unpacked(value, len(node.elts)), strict=True):
                    self.assign(site.at(part), item)
            case ast.Starred():
                self.assign(site.at(node.value), UNKNOWN)
            case ast.Attribute() if (owner := self.value(site.at(node.value))) is not UNKNOWN:
                self.stored[id(owner), read.Field(node.attr)] = owner, value
            case ast.Subscript():
                self._store_item(site, node, value, source)

    def _unpacked(self, value: Any, count: int) -> list[Any]:
        if type(value) in (Many, Ghost) or is_tensor(value) or value is HOST:
            return [self.element(value) for _ in range(count)]
        fits = read.length(value) == count and not read.is_a(value, dict)
        return [read.item(value, index) if fits else UNKNOWN for index in range(count)]

    def _store_item(self, site: Site, node: ast.Subscript, value: Any, source: Operand | None) -> None:
        (base,), indices = self.operands(site, node.value), self._indices(site, node)
        given = (source,) if source else ()
        if is_tensor(base.value):
            # A plain slice is filled by a copy, which may cross devices.
            by_tensor = any(is_tensor(index.value) for index in indices) or site == self.failing
            self.observe(Operation(site, (base, *indices), "index", written=base))
            if by_tensor:
                self.observe(Operation(site, (base, *given), written=base))
        elif is_array(base.value):
            self.observe(Operation(site, (*indices, *given), "host"))
        elif len(indices) == 1 and type(indices[0].value) in read.ATOMS and base.value is not UNKNOWN:
            self.stored[id(base.value), indices[0].value] = base.value, value

    def device_in(self, value: Any) -> str | None:
        """The device that an argument of `.to()` stands for."""
        if type(value) is int:
            return f"cuda:{value}"
        return self.placement.device(value) if is_tensor(value) else devices.device_named(value)


def truth(value: Any) -> bool | None:
    """Only flags count: a number may be a loop's counter, which will have other values."""
    return bool(value) if value is None or type(value) is bool else None


def _sequence(node: ast.Tuple | ast.List, items: list[Any]) -> Any:
    if any(isinstance(part, ast.Starred) for part in node.elts):
        return Many(items)
    return tuple(items) if isinstance(node, ast.Tuple) else items
