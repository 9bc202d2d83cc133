"""Evaluate expressions. Each one that gives a tensor is a crossing."""

import ast
import builtins
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

from ..source import syntax
from ..source.site import Site
from .calls import Calls, owned_by
from .kernel_view import KernelView
from .library import BEHAVIOURS, arrays, containers, tensors
from .library.results import is_whole
from .values import (
    ANY,
    NAMED_SPREAD,
    NONE,
    PLAIN,
    SPREAD,
    UNKNOWN,
    Argument,
    Array,
    Constant,
    Container,
    Device,
    Frame,
    Function,
    Keywords,
    Object,
    OneOf,
    Plain,
    Slot,
    Symbol,
    Tensor,
    Value,
    constant,
    contents,
    device_of,
    is_module,
    is_none,
    is_plain,
    options_of,
    tensors_in,
    truth,
)

T = TypeVar("T")
MOST_UNROLLED = 8
_TESTS_OF_TYPE = ("is-tensor", "isinstance", "hasattr")
_COMPARISONS = {ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Gt: operator.gt, ast.GtE: operator.ge}
_COMPARISONS |= {ast.Lt: operator.lt, ast.LtE: operator.le}
_OPERATOR_METHODS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.MatMult: "matmul"}


class Expressions(Calls, ABC):
    """The part of the interpreter that reads expressions. `_Name` reads an `ast.Name`, and so on."""

    kernel_view: KernelView

    @abstractmethod
    def assign(self, target: ast.expr, source: Argument, is_new: bool = False) -> None:
        """Store a value in an assignment's target. `is_new` says that nothing else has a name for it yet."""

    @abstractmethod
    def resolve_unbound(self, name: str) -> Value | None:
        """Return the value of a name that no statement has bound, if it is known in another way."""

    def site(self, node: syntax.Node) -> Site:
        """Return a node's place. Inside a stub, that is the user's call."""
        return self.frame.call if self.frame.is_stub and self.frame.call else Site(self.frame.document, node)

    def argument(self, node: ast.expr) -> Argument:
        """Evaluate a node, and keep its place. A stub's parameter has the place of what the user gave for it."""
        value = self.evaluate(node)
        if not self.frame.is_stub:
            return Argument(value, Site(self.frame.document, node))
        slot = self.frame.variables.get(getattr(node, "id", None))
        return Argument(value, slot.site if slot and not slot.previous else None)

    def evaluate(self, node: ast.expr) -> Value:
        """Return an expression's value, and note a crossing there if it is a tensor."""
        self.budget.spend(node)
        read = getattr(self, f"_{type(node).__name__}", self._other)
        value: Value = self.kernel_view.read_watched(node, read) if node in self.kernel_view.watched else read(node)
        kind = type(value)
        if kind is Tensor or (
            kind is OneOf and all(type(option) not in (Container, Object) for option in options_of(value))
        ):
            value = self.cross_all(value, "expression", self.site(node))
        if kind is not Tensor and _may_be_plain(value, node):
            self.flow.plain.add(node)
        return value

    def _other(self, node: ast.expr) -> Value:
        for part in syntax.subexpressions(node):
            self.evaluate(part)
        return PLAIN

    # ---- Names and literals

    def _Constant(self, node: ast.Constant) -> Value:
        return Constant(node.value, is_exact=True) if self.frame.is_stub else Constant(node.value, self.site(node))

    def _JoinedStr(self, node: ast.JoinedStr) -> Value:
        parts = [self.evaluate(part.value if isinstance(part, ast.FormattedValue) else part) for part in node.values]
        is_known = all(type(constant(part)) in (str, int) for part in parts) and not self.loops
        return (
            Constant("".join(str(constant(part)) for part in parts), self.site(node))
            if is_known
            else Plain(ending=str(constant(parts[-1]) or ""))
        )

    def _Name(self, node: ast.Name) -> Value:
        scope: Frame | None = self.frame
        while scope:
            if slot := scope.variables.get(node.id):
                slot.read_at = self.memory.time
                if scope.variables is self.flow.globals.variables:
                    self.globals_read.add(node.id)
                return slot.value
            scope = scope.parent
        self.globals_read.add(node.id)  # the kernel may have it
        return self.resolve_unbound(node.id) or (
            Symbol(f"builtins.{node.id}") if hasattr(builtins, node.id) else UNKNOWN
        )

    def _Tuple(self, node: ast.Tuple | ast.List | ast.Set) -> Value:
        parts, is_spread = [], False
        for item in node.elts:
            value = self.evaluate(syntax.unstarred(item))
            is_spread |= isinstance(item, ast.Starred)
            parts.append(self._listed(value, item) if isinstance(item, ast.Starred) else value)
        sort = "tuple" if isinstance(node, ast.Tuple) else "list"
        if not is_spread:
            return self.sequence(parts, sort)
        pairs = zip(node.elts, parts, strict=True)
        lists = [
            contents(part) if isinstance(item, ast.Starred) else self.sequence([part], sort) for item, part in pairs
        ]
        return containers.joined(self, [self.container(sort), *lists])

    _List = _Set = _Tuple

    def _listed(self, value: Value, node: ast.expr) -> Value:
        """Return the items that `*value` gives, as a container."""
        return (
            value
            if type(value) is Container and value.sort != "dict"
            else self.many(self.element(value, self.site(node)))
        )

    def _Dict(self, node: ast.Dict) -> Value:
        entries: list[tuple[object, Value]] = []
        for key, item in zip(node.keys, node.values, strict=True):
            if key:
                entries.append((containers.key_of(self.evaluate(key)), self.evaluate(item)))
            else:
                entries += self._entries(self.evaluate(item))
        return self.container("dict", entries)

    def _entries(self, mapping: Value) -> list[tuple[object, Value]]:
        """Return the keys and values that `**mapping` gives."""
        if type(mapping) is Container:
            return [(key, slot.value) for key, slot in mapping.items.items()]
        return [(ANY, self.part_of(mapping) if type(mapping) is Tensor else UNKNOWN)]

    def _Lambda(self, node: syntax.Function) -> Function:
        defaults = {name: self.evaluate(default) for name, default in syntax.defaults(node).items()}
        for value in defaults.values():
            self.memory.keep(value, self.flow.globals)
        scope = next(frame for frame in self.frame.scopes() if not frame.is_class_body)
        return Function(node, self.frame.document, scope, defaults)

    def _NamedExpr(self, node: ast.NamedExpr) -> Value:
        self.assign(node.target, given := self.argument(node.value))
        return given.value

    def _Await(self, node: ast.Await | ast.Starred) -> Value:
        return self.evaluate(node.value)

    _Starred = _Await

    def _Yield(self, node: ast.Yield | ast.YieldFrom) -> Value:
        value = self.evaluate(node.value) if node.value else NONE
        yields = next((frame.yields for frame in self.frame.scopes() if frame.yields is not None), [])
        yields.append(self.element(value, self.site(node)) if isinstance(node, ast.YieldFrom) else value)
        return UNKNOWN

    _YieldFrom = _Yield

    # ---- Attributes and items

    def _Attribute(self, node: ast.Attribute) -> Value:
        return self.attribute(self.evaluate(node.value), node.attr, self.site(node))

    def indices(self, node: ast.Subscript) -> list[Argument]:
        """Evaluate the indices of a subscript."""
        return [self.argument(index) for index in syntax.operands(node)[1:]]

    def key(self, node: ast.Subscript, indices: list[Argument]) -> object:
        """Return the key that a subscript selects, or `ANY`. A number in a variable may change in each iteration."""
        key = containers.key_of(indices[0].value) if len(indices) == 1 else ANY
        is_written_here = not isinstance(node.slice, ast.Name) or not self.loops
        return key if type(key) is str or is_written_here else ANY

    def _Slice(self, node: ast.Slice) -> Value:
        self._other(node)
        return Constant(slice(None))

    def _Subscript(self, node: ast.Subscript) -> Value:
        return self.subscripted(node, self.argument(node.value))

    def subscripted(self, node: ast.Subscript, base: Argument) -> Value:
        """Return the value of a subscript whose base has been evaluated."""
        indices = self.indices(node)
        return self.each(base.value, lambda option: self._subscript(node, Argument(option, base.site), indices))

    def _subscript(self, node: ast.Subscript, base: Argument, indices: list[Argument]) -> Value:
        whole, site = base.value, self.site(node)
        if type(whole) is Tensor:
            is_key = len(indices) == 1 and is_plain(indices[0].value) and not isinstance(node.slice, ast.Slice)
            if is_key and not whole.storage.is_tensor:
                return self.part_of(whole)
            if is_key and whole.is_vector and is_whole(indices[0].value):
                return self.element(whole, site)
            return tensors.indexed(self, site, base, indices, _rank_after(whole.rank, node))
        if type(whole) is Array:
            self.operate(
                site, "index", [operand for index in indices for operand in self.operands(index, "host")], gives=False
            )
            dtype = arrays.dtype_at(whole, indices[0].value)
            is_masked = any(getattr(index.value, "rank", 0) or type(index.value) is Container for index in indices)
            return Array(
                whole.storage, dtype, max(_rank_after(whole.rank, node), is_masked), whole.origin, whole.crossing
            )
        if isinstance(node.slice, ast.Slice) and (type(whole) is Container or getattr(whole, "items", None)):
            return self._slice(whole, node.slice)
        return self.item(whole, self.key(node, indices), site, indices[0])

    def _slice(self, whole: Value, bounds: ast.Slice) -> Value:
        """Return a slice of a container, or of a module that holds a list of layers."""
        items = contents(whole)
        try:
            ends = [ast.literal_eval(bound) if bound else None for bound in (bounds.lower, bounds.upper, bounds.step)]
            part = self.sequence(items.values()[slice(*ends)], items.sort) if items.is_exact else None
        except (ValueError, TypeError):
            part = None
        part = part or (self.many(self.memory.join(items.values()), items.sort) if items.items else items)
        if type(whole) is not Object or not is_module(whole):
            return part
        group = self.instance("module", whole.site, whole.type_name, whole.behaviour)
        group.items = part
        return group

    # ---- Operators

    def _BinOp(self, node: ast.BinOp) -> Value:
        return self.binary(self.site(node), node.op, self.argument(node.left), self.argument(node.right))

    def binary(self, site: Site, sign: ast.operator, left: Argument, right: Argument) -> Value:
        """Return the result of a binary operator."""
        values = [*options_of(left.value), *options_of(right.value)]
        kinds = set(map(type, values))
        if kinds <= {Constant, Plain}:
            return _folded(site, sign, left.value, right.value)
        if Container in kinds and Array not in kinds and Tensor not in kinds:
            lists = [value for value in values if type(value) is Container]
            whole = containers.joined(self, lists)
            is_whole = isinstance(sign, ast.Add) and len(lists) == len(values) == 2
            return whole if is_whole or not whole.items else self.many(self.memory.join(whole.values()), whole.sort)
        if own := self.from_class(left.value, f"__{_OPERATOR_METHODS.get(type(sign))}__", site):
            return self.invoke(own, site, [right])
        if Tensor in kinds and not isinstance(constant(left.value), str):
            return tensors.arithmetic(self, site, [left, right])
        return arrays.array_arithmetic(self, values) if Array in kinds else UNKNOWN if UNKNOWN in values else PLAIN

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        operand = self.argument(node.operand)
        if isinstance(node.op, ast.Not):
            verdict = truth(operand.value)
            return PLAIN if verdict is None else Constant(not verdict)
        if isinstance(number := constant(operand.value), int | float):
            return Constant(-number, self.site(node), self.frame.is_stub) if isinstance(node.op, ast.USub) else PLAIN
        is_computed = tensors_in(operand.value) and not isinstance(node.op, ast.UAdd)
        return tensors.arithmetic(self, self.site(node), [operand]) if is_computed else operand.value

    def _Compare(self, node: ast.Compare) -> Value:
        operands = [self.argument(part) for part in (node.left, *node.comparators)]
        sign, (left, right, *more) = type(node.ops[0]), (operand.value for operand in operands)
        if sign not in _COMPARISONS:
            is_identity = sign in (ast.Is, ast.IsNot)
            pairs = product(options_of(left), [right] if is_identity else options_of(right))
            verdicts = {_is(part, whole) if is_identity else _contains(whole, part) for part, whole in pairs}
            return Constant(verdicts.pop() == (sign in (ast.Is, ast.In))) if verdicts in ({True}, {False}) else PLAIN
        if any(type(option) is Tensor for value in (left, right) for option in options_of(value)):
            result = tensors.arithmetic(self, self.site(node), operands)
            if type(result) is Tensor:
                result.has_grad, result.dtype = False, "bool"
            return result
        if Array in (type(left), type(right)):
            return Array(self.storage(), "bool", max(getattr(side, "rank", 0) for side in (left, right)))
        return PLAIN if more else _compared(_COMPARISONS[sign], left, right)

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        settles, undecided = isinstance(node.op, ast.Or), []
        for part in node.values[:-1]:
            verdict = truth(value := self.evaluate(part))
            if verdict is None and self.frame.is_stub and type(value) is not Plain:
                verdict = True
            if verdict is None:
                undecided.append(value)
                self.flow.undecided.add(node)
            elif verdict is settles:
                return (
                    value if not undecided or type(constant(value)) is bool else self.memory.join([*undecided, value])
                )
        last = self.evaluate(node.values[-1])
        return last if constant(last) is settles else self.memory.join([*undecided, last])

    def _IfExp(self, node: ast.IfExp) -> Value:
        if (verdict := truth(self.evaluate(node.test))) is not None:
            return self.evaluate(node.body if verdict else node.orelse)
        self.flow.undecided.add(node)
        results: list[Value] = []

        def take(branch: ast.expr) -> bool:
            results.append(self.evaluate(branch))
            return False

        branches = self.narrowed_branches(node.test, partial(take, node.body), partial(take, node.orelse))
        self.memory.fork(branches, self.frame.variables)
        # In `x.to(device) if torch.is_tensor(x) else x`, what is left as it is holds no tensor.
        first, second = results
        is_the_rest = type(second) is Tensor and not second.storage.is_tensor and syntax.moved_by(node.body)
        return first if is_the_rest else self.memory.join(results)

    def narrowed_branches(
        self, test: ast.expr, if_true: Callable[[], T], if_false: Callable[[], T]
    ) -> list[Callable[[], T]]:
        """Return the branches of the test just read. If it asks for a variable's type, each sees only what fits."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self.narrowed_branches(test.operand, if_false, if_true)[::-1]
        call = self.flow.calls[-1] if self.flow.calls and self.flow.calls[-1].site.node is test else None
        name = getattr(syntax.argument(test, 0), "id", "") if isinstance(test, ast.Call) else ""
        if not call or call.behaviour not in _TESTS_OF_TYPE or not (slot := self.frame.variables.get(name)):
            return [if_true, if_false]

        def verdict(option: Value) -> bool | None:
            alone = replace(call, arguments=[Argument(option), *call.arguments[1:]])
            return truth(BEHAVIOURS[call.behaviour](self, alone))

        def take(branch: Callable[[], T], ruled_out: bool) -> T:
            fitting = [option for option in options_of(slot.value) if verdict(option) is not ruled_out]
            if fitting and len(fitting) < len(options_of(slot.value)):
                self.memory.store(self.frame.variables, name, self.memory.join(fitting), slot.site, self.frame)
            return branch()

        return [partial(take, if_true, False), partial(take, if_false, True)]

    # ---- Comprehensions

    def _ListComp(self, node: syntax.Comprehension) -> Value:
        outer = self.frame
        self.frame = Frame(outer.document, outer.function, outer, outer.caller, outer.call, depth=outer.depth + 1)
        self.frame.owner, self.frame.level, self.frame.passed = outer.owner, outer.level, outer.passed
        self.frame.started = outer.started
        made = self.container("dict" if isinstance(node, ast.DictComp) else "list")
        try:
            for is_counted in self._iterations(node.generators, made):
                key = self.evaluate(node.key) if isinstance(node, ast.DictComp) else Constant(len(made.items))
                item = self.evaluate(node.value if isinstance(node, ast.DictComp) else node.elt)
                self.put(made, containers.key_of(key) if is_counted else ANY, item, by=self.frame)
                containers.note_key(made, key)
        finally:
            self.frame.is_running, self.frame = False, outer
        return made

    _SetComp = _DictComp = _GeneratorExp = _ListComp

    def _iterations(self, clauses: list[ast.comprehension], made: Container) -> Iterator[bool]:
        """Bind a comprehension's variables for each iteration, and yield whether that one surely comes just once."""
        if not clauses:
            yield True
            return
        source = self.argument(clauses[0].iter)
        made.owner = made.owner or contents(source.value).owner
        items = self.unrolled(source.value)
        self.loops += items is None
        try:
            for item in [self.element(source.value, self.site(clauses[0].iter))] if items is None else items:
                self.assign(clauses[0].target, Argument(item))
                verdicts = [truth(self.evaluate(test)) for test in clauses[0].ifs]
                if False not in verdicts:
                    yield from (
                        bool(items) and all(verdicts) and inner for inner in self._iterations(clauses[1:], made)
                    )
        finally:
            self.loops -= items is None

    def unrolled(self, iterable: Value) -> list[Value] | None:
        """Return a loop's items if each needs its own iteration, or None if one iteration can stand for all."""
        items = containers.exact_items(iterable)
        # The user's list may have been filled by unread code. A stub's list, or a range, is as empty as it looks.
        if type(iterable) is Container and (self.frame.is_stub or iterable.sort == "range"):
            return items if iterable.items else []
        is_a_model = items and all(_is_handmade_layer(item) for item in items)
        if not items or (len(items) > MOST_UNROLLED and not is_a_model) or (self.loops > 2 and len(items) > 2):
            return None
        return None if all(type(constant(item)) in (int, float) or type(item) is Plain for item in items) else items

    # ---- Calls

    def _Call(self, node: ast.Call) -> Value:
        site, function = self.site(node), node.func
        if isinstance(function, ast.Attribute):
            owner = self.argument(function.value)
            callee = owned_by(self.method(owner.value, function.attr, self.site(function)), owner)
        else:
            callee = self.evaluate(function)
        if type(callee) is Object and is_module(callee):
            self.cross_module(callee, "expression", self.site(function))
        started = self.memory.time
        result = self.invoke(callee, site, *self._arguments(node))
        if type(result) is Object and is_module(result) and result.created_at > started:
            self.cross_module(result, "construction", site)
        elif type(result) is Container and result.has_to and result.created_at > started:
            return self.cross_all(result, "expression", site)
        return result

    def _arguments(self, node: ast.Call) -> tuple[list[Argument], Keywords]:
        """Evaluate a call's arguments, with each `*` and `**` spread as far as its items are known."""
        arguments: list[Argument] = []
        keywords: Keywords = {}
        for given in node.args:
            if not isinstance(given, ast.Starred):
                arguments.append(self.argument(given))
                continue
            value = self._listed(self.evaluate(given.value), given)
            value = self.cross_all(value, "expression", self.site(given.value))
            if contents(value).is_exact:
                arguments += map(self._spread, contents(value).items.values())
            else:
                keywords[SPREAD] = Argument(self.element(value, self.site(given)))
        for named in node.keywords:
            if named.arg:
                keywords[named.arg] = self.argument(named.value)
                continue
            for mapping in options_of(self.evaluate(named.value))[-1:]:
                mapping = mapping if type(mapping) is Container else self.container("dict", self._entries(mapping))
                for key, slot in contents(self.cross_all(mapping, "expression", self.site(named.value))).items.items():
                    names = [key] if isinstance(key, str) else [SPREAD, NAMED_SPREAD]
                    keywords |= dict.fromkeys(names, self._spread(slot))
        return arguments, keywords

    def _spread(self, item: Slot) -> Argument:
        """Return one of the arguments that a `*` or a `**` gives. A stub hands on the places of the user's."""
        return Argument(item.value, item.site if self.frame.is_stub and self._passes_on(item) else None)

    def _passes_on(self, item: Slot) -> bool:
        """Return whether an item of a stub's `*args` or `**kwargs` is written inside the user's call."""
        call = self.frame.call
        return bool(item.site and call and item.site != call and call.covers(item.site))


