"""Makes code of what is left of a failed cell: the rest of its iteration, the other iterations, the rest of each call.

The text stays as it is and only its tree is cut, so tracebacks and later edits still line up.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import chain, islice, repeat
from typing import Any, TypeVar

from ...libraries.effects import FILE_WRITERS
from ...model.diagnosis import ResumePoint, Substitute
from ...model.evidence import LoopProgress
from ...rerun.first_batch import lines_using
from ...source import syntax
from ..notebook import compiled, compiled_text
from ..suspended import HANDLE, SuspendedCall

_Node = TypeVar("_Node", bound=ast.AST)
_WRITING = re.compile(r"[wx][bt+]{0,2}")


class Continuation:
    """Gives a resumed cell the rest of each loop and call. The cell's code reaches it by the name `HANDLE`."""

    def __init__(self, points: Sequence[ResumePoint], calls: list[SuspendedCall]) -> None:
        self._points, self._calls = points, calls[: len(points)]
        reused = (substitute.key for substitute in points[-1].substitutes if substitute.way == "argument")
        self._arguments = {key: self._calls[-1].arguments[key] for key in reused}
        self.others: dict[int, Iterator[Any]] = {}
        for call in calls:  # they would stay in memory for the whole run
            call.arguments.clear()
            call.modules.clear()

    def call(self, level: int) -> Any:
        """A function of no arguments that does the rest of the call that was made at this level."""
        if level + 1 == len(self._points):
            return self._calls[level].finish_step
        point, call = self._points[level + 1], self._calls[level + 1]
        remainder = Remainder(point, level + 1)
        definition = remainder.innermost_function(ast.parse(compiled_text(point.document)))
        declared = [node for node in syntax.own_nodes(definition.body) if isinstance(node, ast.Global)]
        names = "".join(f"{name}, " for name in call)
        resumed = _at(definition, ast.parse(f"def {definition.name}({HANDLE}): ({names}) = {HANDLE}.take({level + 1})"))
        body = [_DropGlobals().visit(statement) for statement in remainder.of(definition.body)]
        resumed.body[0].body = [*declared, *resumed.body[0].body, *body]  # type: ignore[attr-defined]
        made: dict[str, Any] = {}
        exec(compiled(point.document, resumed), call.globals, made)
        function = made[definition.name]
        function.__defaults__ = (self,)
        for make in reversed(call.wrappers):
            function = make()(function)
        return function

    def argument(self, key: int | str, device: str) -> Any:
        """Hand over an argument that the failed call was given, moved to `device` if there is one."""
        value = self._arguments.pop(key)
        return value.to(device) if device else value

    def take(self, level: int) -> list[Any]:
        """Hand over the values of a call's variables, which nothing else is to keep alive."""
        values = list((call := self._calls[level]).values())
        call.clear()
        return values

    def first(self, loop: int, items: Iterable[Any]) -> Iterator[Any]:
        """Return an iterator over the first of a loop's items, and leave the rest in `others`."""
        self.others[loop] = iter(items)
        return islice(self.others[loop], 1)

    @staticmethod
    def skip(count: int, items: Iterable[Any]) -> Iterator[Any]:
        """Return a loop's items without the first `count`."""
        import torch

        with torch.random.fork_rng(devices=[]):  # a loader draws a seed when it starts
            next(islice(rest := iter(items), count, count), None)
        return rest

    @staticmethod
    def pad(count: int, iterator: Iterator[Any]) -> Iterator[Any]:
        """Put blanks before an iterator that has kept its place, so that `skip` takes none of its items."""
        return chain(repeat(None, count), iterator)

    def reshuffle(self, level: int, number: int, text: str, source: Any) -> Iterator[Any]:
        """Return a blank for each batch that a shuffled loader has given, and then the others in their old order."""
        from ..observe.shuffles import rest_of

        loop = self._points[level].loops[number]
        loader, given = getattr(source, "iterable", source), loop.begun or 0  # it may be inside a progress bar
        return chain(repeat(None, given), rest_of(loader, dict(loop.shuffles)[text], given))


