"""Execute statements.

Both branches of an undecided test are read, and joined. A loop's body is read once, and a second time if one iteration
leaves a tensor for the next.
"""

import ast
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from ..libraries.facts import NO_FACTS, declared
from ..libraries.stub_files import Stub
from ..model.machine import is_accelerator
from ..source import syntax
from ..source.site import Site
from .expressions import Expressions
from .graph import Interval
from .library import containers, tensors, training
from .library.results import is_whole
from .memory import Journal
from .patterns import captures
from .values import (
    ANY,
    NONE,
    OPTIMIZER_STATE,
    UNKNOWN,
    Argument,
    Array,
    Bound,
    Class,
    Constant,
    Container,
    Device,
    Frame,
    Function,
    Object,
    Symbol,
    Tensor,
    Value,
    constant,
    contents,
    is_module,
    options_of,
    placed,
    tensors_in,
    truth,
)

Exit = Literal["return", "leave-loop"] | None
_PATH = re.compile(r"(?<![\w.])[^\W\d][\w.]*")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Delete)


class Statements(Expressions, ABC):
    """The part of the interpreter that reads statements. `_If` reads an `ast.If`, and so on."""

    functions: list[Function]  # all that have been defined
    classes: dict[str, Class]  # the latest of each name
    is_repeating = False  # a loop further out is in its second iteration

    @abstractmethod
    def bind_import(self, node: ast.Import | ast.ImportFrom) -> None:
        """Bind the names of an import statement."""

    def run(self, frame: Frame) -> Value:
        assert frame.function
        self.kernel_view.enter_call(frame)
        if isinstance(frame.function, ast.Lambda):
            return self.evaluate(frame.function.body)
        if not self.block(frame.function.body):
            frame.results.append(NONE)
        return self.memory.join(frame.results)

    def block(self, statements: Sequence[ast.stmt]) -> Exit:
        """Execute statements in order, and return how the block is left early, if it is."""
        for statement in statements:
            if ending := self.execute(statement):
                return ending
        return None

    def execute(self, node: ast.stmt) -> Exit:
        """Execute one statement, and note its interval if its frame is on the traceback."""
        if (level := self.frame.level) is None:
            return self._execute(node)
        started = self.memory.tick()
        ending = self._execute(node)
        self.flow.visits.append((level, Interval(self.site(node), started, self.memory.tick())))
        return ending

    def _execute(self, node: ast.stmt) -> Exit:
        is_closed = is_module(self.frame.owner) or self.frame.is_class_body or self.frame.is_stub
        if not isinstance(node, _DEFINITIONS) and not is_closed:
            self._cross_before(node)
        read = getattr(self, f"_{type(node).__name__}", self._simple)
        ending: Exit = self.kernel_view.read_watched(node, read) if node in self.kernel_view.watched else read(node)
        return ending

    def _cross_before(self, node: ast.stmt) -> None:
        """Note the crossings ahead of a statement: for a model that it uses, or a tensor that a loop keeps reading."""
        site, movable = self.site(node), self.frame.variables if isinstance(node, ast.For | ast.While) else {}
        for path in dict.fromkeys([*_paths_in(site), *training.left_behind(self)]):
            name, value = self._follow(path)
            if type(value) is Object and value.role == "module":
                self.cross_module(value, "before", site, name)
            elif type(value) is Object and value.role == "optimizer":
                self._cross_state(value, site, name)
            elif name in movable and type(value) is Tensor and value.device == "cpu" and not value.is_leaf:
                crossed = self.cross(value, "before", site, name=name)
                self.memory.store(movable, name, crossed, movable[name].site, self.frame)

    def _follow(self, path: str) -> tuple[str, Value | None]:
        """Follow a dotted name up to a model or an optimizer, or as far as is known. Return that part and its value."""
        name, *steps = path.split(".")
        slot = self.frame.find(name, self.memory.time)
        for step in steps:
            if not slot or type(slot.value) is not Object or slot.value.role in ("module", "optimizer"):
                break
            name, slot = f"{name}.{step}", slot.value.attributes.get(step)
        return name, slot.value if slot else None

    def _cross_state(self, optimizer: Object, site: Site, name: str) -> None:
        """Note a crossing for an optimizer's state.

        A function would reload the state at each call, so there is none in a function while the model has yet to move.
        """
        if OPTIMIZER_STATE not in optimizer.attributes:
            return
        if not self.frame.function or any(weight.device != "cpu" for weight in training.trained_by(optimizer)):
            self.cross_weights([(optimizer.attributes, OPTIMIZER_STATE)], optimizer, "optimizer", site, name)

    # ---- Simple statements

    def _simple(self, node: ast.stmt) -> None:
        for part in syntax.subexpressions(node):
            self.evaluate(part)

    def _Expr(self, node: ast.Expr) -> None:
        result, owner = self.evaluate(node.value), syntax.moved_by(node.value)
        if (
            type(result) is Tensor
            and is_accelerator(result.device)
            and owner
            and syntax.is_path(owner)
            and not self.frame.is_stub
        ):
            old = self.evaluate(owner)  # the move's result is thrown away, and could be kept
            if type(old) is Tensor and old.device == "cpu" and not old.is_leaf:
                self.assign(
                    owner, Argument(self.cross(old, "discarded", self.site(node.value), name=ast.unparse(owner)))
                )

    def _Return(self, node: ast.Return) -> Exit:
        self.frame.results.append(self.evaluate(node.value) if node.value else NONE)
        return "return"

    def _Raise(self, node: ast.Raise) -> Exit:
        self._simple(node)
        return "return"

    def _Break(self, node: ast.Break | ast.Continue) -> Exit:
        return "leave-loop"

    _Continue = _Break

    def _Global(self, node: ast.Global | ast.Nonlocal) -> None:
        _, *outer = self.frame.scopes()
        for name in node.names if outer else ():
            nearest = (scope for scope in outer if name in scope.variables and isinstance(node, ast.Nonlocal))
            self.frame.outer_names[name] = next(nearest, outer[-1])

    _Nonlocal = _Global

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Attribute | ast.Subscript):
                self.effect("change", self.site(node), getattr(self.evaluate(target.value), "created_at", 0))
            elif isinstance(target, ast.Name):
                self.effect("change", self.site(node), getattr(self.frame.variables.get(target.id), "time", 0))
                self.assign(target, Argument(UNKNOWN))

    def _Import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.bind_import(node)

    _ImportFrom = _Import

    # ---- Assignment

    def _Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        if not node.value:
            return
        started = self.memory.time
        value, site = self.evaluate(node.value), self.site(node.value)
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if (seen := self.kernel_view.with_hint(targets[0], value)) is not value:
            value = self.cross_all(seen, "expression", site)
            if type(value) is Object and is_module(value) and site.call:
                self.cross_module(value, "construction", site)
        elif type(value) is Container and value.created_at > started and not syntax.is_written_out(node.value):
            value = value if isinstance(targets[0], ast.Tuple) else self.cross_all(value, "expression", site)
        for target in targets:
            self.assign(target, Argument(value, site), is_new=getattr(value, "created_at", 0) > started)

    _AnnAssign = _Assign

    def assign(self, target: ast.expr, source: Argument, is_new: bool = False) -> None:
        value, site = source.value, self.site(target)
        match target:
            case ast.Name(name):
                frame = self.frame.outer_names.get(name, self.frame)
                self.memory.store(frame.variables, name, value, None if frame.is_stub else site, frame)
                if frame is not self.frame and frame.function:
                    self.effect("change", site, frame.started)
            case ast.Tuple(parts) | ast.List(parts):
                given = [] if self.frame.is_stub else syntax.items_of(source.site and source.site.node)
                for index, (part, item) in enumerate(zip(parts, self._unpacked(value, parts), strict=True)):
                    if len(given) == len(parts):
                        self.assign(part, Argument(self.kernel_view.with_hint(part, item), self.site(given[index])))
                    else:
                        self.bind(syntax.unstarred(part), item, is_new)
            case ast.Attribute(owner, name):
                for option in options_of(self.evaluate(owner)):
                    self._set_attribute(option, name, value, target)
            case ast.Subscript():
                base, indices = self.argument(target.value), self.indices(target)
                for option in options_of(base.value):
                    self._set_item(Argument(option, base.site), indices, source, target)

    def bind(self, target: ast.expr, value: Value, is_new: bool) -> None:
        """Assign what has no expression of its own: a loop's item, or a part of a tuple."""
        if isinstance(target, ast.Name):
            seen = self.kernel_view.with_hint(target, value)
            value = self.rebound(seen, self.site(target), target.id, is_new or seen is not value)
        self.assign(target, Argument(value), is_new)

    def _unpacked(self, value: Value, parts: Sequence[ast.expr]) -> list[Value]:
        """Return the value for each target of `a, *b = value`."""

        def unpack(whole: Value) -> list[Value]:
            items = containers.exact_items(whole)
            star = next((index for index, part in enumerate(parts) if isinstance(part, ast.Starred)), None)
            if items and star is None and len(items) == len(parts):
                return items
            if items and star is not None and (size := len(items) - len(parts) + 1) >= 0:
                return [*items[:star], self.sequence(items[star : star + size], "list"), *items[star + size :]]
            found = [self.element(whole, self.site(part)) for part in parts]
            return [self.many(item) if index == star else item for index, item in enumerate(found)]

        branches = [unpack(option) for option in options_of(value) if option is not NONE or option is value]
        return [self.memory.join(column) for column in zip(*branches, strict=True)]

    def _set_attribute(self, owner: Value, name: str, value: Value, target: ast.Attribute) -> None:
        site = self.site(target)
        if type(owner) is Object or type(owner) is Class:
            old = owner.attributes.get(name)
            read_at = max((slot.read_at for slot in old.history()), default=-1) if old else -1
            if not self.frame.is_stub:  # a stub says by itself what a second run would repeat
                until = read_at if _only_overwrites(site, name) else math.inf
                self.effect("change", site, getattr(owner, "created_at", 0), until)
            if type(owner) is Object and owner.has_bias and name == "weight" and "bias" not in owner.attributes:
                self.memory.store(owner.attributes, "bias", self.field(owner, name))
            is_a_layer = (
                type(owner) is Object and owner.items and (name in owner.items.items or owner.behaviour == "sequential")
            )
            table = contents(owner).items if is_a_layer and is_module(value) else owner.attributes
            self.memory.store(table, name, value, None if self.frame.is_stub else site)
        elif type(owner) is Container and owner.has_to:
            self.effect("change", site, owner.created_at)
            self.put(owner, name, value, site)
        elif type(owner) is Tensor and name == "requires_grad":
            tensors.set_trainable(self, owner, constant(value) is not False, site)
        elif type(owner) is Tensor and name == "data":
            tensors.replace_data(self, site, owner, value)
        elif type(owner) is not Symbol:
            self.effect("change", site, owner.storage.created_at if type(owner) is Tensor else 0)

    def _set_item(self, base: Argument, indices: list[Argument], source: Argument, target: ast.Subscript) -> None:
        whole, site = base.value, self.site(target)
        if type(whole) is Tensor and not isinstance(constant(indices[0].value), str):
            tensors.store_into(self, site, base, indices, source)
        elif type(whole) is Tensor and isinstance(target.value, ast.Name) and type(source.value) is Tensor:
            # A batch whose keys are not known. Those that are moved are most likely those that will be used.
            self.effect("change", site, whole.storage.created_at)
            if is_accelerator(source.value.device) and source.value.device != whole.device:
                batch = self.part_of(source.value).copy(is_guessed=True)
                self.assign(target.value, Argument(batch))
        elif type(whole) is Array:
            operands = [operand for argument in (*indices, source) for operand in self.operands(argument, "host")]
            # One element is filled through `float()`, which takes a tensor on any device.
            may_be_one = len(indices) >= whole.rank and all(is_whole(index.value) for index in indices)
            self.operate(site, "store", operands, gives=False, is_doubtful=may_be_one)
            self.write(whole, site)
        elif type(whole) is Container and not whole.is_exact and _is_for_each_key(site):
            self.effect("change", site, whole.created_at)
            for key in list(whole.items):
                self.memory.store(whole.items, key, source.value, site)
        elif setter := self.from_class(whole, "__setitem__", site):
            self.invoke(setter, site, [indices[0], source])
        else:
            self.effect("change", site, getattr(whole, "created_at", 0))
            if items := whole if type(whole) is Container else getattr(whole, "items", None):
                self._put(items, self.key(target, indices), indices[0].value, source.value, site)

    def _put(self, items: Container, key: object, index: Value, value: Value, site: Site) -> None:
        """Store an item. An unknown key may replace any item; a key that takes several values replaces them all."""
        containers.note_key(items, index)
        if type(key) is int and key < 0 and items.is_exact:
            key += len(items.items)
        keys = [constant(option) for option in options_of(index)] if key is ANY else [key]
        is_each = all(candidate in items.items for candidate in keys)
        for old in (
            [existing for existing in items.items if existing is not ANY]
            if key is ANY and not is_each and placed(value)
            else ()
        ):
            self.put(items, old, self.memory.join([items.items[old].value, value]), site)
        for replaced in keys if is_each else [key]:
            self.put(items, replaced, value, site)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        (whole, old), given, site = self._place(node.target), self.argument(node.value), self.site(node)
        if type(old.value) is Container:
            self.invoke(self.method(old.value, "extend", site), site, [given])
        elif type(old.value) is Array:
            self.operate(site, "operator", self.operands(given, "host"), gives=False)
            self.write(old.value, site)
        elif all(type(option) is Tensor for option in options_of(old.value)):
            tensors.arithmetic(self, site, [old, given], written=old)
            parts = {tensor.storage for tensor in tensors_in(old.value)}
            for subscripted in options_of(whole):
                if (
                    type(subscripted) is Tensor and subscripted.storage not in parts
                ):  # a mask gives a copy, which is then stored
                    self.write(subscripted, site)
        else:
            self.assign(node.target, Argument(self.binary(site, node.op, old, given)))

    def _place(self, target: ast.expr) -> tuple[Value, Argument]:
        """Return the subscripted value, if any, and the old value of a `+=` target, which is no crossing."""
        if isinstance(target, ast.Subscript):
            base = self.argument(target.value)
            return base.value, Argument(self.subscripted(target, base), self.site(target))
        return NONE, Argument(getattr(self, f"_{type(target).__name__}")(target), self.site(target))

    # ---- Branches

    def _If(self, node: ast.If) -> Exit:
        verdict = truth(self.evaluate(node.test))
        if verdict is None or self.kernel_view.passes_through(node.orelse if verdict else node.body):
            self.flow.undecided.add(node)
            return self._fork(
                self.narrowed_branches(node.test, partial(self.block, node.body), partial(self.block, node.orelse))
            )
        return self.block(node.body if verdict else node.orelse)

    def _fork(self, branches: Sequence[Callable[[], Exit]]) -> Exit:
        """Read each branch from the same state, and return the exit that they have in common."""
        exits: list[Exit] = []

        def take(branch: Callable[[], Exit]) -> bool:
            exits.append(branch())
            return exits[-1] == "return"

        outer, self.undecided_since = self.undecided_since, self.memory.time
        self.memory.fork([partial(take, branch) for branch in branches], self.frame.variables)
        self.undecided_since = outer
        return None if None in exits else "leave-loop" if "leave-loop" in exits else "return"

    def _Match(self, node: ast.Match) -> Exit:
        subject = self.evaluate(node.subject)
        self.flow.undecided.add(node)

        def take(case: ast.match_case) -> Exit:
            for name, value in captures(self, case.pattern, subject, self.site(node.subject)):
                self.memory.store(self.frame.variables, name, value, by=self.frame)
            return self.block(case.body)

        return self._fork([*(partial(take, case) for case in node.cases), lambda: None])

    def _Try(self, node: ast.Try) -> Exit:
        catches = any(not isinstance(handler.body[-1], ast.Raise) for handler in node.handlers)

        self.flow.undecided.update([node] if catches else ())

        def succeed() -> Exit:
            self.uncertainty += catches
            ending = self.block(node.body)
            self.uncertainty -= catches
            return ending or self.block(node.orelse)

        def fail(handler: ast.ExceptHandler) -> Exit:
            self.uncertainty += 1
            ending = self.block(handler.body)
            self.uncertainty -= 1
            return ending

        ending = self._fork([succeed, *(partial(fail, handler) for handler in node.handlers)])
        return self.block(node.finalbody) or ending

    _TryStar = _Try

    def _With(self, node: ast.With | ast.AsyncWith) -> Exit:
        before = {"grad": self.setting("grad", True), "device": self.setting("device", "cpu")}
        changed = []
        for item in node.items:
            context = self.evaluate(item.context_expr)
            if type(context) is Device or getattr(context, "role", "") == "grad-mode":
                changed.append("device" if type(context) is Device else "grad")
                new = context.name if type(context) is Device else constant(self.field(context, "enabled"))
                self.change_setting(changed[-1], new)
            if enter := self.from_class(context, "__enter__", self.site(node)):
                context = self.invoke(enter, self.site(item.context_expr), [])
            if item.optional_vars:
                self.assign(item.optional_vars, Argument(context))
        ending = self.block(node.body)
        for name in changed:
            self.change_setting(name, before[name])
        return ending

    _AsyncWith = _With

    # ---- Loops

    def _For(self, node: ast.For | ast.AsyncFor) -> Exit:
        source, site = self.evaluate(node.iter), self.site(node.iter)
        if getattr(source, "sort", getattr(source, "role", "")) == "iterator":
            self.effect("change", site, getattr(source, "created_at", 0))

        def iteration(item: Value | None = None) -> Exit:
            started = self.memory.time
            item = item or self.element(source, site)
            self.bind(node.target, item, is_new=getattr(item, "created_at", 0) > started)
            return self.block(node.body)

        if (items := self.unrolled(source)) is not None:
            self.loops += 1
            for item in items:
                iteration(item)
            self.loops -= 1
        elif type(source) is Container and not source.items:
            self._fork([partial(self._repeat, iteration), lambda: None])
        else:
            self._repeat(iteration)
        return self.block(node.orelse) if node.orelse else None

    _AsyncFor = _For

    def _While(self, node: ast.While) -> None:
        def iteration() -> Exit:
            self.evaluate(node.test)
            return self.block(node.body)

        self._repeat(iteration)

    def _repeat(self, iteration: Callable[[], Exit]) -> Exit:
        """Read a loop's body, and again if the first iteration has left something for the next."""
        outer, started = (self.undecided_since, self.is_repeating), self.memory.tick()
        self.loops, self.undecided_since = self.loops + 1, started
        with self.memory.recording() as journal:
            iteration()
        if _carries_over(journal, started) and not self.is_repeating:
            self.is_repeating = True
            iteration()
        self.loops -= 1
        self.undecided_since, self.is_repeating = outer
        return None

    # ---- Definitions

    def _FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        function = self._Lambda(node)
        function.defined_in = self.frame.defined_in if self.frame.is_class_body else None
        if function.is_stub:
            function.facts = declared(node, NO_FACTS)
        else:
            self.functions.append(function)
        self._define(node, function)

    _AsyncFunctionDef = _FunctionDef

    def _ClassDef(self, node: ast.ClassDef) -> None:
        cls, outer = Class(node.name, list(map(self._base, node.bases))), self.frame
        cls.facts = next((base.facts for base in cls.bases if type(base) is Class), NO_FACTS)
        cls.is_record = cls.is_tuple = any(getattr(base, "name", "") == "typing.NamedTuple" for base in cls.bases)
        annotated = (line.target for line in node.body if isinstance(line, ast.AnnAssign))
        cls.fields = [target.id for target in annotated if isinstance(target, ast.Name)]
        self.frame = Frame(outer.document, outer.function, outer, outer.caller, outer.call, cls.attributes, outer.depth)
        self.frame.is_class_body, self.frame.defined_in, self.frame.level = True, cls, outer.level
        try:
            self.block(node.body)
        finally:
            self.frame = outer
        if type(outer.document) is Stub:
            cls.package, cls.facts = outer.document.package, declared(node, cls.facts)
        else:
            self.classes[node.name] = cls
        self._define(node, cls)

    def _base(self, node: ast.expr) -> Value:
        """Evaluate a base class. A library's name gives its stub's class, if it has one."""
        base = self.evaluate(node)
        return (type(base) is Symbol and self.stubs.class_named(base.name, self.site(node))) or base

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, value: Value) -> None:
        """Apply a definition's decorators, and bind its name. An unread decorator is taken to leave devices alone."""
        for decorator in reversed(node.decorator_list):
            if isinstance(decorator, ast.Attribute) and decorator.attr in ("setter", "deleter"):
                return
            wrapper = self.evaluate(decorator)
            if getattr(wrapper, "role", "") == "grad-mode" and type(value) is Function:
                value.records_grad = constant(self.field(wrapper, "enabled")) is True
                continue
            decorated = self.invoke(wrapper, self.site(decorator), [Argument(value)])
            value = decorated if type(decorated) in (Function, Class, Bound) else value
        self.memory.store(self.frame.variables, node.name, value, self.site(node), self.frame)


