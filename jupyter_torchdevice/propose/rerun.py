"""Where a re-run starts, and what it will repeat."""

import ast
from collections.abc import Iterable
from functools import cached_property

from ..locate.scopes import Site
from ..locate.values import is_module
from ..runtime.libraries import fastai
from ..runtime.live import read
from ..source import syntax
from .plan import Inquiry

_GRADIENTS = ("backward", "grad")
_TRAINING = (*_GRADIENTS, *"step fit fine_tune fit_one_cycle fit_flat_cos fit_sgdr lr_find partial_fit".split())
_MUTATING = frozenset(
    "append extend insert pop popleft remove add update write mkdir add_module register_forward_hook add_cb".split()
)
# A cell that took longer than this is worth not repeating.
_LONG_SECONDS = 5.0


class Replay:
    def __init__(self, inquiry: Inquiry, top: Site) -> None:
        self.inquiry, self.top = inquiry, top
        self._verdicts = dict.fromkeys(_TRAINING, True)  # whether a call by each name trains
        self.failed = top.document.top_statement_of(top.node)
        self.earlier = top.document.statements_before(self.failed)
        around = [part for part in top.document.lineage(top.node) if isinstance(part, ast.stmt)]
        for inner in reversed(around[:-1]):
            if not self._can_be_resumed_at(inner):
                break
            self.failed, self.earlier = inner, self.earlier + top.document.statements_before(inner)

    def _can_be_resumed_at(self, inner: ast.stmt) -> bool:
        """Whether the failed statement can be entered half-way, as `if __name__ == "__main__":` can."""
        match self.failed:
            case ast.With(items) if any(item.optional_vars for item in items):  # its file, say, would be opened anew
                return self.trains(self.top.document.statements_before(inner))
            case ast.Try(body):
                return inner in body
        return isinstance(self.failed, ast.If | ast.With)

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
        opening = f"The statement at line {self.failed.lineno} had already"
        if self.has_trained:
            return f"{opening} taken optimizer steps. The re-run repeats them, from the current weights."
        changed = _changed_names(self._done_at(self.top)) - _bound_names(self._repeated())
        return f"{opening} changed {', '.join(sorted(changed))}, and the re-run does so again." if changed else ""

    def _repeated(self) -> list[ast.stmt]:
        statements = [*self.earlier, self.failed]
        return statements[statements.index(self.resume_at) :] if self.resume_at else statements

    def _done_at(self, site: Site) -> list[ast.AST]:
        """What has run of the failed statement, or of a function that it is in the middle of."""
        code = syntax.body_of(site.scope.function) if site.scope.function else [self.failed]
        loops = (part for part in site.document.lineage(site.node) if isinstance(part, ast.For | ast.While))
        lapped = {node for loop in loops if self._has_lapped(site, loop) for node in ast.walk(loop)}
        nodes = (node for node in syntax.own_nodes(code) if isinstance(node, syntax.Node))
        return [node for node in nodes if node in lapped or syntax.end(node) <= syntax.start(site.node)]

    def _has_lapped(self, site: Site, loop: ast.For | ast.While) -> bool:
        """A loop's counter tells, and failing that the time that the cell took."""
        if isinstance(loop, ast.For):
            counters = [value for name in syntax.names_in(loop.target) if type(value := site.scope.real(name)) is int]
            has_start = any(isinstance(node, ast.Call) and len(node.args) > 1 for node in ast.walk(loop.iter))
            if counters:
                return max(counters) > (1 if has_start else 0)  # as in `range(1, epochs + 1)`
        return self.inquiry.failure.seconds > _LONG_SECONDS

    @cached_property
    def has_trained(self) -> bool:
        """Whether the failed statement had changed any weights. A backward pass alone has not."""
        failure = self.inquiry.failure
        done = (node for site in failure.sites for node in self._done_at(site))
        steps = (node for node in done if syntax.called_name(node) not in _GRADIENTS)
        return fastai.has_stepped(failure.frames) or any(map(self._is_training, steps))

    def trains(self, statements: Iterable[ast.AST]) -> bool:
        return any(map(self._is_training, syntax.own_nodes(statements)))

    def _is_training(self, node: ast.AST) -> bool:
        name = syntax.called_name(node)
        if name == "train" and (owner := syntax.receiver(node)):  # a Trainer's, not a module's change of mode
            value = self.inquiry.value(self.top, owner)
            return value is not read.UNKNOWN and not is_module(value)
        if name and name not in self._verdicts:
            self._verdicts[name] = False  # in case it calls itself
            self._verdicts[name] = any(self.trains(syntax.body_of(one)) for one in self._functions_called(name))
        return self._verdicts.get(name, False)

    def _functions_called(self, name: str) -> list[syntax.Function]:
        """Every function and method of that name in the cells; or else the one from the user's own file."""
        nodes = (node for cell in self.inquiry.trail.cells for node in cell.nodes_mentioning(f"def {name}("))
        if found := [one for one in nodes if isinstance(one, syntax.Function) and getattr(one, "name", "") == name]:
            return found
        scope = self.inquiry.forecast.scope_for(self.top.scope.real(name), None)
        return [scope.function] if scope and scope.function else []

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
    targets: list[ast.expr] = []
    for node in syntax.own_nodes(statements):
        if isinstance(node, ast.Assign | ast.For):
            targets += node.targets if isinstance(node, ast.Assign) else [node.target]
    return syntax.stored_names(syntax.own_nodes(targets))


def _changed_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        method = syntax.called_name(node)
        if isinstance(node, ast.AugAssign):
            names.add(syntax.root_name(node.target))
        elif isinstance(node, ast.Assign):  # as in `data["x"] = data["x"] / 2`
            parts = (one for one in node.targets if isinstance(one, ast.Attribute | ast.Subscript))
            names |= set(map(syntax.root_name, parts)) & syntax.names_in(node.value)
        elif isinstance(node, ast.Call) and method == "next" and node.args and syntax.is_path(node.args[0]):
            names.add(syntax.root_name(node.args[0]))
        elif syntax.receiver(node) and (method in _MUTATING or (method.endswith("_") and method != "requires_grad_")):
            names.add(syntax.root_name(node))
    return names - {"", "torch", "nn", "np"}


def _is_fresh_start(statement: ast.stmt, loop: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign) or syntax.names_in(statement.value):
        return False
    return bool(_bound_names([statement]) & _changed_names(syntax.own_nodes([loop])))
