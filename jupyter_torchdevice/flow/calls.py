"""Dispatch a call: follow the user's code and the stubs, look the rest up in the tables, and record library calls."""

from abc import ABC
from collections.abc import Sequence

from ..libraries.facts import NO_FACTS
from ..libraries.names import behaviour_of
from ..libraries.stub_files import split, stub_for
from ..source import syntax
from ..source.site import Site
from . import instances
from .function_calls import FunctionCalls
from .graph import Call
from .library import BEHAVIOURS, machine, sharing
from .stubs import Stubs
from .values import (
    NAMED_SPREAD,
    NONE,
    SPREAD,
    Argument,
    Bound,
    Class,
    Frame,
    Function,
    Keywords,
    Object,
    OneOf,
    Symbol,
    Tensor,
    Value,
    is_module,
    is_trainer,
    options_of,
)

_MAY_CALL_BACK = ("unknown", "host", "plot")


class Calls(FunctionCalls, ABC):
    """The part of the interpreter that decides what a call does, from what is called."""

    stubs: Stubs

    def invoke(
        self, callee: Value, site: Site, arguments: Sequence[Argument], keywords: Keywords | None = None
    ) -> Value:
        """Call any value, and return the result."""
        keywords = keywords or {}
        match callee:
            case Bound():
                return self.invoke(callee.function, site, [*callee.arguments, *arguments], callee.keywords | keywords)
            case Symbol(name) if name.startswith("torch.Tensor.") and arguments:  # a method, asked of its class
                method = self.method(arguments[0].value, name.rpartition(".")[2], site)
                return self.invoke(owned_by(method, arguments[0]), site, arguments[1:], keywords)
            case Symbol(name):
                if type(stub := self.stubs.find(name, site)) is Symbol:  # an alias of another library's name
                    return self.invoke(stub, site, arguments, keywords)
                if stub:
                    return self._call_stub(name, stub, site, arguments, keywords)
                return self._call_library(name, site, list(arguments), keywords)
            case Function(is_stub=True) if not self.frame.is_stub:
                return self._call_stub_method(callee, site, arguments, keywords)
            case Function():
                return self.call_function(callee, site, arguments, keywords)
            case Class():
                return instances.instantiate(self, callee, site, arguments, keywords)
            case OneOf():
                return self.each(callee, lambda option: self.invoke(option, site, arguments, keywords))
            case Object():
                inherited = Bound(Symbol(f"<{callee.role}>.__call__"), (Argument(callee),))
                return self.invoke(self.from_class(callee, "__call__", site) or inherited, site, arguments, keywords)
            case Tensor():  # it is no tensor after all, but something on that device
                return self._call_library("<unknown>.__call__", site, [Argument(callee), *arguments], keywords)
        return self._call_library("<unknown>", site, list(arguments), keywords)

    def _call_library(self, name: str, site: Site, arguments: list[Argument], keywords: Keywords) -> Value:
        """Record a call, and apply the behaviour that the tables give its name."""
        if name == "<base>.__init__":
            return instances.initialise_base(self, site, arguments, keywords)
        call = self._record_call(name, behaviour_of(name), site, arguments, keywords)
        result = call.result = BEHAVIOURS[call.behaviour](self, call)
        sharing.share_memory(call)
        if "generator" in keywords:
            machine.follow_generator(self, call)
        if call.behaviour in _MAY_CALL_BACK and not call.is_failed:  # the traceback shows what a failed one has called
            self._call_back(call)
        return result

    def _record_call(
        self, name: str, behaviour: str, site: Site, arguments: Sequence[Argument], keywords: Keywords
    ) -> Call:
        """Add a library call to the flow, and return it. Of a stub's own calls, only those of modules are added."""
        spread = keywords.get(SPREAD)
        named = {key: argument for key, argument in keywords.items() if key[0] != "*"}
        given = [*arguments, spread] if spread else [*arguments]
        call = Call(name, site, self.user_frame, self.memory.tick(), given, named, behaviour)
        call.is_open, call.may_name_more = spread is not None, NAMED_SPREAD in keywords
        call.has_run, call.is_dormant, call.is_failed = self.has_run, self.is_dormant, self.is_failing(site)
        call.is_from_stub = self.frame.is_stub
        if behaviour == "forward" or not call.is_from_stub:
            self.flow.calls.append(call)
        return call

    def _call_back(self, call: Call) -> None:
        """Read the user's functions that a call is given. They may run often or never, so no assignment is kept."""
        for callback, site in call.all:  # a decorated function has no site in the call
            if site and _is_the_users(callback):
                self.uncertainty, self.loops = self.uncertainty + 1, self.loops + 1
                with self.memory.tentatively():
                    self.invoke(callback, call.site, [])
                self.uncertainty, self.loops = self.uncertainty - 1, self.loops - 1

    # ---- Stubs

    def _call_stub(
        self, name: str, definition: Value, site: Site, arguments: Sequence[Argument], keywords: Keywords
    ) -> Value:
        """Record a call of a library's function or class, and follow its definition in a stub."""
        call, outer = self._record_call(name, "stub", site, arguments, keywords), self.frame
        if not outer.is_stub and (stub := stub_for(name)):  # from here on, no call is taken for the user's
            self.frame = Frame(stub, caller=outer, call=site, depth=outer.depth)
        try:
            call.result = self.invoke(definition, site, arguments, keywords)
        finally:
            self.frame = outer
        _describe(call, definition)
        return call.result

    def _call_stub_method(
        self, method: Function, site: Site, arguments: Sequence[Argument], keywords: Keywords
    ) -> Value:
        """Follow the user's call of a stub's method, and record it unless Python makes it implicitly."""
        name, cls = getattr(method.node, "name", ""), method.defined_in
        if name == "__init__" and cls:  # it counts as a call of the class
            call = self._record_call(f"{cls.package}.{cls.name}", "stub", site, arguments[1:], keywords)
            call.result = arguments[0].value
            self.call_function(method, site, arguments, keywords)
            _describe(call, method, is_constructor=True)
            return NONE
        is_implicit = (
            method.binding == "property" or name == "forward" or (name.startswith("__") and name != "__call__")
        )
        if is_implicit or not site.call:
            return self.call_function(method, site, arguments, keywords)
        has_owner = arguments and name and method.binding != "staticmethod"
        owner = f"<{getattr(arguments[0].value, 'role', 'other')}>" if has_owner else "stub"
        called = name if name == "__call__" else syntax.called_name(site.node)
        call = self._record_call(f"{owner}.{called}", "stub", site, arguments, keywords)
        call.result = self.call_function(method, site, arguments, keywords)
        _describe(call, method)
        return call.result


def _describe(call: Call, definition: Value, is_constructor: bool = False) -> None:
    """Note on a stub's call its declared facts, and whether it has made a model or a trainer. The rules read these."""
    result = call.result
    call.facts = getattr(definition.function if type(definition) is Bound else definition, "facts", NO_FACTS)
    if type(result) is Object and (result.created_at > call.time or is_constructor):
        call.facts = result.facts if call.facts is NO_FACTS else call.facts
        call.behaviour = "model" if is_module(result) else "trainer" if is_trainer(result) else "stub"
        if result.stub and stub_for(call.name):
            result.type_name = ".".join([call.name.partition(".")[0], split(call.name)[1]])


def owned_by(method: Value, owner: Argument) -> Value:
    """Note on a bound method where its owner is written, and return the method."""
    for bound in options_of(method):
        if type(bound) is Bound and len(bound.arguments) == 1 and bound.arguments[0].value in options_of(owner.value):
            bound.arguments = (Argument(bound.arguments[0].value, owner.site),)
    return method


def _is_the_users(callee: Value) -> bool:
    return _is_the_users(callee.function) if type(callee) is Bound else type(callee) is Function
