"""Decides whether a loader whose first batch failed can start again, with another batch in that one's place."""

import ast
from itertools import takewhile

from ..flow.analysis import Analysis
from ..flow.graph import Call, Operation
from ..flow.values import Frame
from ..source import syntax
from ..source.site import Site
from .progress import Progress, is_under

_UNCHANGING = ("constant", "device", "library")


class FirstBatch:
    """What the first iteration of a loop had made from its item by the time of the failure."""

    def __init__(self, analysis: Analysis, progress: Progress, index: int) -> None:
        assert analysis.evidence.failure
        self._loop, level, _ = progress.statements[index]
        frame, node = analysis.evidence.failure.frames[level], self._loop.node
        self._flow, self._variables = analysis.flow, analysis.evidence.variables | frame.variables
        assert isinstance(node, ast.For)
        self._progress, self._source, self._body = progress, self._loop.at(node.iter), node.body
        finished = [line for line in node.body if syntax.end(line) <= syntax.start(frame.site.node)]
        self._uses = lines_using(node.target, finished)
        self.lines = [*map(self._loop.at, self._uses)]  # they run again with the new batch
        self._others = [line for line in finished if line not in self._uses]
        self._names = syntax.names_in(node.target) | syntax.stored_names(syntax.own_nodes(self._uses))

    def is_replaceable(self) -> bool:
        """Whether the loop is over a loader, and the batch has only been used by lines that can run again."""
        is_loading = any(effect.sort == "loading" and self._source.covers(effect.site) for effect in self._flow.effects)
        is_used_elsewhere = any(self.is_used_by(self._loop.at(line)) for line in self._others)
        return is_loading and not is_used_elsewhere and all(map(self._can_run_again, self._uses))

    def is_used_by(self, statement: Site) -> bool:
        """Whether a statement, or a function that it calls, mentions a variable that was made from the batch."""
        events: list[Call | Operation] = [*self._flow.calls, *self._flow.operations]
        frames = {event.frame for event in events if is_under(event, statement)}
        called = (frame for inner in frames for frame in takewhile(self._is_deeper, inner.stack()))
        functions = {frame.function for frame in called if frame.function}
        return any(self._names & names for names in (syntax.names_in(statement.node), *map(_free_names, functions)))

    def _is_deeper(self, frame: Frame) -> bool:
        return frame.function is not self._loop.document.function_of(self._loop.node)

    def _can_run_again(self, line: ast.stmt) -> bool:
        """Whether a line only assigns variables, from the batch and from things that are as they were."""
        site, nodes = self._loop.at(line), [node for node in ast.walk(line) if isinstance(node, ast.Name)]
        read = {node.id for node in nodes if isinstance(node.ctx, ast.Load)}
        read -= self._uses[line] | _comprehension_variables(line)
        if not isinstance(line, ast.Assign) or read & syntax.stored_names([*nodes, *syntax.own_nodes(self._others)]):
            return False
        if any(effect.sort != "random" and is_under(effect, site) for effect in self._flow.effects):
            return False
        reads_objects = any(name in self._variables and self._variables[name].sort not in _UNCHANGING for name in read)
        return not (reads_objects and any(map(self._has_changed_something, self._body[self._body.index(line) :])))

    def _has_changed_something(self, line: ast.stmt) -> bool:
        done = (effect for effect in self._flow.effects if self._progress.index_at(effect.time) is not None)
        return any(effect.sort in ("step", "change") and is_under(effect, self._loop.at(line)) for effect in done)


def lines_using(target: ast.expr, lines: list[ast.stmt]) -> dict[ast.stmt, set[str]]:
    """The lines that read a loop's item or something made from it, each with the variables that are such by then."""
    names, found = syntax.names_in(target), {}
    for line in lines:
        if names & syntax.names_in(line):
            found[line] = names
            names = names | syntax.stored_names(ast.walk(line))
    return found


def _free_names(function: syntax.Function) -> set[str]:
    return syntax.names_in(function) - syntax.local_names(function) - {*syntax.all_parameters(function)}


def _comprehension_variables(line: ast.stmt) -> set[str]:
    clauses = (node for node in ast.walk(line) if isinstance(node, ast.comprehension))
    return {name for clause in clauses for name in syntax.names_in(clause.target)}