def _is_handmade_layer(value: Value) -> bool:
    """Return whether a value is a tensor or a plain object of the user's. Neither can stand for its neighbours."""
    return type(value) is Tensor or (type(value) is Object and bool(value.of_class) and not is_module(value))


def _may_be_plain(value: Value, node: ast.expr) -> bool:
    """Return whether a value may be or hold a number or an array, which a transfer would have to test for."""
    if type(value) is Container:
        items = (option for item in value.values() for option in options_of(item))
        return isinstance(node, ast.Name | ast.Subscript) and any(map(_is_data, items))
    return any(map(_is_data, value.options)) if type(value) is OneOf else type(value) in (Array, Plain, Constant)


def _is_data(value: Value) -> bool:
    return type(value) is Array or (is_plain(value) and not _equals_none(value))


def _equals_none(value: Value) -> bool | None:
    """Decide `value is None`. What comes from outside, as from `os.getenv()`, may go either way."""
    if value is UNKNOWN or type(value) is Plain or (type(value) is Object and value.role == "effect"):
        return None
    return is_none(value)


def _is(left: Value, right: Value) -> bool | None:
    """Decide `left is right`, where that is `None`, `True` or `False`."""
    if is_none(right):
        return _equals_none(left)
    return left.value is constant(right) if type(left) is Constant and type(constant(right)) is bool else None


