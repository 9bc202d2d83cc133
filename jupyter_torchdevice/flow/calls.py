"""Calls. The user's functions and the stubs' are followed, each time anew; others are looked up in the tables."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from ..libraries.facts import NO_FACTS
from ..libraries.names import behaviour_of
from ..libraries.stub_files import split, stub_for
from ..source import syntax
from ..source.site import Site
from .budget import DEEPEST, OutOfBudget
from .graph import Call
from .library import BEHAVIOURS, machine, sharing
from .objects import Objects
from .stubs import Stubs
from .values import (
    ANY,
    NONE,
    UNKNOWN,
    Argument,
    Bound,
    Class,
    Container,
    Frame,
    Function,
    Object,
    OneOf,
    Symbol,
    Tensor,
    Value,
    contents,
    is_module,
    is_trainer,
    options_of,
    submodules,
    tensors_in,
    weights,
)

_MOST_RECURSIONS = 2
# The role that the user's class has if it derives from a library's class with this behaviour.
_ROLES = {
    **dict.fromkeys(("bare-layer", "layer", "recurrent-layer", "loss-layer", "sequential", "layer-list"), "module"),
    "model": "module",
    "optimizer": "optimizer",
    "tensor-dataset": "dataset",
}
_MAY_CALL_BACK = ("unknown", "host", "plot")
Keywords = dict[str, Argument]
SPREAD = "*"  # the keyword for what a `*` or a `**` gives, when its items are not known
NAMED_SPREAD = "**"  # it is there as well if that is a `**`


class Calls(Objects, ABC):
    stubs: Stubs
    _entering: Frame | None = None  # the user's frame whose call of a stub has been recorded

    @abstractmethod
    def run(self, frame: Frame) -> Value:
        """Read a function's body, and return its result."""

    def invoke(
        self, callee: Value, site: Site, arguments: Sequence[Argument], keywords: Keywords | None = None
    ) -> Value:
        keywords = keywords or {}
        match callee:
            case Bound():
                return self.invoke(callee.function, site, [*callee.arguments, *arguments], callee.keywords | keywords)
            case Symbol(name) if name.startswith("torch.Tensor.") and arguments:  # a method, asked of its class
                method = self.method(arguments[0].value, name.rpartition(".")[2], site)
                return self.invoke(owned_by(method, arguments[0]), site, arguments[1:], keywords)
            case Symbol(name):
                if type(stub := self.stubs.find(name, site)) is Symbol:  # it is as good as another library's
                    return self.invoke(stub, site, arguments, keywords)
                if stub:
                    return self._stub(name, stub, site, arguments, keywords)
                return self._library(name, site, list(arguments), keywords)
            case Function(is_stub=True) if not self._is_in_a_stub:
                return self._stub_method(callee, site, arguments, keywords)
            case Function():
                return self._function(callee, site, arguments, keywords)
            case Class():
                return self._instance(callee, site, arguments, keywords)
            case OneOf():
                return self.each(callee, lambda one: self.invoke(one, site, arguments, keywords))
            case Object():
                inherited = Bound(Symbol(f"<{callee.role}>.__call__"), (Argument(callee),))
                return self.invoke(self.special(callee, "__call__", site) or inherited, site, arguments, keywords)
            case Tensor():  # so it is none, and only where it is is known
                return self._library("<unknown>.__call__", site, [Argument(callee), *arguments], keywords)
        return self._library("<unknown>", site, list(arguments), keywords)

    def _library(self, name: str, site: Site, arguments: list[Argument], keywords: Keywords) -> Value:
        if name == "<base>.__init__":
            return self._initialise_base(site, arguments, keywords)
        call = self._new_call(name, behaviour_of(name), site, arguments, keywords)
        result = call.result = BEHAVIOURS[call.behaviour](self, call)
        sharing.share_memory(call)
        if "generator" in keywords:
            machine.follow_generator(self, call)
        if call.behaviour in _MAY_CALL_BACK and not call.is_failed:  # the traceback shows what a failed one has called
            self._call_back(call)
        return result

    def _new_call(
        self, name: str, behaviour: str, site: Site, arguments: Sequence[Argument], keywords: Keywords
    ) -> Call:
        """Record a call of a library. Of the calls that a stub makes, only those of modules are recorded."""
        spread = keywords.get(SPREAD)
        named = {key: argument for key, argument in keywords.items() if key[0] != "*"}
        given = [*arguments, spread] if spread else [*arguments]
        call = Call(name, site, self.user_frame, self.memory.tick(), given, named, behaviour)
        call.is_open, call.may_name_more = spread is not None, NAMED_SPREAD in keywords
        call.has_run, call.is_dormant, call.is_failed = self.has_run, self.is_dormant, self.is_failing(site)
        call.is_from_stub = self._is_in_a_stub
        if behaviour == "forward" or not call.is_from_stub:
            self.flow.calls.append(call)
        return call

    def _call_back(self, call: Call) -> None:
        """A library may call the functions that it is given, often or never. So what they assign is not kept."""
        for callback, is_in_the_call in call.all:  # what a decorator is given is not
            if is_in_the_call and _is_the_users(callback):
                self.uncertainty, self.loops = self.uncertainty + 1, self.loops + 1
                with self.memory.forgetting():
                    self.invoke(callback, call.site, [])
                self.uncertainty, self.loops = self.uncertainty - 1, self.loops - 1

    # ---- Stubs

    @property
    def _is_in_a_stub(self) -> bool:
        """Whether a stub is being read, or the user's call has been recorded and is on its way into one."""
        return self.frame.is_stub or self._entering is self.frame

    def _stub(self, name: str, stub: Value, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Value:
        """Record the user's call of a library's function or class, and follow its stub."""
        call = self._new_call(name, "stub", site, arguments, keywords)
        outer, self._entering = self._entering, self.frame
        try:
            call.result = self.invoke(stub, site, arguments, keywords)
        finally:
            self._entering = outer
        self._describe(call, stub)
        return call.result

    def _stub_method(self, method: Function, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Value:
        """Follow a method of a stub's class. A constructor is recorded as a call of the class."""
        name, kind = getattr(method.node, "name", ""), method.defined_in
        if name == "__init__" and kind:
            call = self._new_call(f"{kind.package}.{kind.name}", "stub", site, arguments[1:], keywords)
            call.result = arguments[0].value
            self._function(method, site, arguments, keywords)
            self._describe(call, method, stub_is_constructor=True)
            return NONE
        is_implicit = (
            method.binding == "property" or name == "forward" or (name.startswith("__") and name != "__call__")
        )
        if is_implicit or not site.call:
            return self._function(method, site, arguments, keywords)
        has_owner = arguments and name and method.binding != "staticmethod"
        owner = f"<{getattr(arguments[0].value, 'role', 'other')}>" if has_owner else "stub"
        called = name if name == "__call__" else syntax.called_name(site.node)
        return self._stub(f"{owner}.{called}", method, site, arguments, keywords)

    @staticmethod
    def _describe(call: Call, stub: Value, stub_is_constructor: bool = False) -> None:
        """Tell the rules what a stub's call has made."""
        result = call.result
        call.facts = getattr(stub.function if type(stub) is Bound else stub, "facts", NO_FACTS)
        if type(result) is Object and (result.created_at > call.time or stub_is_constructor):
            call.facts = result.facts if call.facts is NO_FACTS else call.facts
            call.behaviour = "model" if is_module(result) else "trainer" if is_trainer(result) else "stub"
            if result.stub and stub_for(call.name):
                result.type_name = ".".join([call.name.partition(".")[0], split(call.name)[1]])

    # ---- Classes

    def _instance(self, kind: Class, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Value:
        lineage = kind.lineage()
        if any(type(base) is Symbol and behaviour_of(base.name) == "record" for base in lineage):
            return self._record(kind, site, arguments, keywords)
        base = next((one for one in lineage if type(one) is Symbol and behaviour_of(one.name) in _ROLES), None)
        role = _ROLES[behaviour_of(base.name)] if type(base) is Symbol else "record" if kind.is_tuple else "other"
        made = self.instance(role, site)
        made.of_class, made.stub = (None, kind) if kind.package else (kind, None)
        has_unread_base = any(map(_is_unread, lineage))
        if role == "other" and has_unread_base and self.special(made, "forward", site):
            made.role = "module"
        is_a_batch = made.role == "other" and kind.defines("to") and not kind.defines("__iter__")
        made.has_to = is_a_batch and not any(type(base) is Class and base.package for base in lineage)
        if constructor := self.special(made, "__init__", site):
            self.invoke(constructor, site, arguments, keywords)
        elif kind.is_record:
            self._fill_fields(made, kind, site, arguments, keywords)
        elif base:
            self._initialise_base(site, [Argument(made), Argument(base), *arguments], keywords)
        if is_module(made) and not weights(made) and (has_unread_base or _has_unread_parts(made)):
            weight = self.origin(self.setting("device", "cpu"), site, is_leaf=True, is_parameter=True, has_grad=True)
            self.memory.store(made.attributes, "#weight", weight)  # it stands for any that those have
        return made

    def _record(self, kind: Class, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Container:
        """Make an instance of a stub's `Record`: a dict of tensors, with methods and a `.to()`."""
        record = self.container("dict")
        record.has_to, record.stub = True, kind
        self.invoke(self.special(record, "__init__", site) or UNKNOWN, site, arguments, keywords)
        return record

    def _fill_fields(
        self, made: Object, kind: Class, site: Site, arguments: Sequence[Argument], keywords: Keywords
    ) -> None:
        names = [name for one in reversed(kind.lineage()) if type(one) is Class for name in one.fields]
        given = dict(zip(names, arguments, strict=False)) | keywords
        for name in names:
            value, source = given.get(name) or given.get(SPREAD) or Argument(self.attribute(kind, name, site))
            if type(value) is Object and value.role == "default-factory":
                value = self.invoke(self.field(value, "function"), site, [])
            self.memory.store(made.attributes, name, value, source)
        if kind.is_tuple:
            made.items = self.sequence(self.field(made, name) for name in names)
        if finish := self.special(made, "__post_init__", site):
            self.invoke(finish, site, [])

    def _initialise_base(self, site: Site, arguments: list[Argument], keywords: Keywords) -> Value:
        """The instance takes over what the library's class would have made by itself."""
        (own, _), (base, _), *rest = arguments
        made = (
            self._library(base.name, site, rest, keywords)
            if type(base) is Symbol and behaviour_of(base.name) in _ROLES
            else None
        )
        if type(own) is Object and type(made) is Object:
            own.type_name, own.behaviour, own.items = made.type_name, made.behaviour, made.items
            own.attributes.update(made.attributes)
            own.buffers |= made.buffers
            self.flow.optimizers[:] = [own if one is made else one for one in self.flow.optimizers]
        return NONE

    # ---- Functions

    def _function(self, function: Function, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Value:
        function.is_called, outer, caller = True, self.frame, self.user_frame
        if outer.depth >= DEEPEST:
            raise OutOfBudget
        if sum(frame.function is function.node for frame in outer.stack()) > _MOST_RECURSIONS:
            return UNKNOWN  # its body has been read with such arguments already
        frame = Frame(function.document, function.node, function.parent, caller, site, depth=outer.depth + 1)
        frame.defined_in, frame.is_cached, frame.started = function.defined_in, function.is_cached, self.memory.tick()
        frame.owner = arguments[0].value if arguments and (function.defined_in or _takes_self(function.node)) else None
        frame.yields = [] if _is_generator(function.node) else None
        recording = self.setting("grad", True)
        self.frame = frame
        try:
            self._bind(function, frame, arguments, keywords, outer)
            if not function.records_grad:
                self.change_setting("grad", False)
            result = self.run(frame)
        finally:
            self.frame, frame.is_running = outer, False
            if not function.records_grad:
                self.change_setting("grad", recording)
        return result if frame.yields is None else self.many(self.memory.join(frame.yields), "iterator")

    def _bind(
        self, function: Function, frame: Frame, arguments: Sequence[Argument], keywords: Keywords, caller: Frame
    ) -> None:
        """Give a call's parameters their values.

        A `*` or a `**` whose items are not known may fill any parameter. A stub's options are spared from that if it
        holds tensors, and so are the defaults of a function that a stub calls.
        """
        spec, names = function.node.args, syntax.parameters(function.node)
        given, spread = dict(zip(names, arguments, strict=False)) | keywords, keywords.get(SPREAD)
        spares_defaults = caller.is_stub or (function.is_stub and spread and tensors_in(spread.value))
        for parameter in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs):
            name = parameter.arg
            if name in given:
                value, site = given.pop(name)
                frame.passed |= {name: site} if site else {}
            elif name in function.defaults:
                value, site = function.defaults[name], None
                value = (
                    self.memory.join([value, spread.value])
                    if spread and not (is_module(value) or spares_defaults)
                    else value
                )
            else:
                value, site = spread.value if spread else UNKNOWN, None
            if isinstance(function.node, ast.FunctionDef) and value is not frame.owner and not function.is_stub:
                value = self.rebound(value, Site(function.document, parameter), name, is_new=False)  # type: ignore[arg-type]
            self.memory.store(frame.variables, name, value, site, frame)
        if spec.vararg:
            rest = self._collected("tuple", enumerate(arguments[len(names) :]))
            self.memory.store(frame.variables, spec.vararg.arg, rest, by=frame)
            if spread:
                self.put(rest, ANY, spread.value, by=frame)
        if spec.kwarg:
            entries = ((ANY if name[0] == "*" else name, argument) for name, argument in given.items())
            self.memory.store(frame.variables, spec.kwarg.arg, self._collected("dict", entries), by=frame)

    def _collected(self, sort: str, entries: Iterable[tuple[object, Argument]]) -> Container:
        """Make a function's `*args` or `**kwargs`. A stub's remember where the user wrote each item."""
        made = self.container(sort)
        for key, (value, site) in entries:
            self.put(made, key, value, site if self.frame.is_stub else None, self.frame)
        return made


def owned_by(method: Value, owner: Argument) -> Value:
    """Tell a method where its owner is written."""
    for bound in options_of(method):
        if type(bound) is Bound and len(bound.arguments) == 1 and bound.arguments[0].value in options_of(owner.value):
            bound.arguments = (Argument(bound.arguments[0].value, owner.site),)
    return method


def _is_the_users(callee: Value) -> bool:
    return _is_the_users(callee.function) if type(callee) is Bound else type(callee) is Function


def _is_unread(base: Value) -> bool:
    return base is UNKNOWN or (type(base) is Symbol and behaviour_of(base.name) == "unknown")


def _has_unread_parts(module: Object) -> bool:
    parts = submodules(module)
    values = (slot.value for part in parts for slot in (*part.attributes.values(), *contents(part).items.values()))
    return UNKNOWN in values


def _takes_self(function: syntax.Function) -> bool:
    return syntax.parameters(function)[:1] == ["self"]


@syntax.remembered
def _is_generator(function: syntax.Function) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in syntax.own_nodes(syntax.body_of(function)))
