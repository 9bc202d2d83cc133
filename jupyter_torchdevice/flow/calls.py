"""Calls. The user's own functions are followed, each time anew; a library's are looked up."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..libraries.names import behaviour_of
from ..source import syntax
from ..source.site import Site
from .budget import DEEPEST, OutOfBudget
from .graph import Call
from .library import BEHAVIOURS, machine, sharing
from .objects import Objects
from .values import (
    ANY,
    NONE,
    UNKNOWN,
    Argument,
    Bound,
    Class,
    Frame,
    Function,
    Object,
    OneOf,
    Symbol,
    Tensor,
    Value,
    contents,
    is_module,
    options_of,
    submodules,
    weights,
)

_MOST_RECURSIONS = 2
# The role that the user's class has if it derives from a library's class with this behaviour.
_ROLES = {
    **dict.fromkeys(("bare-layer", "layer", "recurrent-layer", "loss-layer", "sequential", "layer-list"), "module"),
    "model": "module",
    "optimizer": "optimizer",
    "tensor-dataset": "dataset",
    "image-dataset": "dataset",
    "placing-wrapper": "placing-wrapper",
}
_MAY_CALL_BACK = ("unknown", "host", "plot")
Keywords = dict[str, Argument]
SPREAD = "*"  # the keyword for what a `*` or a `**` gives, when its items are not known
NAMED_SPREAD = "**"  # it is there as well if that is a `**`


class Calls(Objects, ABC):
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
            case Symbol():
                return self._library(callee.name, site, list(arguments), keywords)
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
        may_name_more = NAMED_SPREAD in keywords
        if spread := keywords.get(SPREAD):
            arguments, keywords = [*arguments, spread], {key: one for key, one in keywords.items() if key[0] != "*"}
        call = Call(name, site, self.frame, self.memory.tick(), arguments, keywords, spread is not None, may_name_more)
        call.has_run, call.is_dormant, call.is_failed = self.has_run, self.is_dormant, self.is_failing(site)
        self.flow.calls.append(call)
        result = call.result = BEHAVIOURS[call.behaviour](self, call)
        sharing.share_memory(call)
        if "generator" in keywords:
            machine.follow_generator(self, call)
        if call.behaviour in _MAY_CALL_BACK and not call.is_failed:  # the traceback shows what a failed one has called
            self._call_back(call)
        return result

    def _call_back(self, call: Call) -> None:
        """A library may call the functions that it is given, often or never. So what they assign is not kept."""
        for callback, is_in_the_call in call.all:  # what a decorator is given is not
            if is_in_the_call and _is_the_users(callback):
                self.doubts, self.loops = self.doubts + 1, self.loops + 1
                with self.memory.forgetting():
                    self.invoke(callback, call.site, [])
                self.doubts, self.loops = self.doubts - 1, self.loops - 1

    # ---- The user's classes

    def _instance(self, kind: Class, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Value:
        lineage = kind.lineage()
        base = next((one for one in lineage if type(one) is Symbol and behaviour_of(one.name) in _ROLES), None)
        role = _ROLES[behaviour_of(base.name)] if type(base) is Symbol else "record" if kind.is_tuple else "other"
        made = self.instance(role, site)
        made.of_class = kind
        has_unread_base = any(map(_is_unread, lineage))
        if role == "other" and has_unread_base and self.special(made, "forward", site):
            made.role = "module"
        made.has_to = (
            made.role == "other" and not self.special(made, "__iter__", site) and bool(self.special(made, "to", site))
        )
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

    # ---- The user's functions

    def _function(self, function: Function, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Value:
        function.is_called, caller = True, self.frame
        if caller.depth >= DEEPEST:
            raise OutOfBudget
        if sum(one.function is function.node for one in caller.stack()) > _MOST_RECURSIONS:
            return UNKNOWN  # its body has been read with such arguments already
        frame = Frame(function.document, function.node, function.parent, caller, site, depth=caller.depth + 1)
        frame.defined_in, frame.is_cached, frame.started = function.defined_in, function.is_cached, self.memory.tick()
        frame.owner = arguments[0].value if arguments and (function.defined_in or _takes_self(function.node)) else None
        frame.yields = [] if _is_generator(function.node) else None
        recording = self.setting("grad", True)
        self.frame = frame
        try:
            self._bind(function, frame, arguments, keywords)
            if not function.records_grad:
                self.change_setting("grad", False)
            result = self.run(frame)
        finally:
            self.frame, frame.is_running = caller, False
            if not function.records_grad:
                self.change_setting("grad", recording)
        return result if frame.yields is None else self.many(self.memory.join(frame.yields), "iterator")

    def _bind(self, function: Function, frame: Frame, arguments: Sequence[Argument], keywords: Keywords) -> None:
        spec, names = function.node.args, syntax.parameters(function.node)
        given, spread = dict(zip(names, arguments, strict=False)) | keywords, keywords.get(SPREAD)
        for parameter in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs):
            name = parameter.arg
            if name in given:
                value, site = given.pop(name)
                frame.passed |= {name: site} if site else {}
            elif name in function.defaults:
                value, site = function.defaults[name], None
                value = self.memory.join([value, spread.value]) if spread and not is_module(value) else value
            else:
                value, site = spread.value if spread else UNKNOWN, None
            if isinstance(function.node, ast.FunctionDef) and value is not frame.owner:
                value = self.rebound(value, Site(function.document, parameter), name, is_new=False)  # type: ignore[arg-type]
            self.memory.store(frame.variables, name, value, site, frame)
        if spec.vararg:
            rest = self.sequence(one.value for one in arguments[len(names) :])
            self.memory.store(frame.variables, spec.vararg.arg, rest, by=frame)
            if spread:
                self.put(rest, ANY, spread.value, by=frame)
        if spec.kwarg:
            entries = ((ANY if name[0] == "*" else name, one.value) for name, one in given.items())
            self.memory.store(frame.variables, spec.kwarg.arg, self.container("dict", entries), by=frame)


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