def _contains(whole: Value, part: Value) -> bool | None:
    """Decide `part in whole`, for a text or `None`."""
    if not isinstance(text := constant(part), str) and not is_none(part):
        return None
    if isinstance(longer := constant(whole), str):
        return isinstance(text, str) and text in longer
    if type(whole) is Container and whole.sort == "tuple" and all(type(item) is Constant for item in whole.values()):
        return text in map(constant, whole.values()) if whole.is_exact else None
    return None


def _compared(test: Callable[[Any, Any], bool], left: Value, right: Value) -> Value:
    """Return the result of comparing two values that are no tensors: a constant, if it can be decided."""
    if type(left) is OneOf:
        verdicts = {truth(_compared(test, option, right)) for option in left.options}
        return Constant(verdicts.pop()) if verdicts in ({True}, {False}) else PLAIN
    if type(left) is type(right) is Device and device_of(left) and device_of(right):
        return Constant(test(device_of(left), device_of(right))) if test in (operator.eq, operator.ne) else PLAIN
    if type(left) is Symbol and type(right) is Symbol and left.name == right.name != "torch.dtype":
        return Constant(test is operator.eq) if test in (operator.eq, operator.ne) else PLAIN
    if type(left) is not Constant or type(right) is not Constant:
        return PLAIN
    are_numbers = type(left.value) in (int, float) and type(right.value) in (int, float)
    if are_numbers and not (left.is_exact or right.is_exact):
        return PLAIN
    return Constant(test(left.value, right.value)) if are_numbers or test in (operator.eq, operator.ne) else PLAIN


