"""Where a re-run starts, and what it will repeat."""

import ast
from collections.abc import Iterable
from functools import cached_property

from ..live import read
from ..locate.scopes import Site
from ..locate.values import is_module
from ..source import syntax
from .plan import Inquiry

_TRAINING = frozenset("step backward fit fine_tune fit_one_cycle fit_flat_cos fit_sgdr lr_find partial_fit".split())
_MUTATING = frozenset("append extend insert pop remove add update write mkdir".split())
# A cell that took longer than this is worth not repeating.
_LONG_SECONDS = 5.0


class Replay:
    def __init__(self, inquiry: Inquiry, top: Site) -> None:
        self.inquiry, self.top = inquiry, top
        self.failed = top.document.top_statement_of(top.node)
        statements = top.document.statements
        self.earlier = statements[: statements.index(self.failed)]
        self._verdicts: dict[str, bool] = {}

    @cached_property
    def resume_at(self) -> ast.stmt | None:
        """The statement to start from, unless the whole cell can safely run again."""
        slow = self.inquiry.failure.seconds > _LONG_SECONDS or len(self.earlier) > 500
        if not (slow or self.has_trained or self.trains(self.earlier) or self._has_side_effects()):
            return None
        # `total = 0` belongs to the loop that adds to it.
        start = len(self.earlier)
        while start and _is_fresh_start(self.earlier[start - 1], self.failed):
            start -= 1
        return [*self.earlier, self.failed][start] if start else None

    @property
    def warning(self) -> str:
        line = self.failed.lineno
        if self.has_trained:
            return (
                f"The statement at line {line} had already taken optimizer steps. "
                f"The re-run repeats them, from the current weights."
            )
        changed = _changed_names(self._done_in_failed()) - _bound_names(self._repeated())
        if changed:
            return (
                f"The statement at line {line} had already changed {', '.join(sorted(changed))}, and the "
                f"re-run does so again."
            )
        return ""

    def _repeated(self) -> list[ast.stmt]:
        statements = [*self.earlier, self.failed]
        return statements[statements.index(self.resume_at) :] if self.resume_at else statements

    def _done_in_failed(self, site: Site | None = None) -> list[ast.AST]:
        """What has run of the statement that failed."""
        site = site or self.top
        code = syntax.body_of(site.scope.function) if site.scope.function else [self.failed]
        laps = [
            part
            for part in site.document.lineage(site.node)
            if isinstance(part, ast.For | ast.While) and self._has_lapped(site, part)
        ]
        whole = {node for loop in laps for node in ast.walk(loop)}
        return [
            node
            for node in syntax.own_nodes(code)
            if node in whole or (isinstance(node, syntax.Node) and syntax.end(node) <= syntax.start(site.node))
        ]

    def _has_lapped(self, site: Site, loop: ast.For | ast.While) -> bool:
        if isinstance(loop, ast.For):
            counters = [value for name in syntax.names_in(loop.target) if type(value := site.scope.real(name)) is int]
            from_one = any(isinstance(n, ast.Call) and len(n.args) > 1 for n in ast.walk(loop.iter))
            if counters:
                return max(counters) > from_one
        return self.inquiry.failure.seconds > _LONG_SECONDS

    @cached_property
    def has_trained(self) -> bool:
        frames = self.inquiry.failure.frames
        counts = (
            read.attribute(frame.f_locals.get("self"), "train_iter")
            for frame in frames
            if frame.f_code.co_name == "fit"
        )
        if any(type(count) is int and count for count in counts):
            return True
        return any(
            self._is_training(node, stepping=True)
            for site in self.inquiry.failure.sites
            for node in self._done_in_failed(site)
        )

    def trains(self, statements: Iterable[ast.AST]) -> bool:
        return any(map(self._is_training, syntax.own_nodes(statements)))

    def _is_training(self, node: ast.AST, stepping: bool = False) -> bool:
        name = syntax.called_name(node)
        if name == "train" and (owner := syntax.receiver(node)):  # a Trainer's, not a module's change of mode
            value = self.inquiry.forecast.peek(self.top.at(owner))
            return value is not read.UNKNOWN and not is_module(value)
        return (name in _TRAINING and not (stepping and name == "backward")) or (
            bool(name) and self._function_trains(name)
        )

    def _function_trains(self, name: str) -> bool:
        if name not in self._verdicts:
            self._verdicts[name] = False
            nodes = (node for cell in self.inquiry.trail.cells for node in cell.nodes_mentioning(f"def {name}("))
            bodies = [
                node.body
                for node in nodes
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name
            ]
            if (
                not bodies
                and (scope := self.inquiry.forecast.scope_for(self.top.scope.real(name), None))
                and scope.function
            ):
                bodies = [syntax.body_of(scope.function)]  # type: ignore[list-item]
            self._verdicts[name] = any(map(self.trains, bodies))
        return self._verdicts[name]

    def _has_side_effects(self) -> bool:
        """Whether the earlier statements change something that they do not first make afresh."""
        fresh: set[str] = set()
        for statement in self.earlier:
            made = _bound_names([statement])
            reused = made & syntax.names_in(getattr(statement, "value", None) or ast.Pass())
            if (_changed_names(syntax.own_nodes([statement])) - made | reused) - fresh:
                return True
            fresh |= made
        return False


def _bound_names(statements: Iterable[ast.stmt]) -> set[str]:
    targets = (
        node.targets if isinstance(node, ast.Assign) else [node.target]
        for node in syntax.own_nodes(statements)
        if isinstance(node, ast.Assign | ast.For)
    )
    return syntax.stored_names(node for group in targets for target in group for node in ast.walk(target))


def _changed_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        method = syntax.called_name(node)
        if isinstance(node, ast.AugAssign):
            names.add(syntax.root_name(node.target))
        elif syntax.receiver(node) and (method in _MUTATING or (method.endswith("_") and method != "requires_grad_")):
            names.add(syntax.root_name(node))
    return names - {"", "torch", "nn", "np"}


def _is_fresh_start(statement: ast.stmt, loop: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign) or any(
        isinstance(node, ast.Name | ast.Call) for node in ast.walk(statement.value)
    ):
        return False
    return bool(_bound_names([statement]) & _changed_names(syntax.own_nodes([loop])))