def _is_for_each_key(target: Site) -> bool:
    """Return whether `batch[key]` is assigned in a loop over all of `batch`'s own keys."""
    match target.node:
        case ast.Subscript(ast.Name(batch), ast.Name(key)):
            loops = (node for node in target.document.lineage(target.node) if isinstance(node, ast.For))
            headers = ((syntax.items_of(loop.target)[:1] or [loop.target], ast.unparse(loop.iter)) for loop in loops)
            sources = (batch, f"{batch}.items()", f"{batch}.keys()")
            return any(ast.unparse(first) == key and source in sources for [first], source in headers)
    return False


def _only_overwrites(target: Site, attribute: str) -> bool:
    """Return whether a statement gives an attribute a value that does not depend on its old one."""
    statement = target.statement
    return isinstance(statement, ast.Assign) and target.document.text_of(statement).count(f".{attribute}") <= 1


def _paths_in(statement: Site) -> list[str]:
    """Return the dotted names in a statement's text. That is far quicker than its tree, and extras are harmless."""
    document, node = statement
    return _PATH.findall("".join(document.masked.lines[node.lineno - 1 : node.end_lineno]))


def _carries_over(journal: Journal, started: int) -> bool:
    """Return whether an iteration has read something and then changed it, in a way that the next could tell."""
    for (_, key), (table, old) in journal.items():
        if old and old.read_at >= started and key in table:
            new = table[key].value
            if tensors_in(new) or placed(new) or (type(old.value) is Constant and truth(old.value) != truth(new)):
                return True
    return False
