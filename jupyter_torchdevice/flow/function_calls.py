"""Follow a call into a function of the user's or of a stub's: make its frame, bind its parameters and read its body."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from ..source import syntax
from ..source.site import Site
from .budget import DEEPEST, OutOfBudget
from .objects import Objects
from .values import (
    ANY,
    SPREAD,
    UNKNOWN,
    Argument,
    Container,
    Frame,
    Function,
    Keywords,
    Value,
    is_module,
    tensors_in,
)

_MOST_RECURSIONS = 2


class FunctionCalls(Objects, ABC):
    """The part of the interpreter that enters functions. Each call is read anew, with its own arguments."""

    @abstractmethod
    def run(self, frame: Frame) -> Value:
        """Read a function's body, and return its result."""

    def call_function(self, function: Function, site: Site, arguments: Sequence[Argument], keywords: Keywords) -> Value:
        """Read a function with these arguments, and return its result. A generator is read to its end at once."""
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
        is_from_stub = caller.is_stub and caller.function is not None
        spares_defaults = is_from_stub or (function.is_stub and spread and tensors_in(spread.value))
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


def _takes_self(function: syntax.Function) -> bool:
    return syntax.parameters(function)[:1] == ["self"]


@syntax.remembered
def _is_generator(function: syntax.Function) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in syntax.own_nodes(syntax.body_of(function)))
