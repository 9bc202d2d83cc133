"""What is left of a failed cell, as code: the rest of its lap, the other laps, and the rest of each call.

The text stays as it is and only its tree is cut, so tracebacks and later edits still line up.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import chain, islice, repeat
from typing import Any, TypeVar

from ...libraries.effects import FILE_WRITERS
from ...model.diagnosis import ResumePoint, Substitute
from ...model.evidence import LoopProgress
from ...rerun.entry_points import using_the_item
from ...rerun.planner import writing_mode
from ...source import syntax
from ..notebook import compiled, compiled_text
from ..suspended import HANDLE, Scope

_Node = TypeVar("_Node", bound=ast.AST)


class Continuation:
    """What the cut code calls, under the name `HANDLE`."""

    def __init__(self, stops: Sequence[ResumePoint], scopes: list[Scope]) -> None:
        self._stops, self._scopes = stops, scopes[: len(stops)]
        self._arguments = {one.key: scopes[-1].arguments[one.key] for one in stops[-1].swaps if one.way == "argument"}
        for scope in scopes:  # they would stay in memory for the whole run
            scope.arguments.clear()

    def call(self, level: int) -> Any:
        """What stands for the call that was made at this level. It takes no arguments."""
        if level + 1 == len(self._stops):
            return self._scopes[level].finish_step
        stop, scope = self._stops[level + 1], self._scopes[level + 1]
        tree = ast.parse(compiled_text(stop.document))
        rest = Rest(stop, level + 1)
        definition = rest.innermost_function(tree)
        declared = [node for node in syntax.own_nodes(definition.body) if isinstance(node, ast.Global)]
        names = "".join(f"{name}, " for name in scope)
        resumed = _at(definition, ast.parse(f"def {definition.name}({HANDLE}): ({names}) = {HANDLE}.take({level + 1})"))
        body = [_Undeclare().visit(one) for one in rest.of(definition.body)]
        resumed.body[0].body = [*declared, *resumed.body[0].body, *body]  # type: ignore[attr-defined]
        made: dict[str, Any] = {}
        exec(compiled(stop.document, resumed), scope.globals, made)
        function = made[definition.name]
        function.__defaults__ = (self,)
        for make in reversed(scope.wrappers):
            function = make()(function)
        return function

    def argument(self, key: int | str, device: str) -> Any:
        """A tensor that the failed call was given."""
        return self._arguments.pop(key).to(device)

    def take(self, level: int) -> list[Any]:
        """A call's variables, which nothing else is to keep alive."""
        values = list((scope := self._scopes[level]).values())
        scope.clear()
        return values

    def first(self, items: Iterable[Any]) -> Iterator[Any]:
        self.others = iter(items)
        return islice(self.others, 1)

    @staticmethod
    def skip(count: int, items: Iterable[Any]) -> Iterator[Any]:
        import torch

        with torch.random.fork_rng(devices=[]):  # a loader draws a seed when it starts
            next(islice(rest := iter(items), count, count), None)
        return rest

    @staticmethod
    def pad(count: int, iterator: Iterator[Any]) -> Iterator[Any]:
        """It has kept its place, so what is skipped must not be taken from it."""
        return chain(repeat(None, count), iterator)