def _folded(site: Site, sign: ast.operator, left: Value, right: Value) -> Value:
    """Return the result of an operator on plain values. Only a string is computed: it may name a device or a file."""
    if isinstance(start := constant(left), str) and len(start) < 200:
        if isinstance(sign, ast.Add) and isinstance(end := constant(right), str):
            return Constant(start + end, site)
        if isinstance(sign, ast.Mod) and type(index := constant(right)) is int and start[-2:] in ("%d", "%s", "%i"):
            return Constant(f"{start[:-2]}{index}", site)
    if isinstance(end := constant(right), str) and isinstance(sign, ast.Add | ast.Div):
        return Plain(ending=end)
    are_floats = (type(constant(side)) is float or getattr(side, "dtype", "") == "float64" for side in (left, right))
    if isinstance(sign, ast.Div) or any(are_floats):
        return Plain("float64")
    are_whole = (type(constant(side)) is int or getattr(side, "dtype", "") == "int64" for side in (left, right))
    return Plain("int64") if all(are_whole) else PLAIN


def _rank_after(rank: int, node: ast.Subscript) -> int:
    """Return the least rank after a subscript. A slice or a `None` leaves a dimension; another index may take one."""
    indices = syntax.operands(node)[1:]
    added = sum(isinstance(index, ast.Constant) and index.value is None for index in indices)
    kept = sum(isinstance(index, ast.Slice) for index in indices)
    taken = (
        len(indices) - added - kept - sum(isinstance(index, ast.Constant) and index.value is ... for index in indices)
    )
    return max(rank - taken, kept) + added