class Remainder:
    """Cuts a block down to what had not run."""

    def __init__(self, point: ResumePoint, level: int = 0) -> None:
        masked, (line, column) = point.document.masked, point.position
        self._start = masked.origins.index(line) + 1, 0 if line in masked.timed else column
        self._loops, self._substitutes, self._level = enumerate(point.loops), point.substitutes, level

    def innermost_function(self, tree: ast.AST) -> ast.FunctionDef:
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        return [function for function in functions if syntax.start(function) < self._start < syntax.end(function)][-1]

    def of(self, block: list[ast.stmt]) -> list[ast.stmt]:
        """Return the statements of a block that are still to run, with the one around the resume point cut down."""
        rest = [statement for statement in block if syntax.end(statement) > self._start]
        match rest[0] if rest and syntax.start(rest[0]) < self._start else None:
            case ast.If() as branch:  # it goes the way that it went, whatever its test would say now
                branch.body, branch.orelse = self.of(branch.body) or self.of(branch.orelse), []
                branch.test = ast.copy_location(ast.Constant(True), branch.test)
            case ast.With() as opened:
                _append_to_files(opened)
                remaining = self.of(opened.body)
                opened.body = [line for line in opened.body if _wraps_a_file(line, opened) and line not in remaining]
                opened.body += remaining
            case ast.Try() as attempt:
                attempt.body = self.of(attempt.body)
            case ast.For() | ast.While() as loop:
                rest[0] = self._rest_of_loop(loop)
            case None if rest:
                return self._substituted(rest)
        return rest

    def _rest_of_loop(self, loop: ast.For | ast.While) -> ast.stmt:
        """The failed iteration as a loop of one item, whose `else` has the others, so `break` and `continue` work."""
        once: Any = _at(loop, ast.parse("for () in [()]: pass").body[0])
        body, redone = deepcopy(loop.body), []
        number, progress = next(self._loops) if isinstance(loop, ast.For) else (0, LoopProgress())
        if isinstance(loop, ast.For) and progress.rest == "afresh":
            finished = [line for line in body if syntax.end(line) <= self._start]
            redone = list(lines_using(loop.target, finished))
            once.target, once.iter = loop.target, _through("first", loop.iter, id(loop))
            loop.iter = _at(loop.iter, _expression(f"{HANDLE}.others.pop({id(loop)})"))
        elif isinstance(loop, ast.For):
            loop.iter = _other_items(loop.iter, progress, self._level, number)
        once.body, once.orelse = [*redone, *self.of(body)], [loop]
        return once  # type: ignore[no-any-return]

    def _substituted(self, rest: list[ast.stmt]) -> list[ast.stmt]:
        """The statements with the substitutes in place. The failed one may be behind lines that an edit has added."""
        for substitute in self._substitutes:
            old = _spelled(substitute.text, syntax.own_nodes(rest))[0]
            rest = list(map(_Replace(old, self._code_for(substitute, old)).visit, rest))
        return rest

    def _code_for(self, substitute: Substitute, old: ast.expr) -> ast.expr:
        _, way, key, device = substitute
        if way == "receiver":
            return syntax.receiver(old) or old
        code = f"call({self._level})()" if way == "call" else f"argument({key!r}, {device!r})"
        return _at(old, _expression(f"{HANDLE}.{code}"))


class _Replace(ast.NodeTransformer):
    """Puts one node in the place of another."""

    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self._old, self._new = old, new

    def visit(self, node: ast.AST) -> Any:
        return self._new if node is self._old else self.generic_visit(node)


class _DropGlobals(ast.NodeTransformer):
    """Takes out `global` statements. They have been put at the top, and may not be said again after a use."""

    def visit_Global(self, node: ast.Global) -> ast.stmt:
        return ast.copy_location(ast.Pass(), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        return node


def _other_items(source: ast.expr, progress: LoopProgress, level: int, number: int) -> ast.expr:
    """A loop's source, without the items that it has given. `number` is its place among the loops of its level."""
    padded = ((text, "pad", (progress.begun,)) for text in progress.iterators)
    reshuffled = ((text, "reshuffle", (level, number, text)) for text, _ in progress.shuffles)
    for text, method, given in chain(padded, reshuffled):
        for node in _spelled(text, ast.walk(source)):
            source = _Replace(node, _through(method, node, *given)).visit(source)
    return _through("skip", source, progress.begun)


def _spelled(text: str, nodes: Iterable[ast.AST]) -> list[ast.expr]:
    return [node for node in nodes if isinstance(node, ast.expr) and ast.unparse(node) == text]


def _through(method: str, items: ast.expr, *given: object) -> ast.expr:
    """A call of a method of the `Continuation`, with `items` as its last argument."""
    call: Any = _at(items, _expression(f"{HANDLE}.{method}{given}"))
    call.args.append(items)
    return call  # type: ignore[no-any-return]


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _at(place: ast.AST, made: _Node) -> _Node:
    for node in ast.walk(made):
        ast.copy_location(node, place)
    return made


def _append_to_files(opened: ast.With) -> None:
    """Make a `with` append to its files, so that what the skipped statements have written stays."""
    calls = [node for item in opened.items for node in ast.walk(item) if isinstance(node, ast.Call)]
    for call, mode in ((call, mode) for call in calls if (mode := _writing_mode(call))):
        appending = _at(mode, _expression(f"({ast.unparse(mode)}).replace('w', 'a').replace('x', 'a')"))
        _Replace(mode, appending).visit(call)


def _writing_mode(call: ast.Call) -> ast.expr | None:
    """The argument that may tell a call such as `open` to empty its file."""
    if isinstance(call.func, ast.Name) and call.func.id == "open":
        return syntax.argument(call, 1, "mode")
    given = [*call.args[:2], syntax.keyword(call, "mode")]
    return next(
        (mode for mode in given if isinstance(mode, ast.Constant) and _WRITING.fullmatch(str(mode.value))), None
    )


def _wraps_a_file(statement: ast.stmt, opened: ast.With) -> bool:
    """Whether a statement is like `rows = csv.writer(file)`. That has to run again, since the error closed its file."""
    files = syntax.stored_names(node for item in opened.items for node in ast.walk(item))
    is_writer = isinstance(statement, ast.Assign) and syntax.called_name(statement.value) in FILE_WRITERS
    return is_writer and bool(files & syntax.names_in(statement))