class Rest:
    """Cuts a block down to what had not run."""

    def __init__(self, stop: ResumePoint, level: int = 0) -> None:
        masked, (line, column) = stop.document.masked, stop.position
        self._start = masked.origins.index(line) + 1, 0 if line in masked.timed else column
        self._laps, self._swaps, self._level = iter(stop.laps), stop.swaps, level

    def innermost_function(self, tree: ast.AST) -> ast.FunctionDef:
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        return [one for one in functions if syntax.start(one) < self._start < syntax.end(one)][-1]

    def of(self, block: list[ast.stmt]) -> list[ast.stmt]:
        rest = [statement for statement in block if syntax.end(statement) > self._start]
        match next((one for one in rest[:1] if syntax.start(one) < self._start), None):
            case ast.If() as branch:  # it goes the way that it went, whatever its test would say now
                branch.body, branch.orelse = self.of(branch.body) or self.of(branch.orelse), []
                branch.test = ast.copy_location(ast.Constant(True), branch.test)
            case ast.With() as opened:
                _append_to_files(opened)
                remaining = self.of(opened.body)
                opened.body = [one for one in opened.body if _wraps_a_file(one, opened) and one not in remaining]
                opened.body += remaining
            case ast.Try() as attempt:
                attempt.body = self.of(attempt.body)
            case ast.For() | ast.While() as loop:
                rest[0] = self._rest_of_loop(loop)
            case None if rest:
                return self._swapped(rest)
        return rest

    def _rest_of_loop(self, loop: ast.For | ast.While) -> ast.stmt:
        """The lap is a loop of one item, whose `else` has the other laps, so `break` and `continue` still work."""
        once: Any = _at(loop, ast.parse("for () in [()]: pass").body[0])
        lap, again = deepcopy(loop.body), []
        if isinstance(loop, ast.For) and (laps := next(self._laps)).rest == "afresh":
            again = using_the_item(loop.target, [one for one in lap if syntax.end(one) <= self._start])
            once.target, once.iter = loop.target, _through("first", loop.iter)
            loop.iter = _at(loop.iter, _expression(f"{HANDLE}.others"))
        elif isinstance(loop, ast.For):
            loop.iter = _other_items(loop.iter, laps)
        once.body, once.orelse = [*again, *self.of(lap)], [loop]
        return once  # type: ignore[no-any-return]

    def _swapped(self, rest: list[ast.stmt]) -> list[ast.stmt]:
        """Lines that an edit has put in front of the statement come first."""
        for swap in self._swaps:
            parts = (node for node in syntax.own_nodes(rest) if isinstance(node, ast.expr))
            old = next(part for part in parts if ast.unparse(part) == swap.text)
            rest = list(map(_Replace(old, self._stand_in(old, swap)).visit, rest))
        return rest

    def _stand_in(self, old: ast.expr, swap: Substitute) -> ast.expr:
        if swap.way == "receiver":
            return syntax.receiver(old) or old
        code = f"call({self._level})()" if swap.way == "call" else f"argument({swap.key!r}, {swap.device!r})"
        return _at(old, _expression(f"{HANDLE}.{code}"))


class _Replace(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self._old, self._new = old, new

    def visit(self, node: ast.AST) -> Any:
        return self._new if node is self._old else self.generic_visit(node)


class _Undeclare(ast.NodeTransformer):
    """A `global` has been put at the top, and may not be said again after a use."""

    def visit_Global(self, node: ast.Global) -> ast.stmt:
        return ast.copy_location(ast.Pass(), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        return node


def _other_items(source: ast.expr, laps: LoopProgress) -> ast.expr:
    for node in [one for one in ast.walk(source) if isinstance(one, ast.expr) and ast.unparse(one) in laps.iterators]:
        source = _Replace(node, _through("pad", node, laps.begun)).visit(source)
    return _through("skip", source, laps.begun)


def _through(helper: str, items: ast.expr, count: int | None = None) -> ast.expr:
    call: Any = _at(items, _expression(f"{HANDLE}.{helper}({count or ''})"))
    call.args.append(items)
    return call  # type: ignore[no-any-return]


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _at(place: ast.AST, made: _Node) -> _Node:
    for node in ast.walk(made):
        ast.copy_location(node, place)
    return made


def _append_to_files(opened: ast.With) -> None:
    """What the statements that are skipped have written is to stay."""
    calls = [node for item in opened.items for node in ast.walk(item) if isinstance(node, ast.Call)]
    for call, mode in ((call, mode) for call in calls if (mode := writing_mode(call))):
        appending = _at(mode, _expression(f"({ast.unparse(mode)}).replace('w', 'a').replace('x', 'a')"))
        call.args = [appending if one is mode else one for one in call.args]
        for named in call.keywords:
            named.value = appending if named.value is mode else named.value


def _wraps_a_file(statement: ast.stmt, opened: ast.With) -> bool:
    """`rows = csv.writer(file)` has to run again, since the file that it had was closed by the error."""
    files = syntax.stored_names(node for item in opened.items for node in ast.walk(item))
    is_writer = isinstance(statement, ast.Assign) and syntax.called_name(statement.value) in FILE_WRITERS
    return is_writer and bool(files & syntax.names_in(statement))
