"""Carry on from the failure in the mind's eye, to meet the strays that the cell has not reached yet."""

import ast
from collections.abc import Iterator
from functools import reduce
from types import FunctionType
from typing import Any

from ..runtime.libraries import lightning
from ..runtime.live.read import UNKNOWN
from ..source import syntax
from .callees import passed_to
from .calls import Calls
from .evaluate import Observer, truth
from .failure import Failure
from .scopes import Scope, Site
from .values import Many, Operand, Operation, either, is_tensor


class Forecast(Calls):
    """Statements. Each loop body is read once, and both ways of a branch that cannot be decided."""

    def __init__(self, failure: Failure, failing: Site | None = None) -> None:
        super().__init__(failure)
        self.failing = failing
        self.returned = {}
        self._called_directly: set[Scope] = set()
        for module, device in lightning.homes(failure.frames):
            self.placement.assume(module, device)
        for site in failure.sites:
            self._link_arguments(site.scope)

    def _link_arguments(self, scope: Scope) -> None:
        """Note which expression each parameter came from, if the caller called this very function."""
        caller = scope.caller
        if caller and scope.function and isinstance(caller.node, ast.Call):
            callee = self.peek(caller.at(caller.node.func))
            if (entered := self.scope_for(callee, caller)) and entered.function is scope.function:
                self._called_directly.add(scope)
                scope.passed = passed_to(scope.function, caller.node, takes_self=type(callee) is not FunctionType)

    def run(self, observer: Observer) -> None:
        """Tell `observer` of each operation, from the failing one to the end of the cell."""
        assert self.failing
        self.observer = observer
        started = {site.scope: site.scope.statement for site in self.failing.stack()}
        variables = {scope: dict(scope.variables) for scope in started}
        for site in self.failing.stack():
            result = self._resume(site)
            if caller := site.scope.caller:
                self.returned[caller] = result if site.scope in self._called_directly else UNKNOWN
        self.observer = None
        for scope, statement in started.items():  # the frames are shared with other forecasts
            scope.statement, scope.variables = statement, variables[scope]

    def _resume(self, site: Site) -> Any:
        scope, returns = site.scope, list[Any]()
        if isinstance(scope.function, ast.Lambda):
            return self.value(site.at(scope.function.body))
        for statement in _rest(site):
            if self._statement(site.at(statement), returns):
                break
        return self._merged(returns)

    def run_function(self, scope: Scope) -> Any:
        assert scope.function
        if isinstance(scope.function, ast.Lambda):
            return self.value(Site(scope, scope.function.body))
        returns: list[Any] = []
        self._block(scope, scope.function.body, returns)
        yields = [node for node in syntax.own_nodes(scope.function.body) if isinstance(node, ast.Yield) and node.value]
        if yields and yields[0].value:
            return Many([self.peek(Site(scope, yields[0].value))])
        return self._merged(returns)

    def rehearse(self, scope: Scope) -> None:
        """Fill in a function's variables, with no observer told."""
        saved = self.observer, dict(self.stored)
        self.observer = None
        self.run_function(scope)
        self.observer, self.stored = saved

    def _merged(self, values: list[Any]) -> Any:
        return reduce(lambda first, second: either(first, second, self.placement), values) if values else None

    def _block(self, scope: Scope, statements: list[ast.stmt], returns: list[Any]) -> bool:
        return any(self._statement(Site(scope, statement), returns) for statement in statements)

    def _statement(self, site: Site, returns: list[Any]) -> bool:
        """Read one statement, and say whether it surely leaves the function."""
        assert isinstance(site.node, ast.stmt)
        if self.fuel < 0:
            return True
        scope = site.scope
        scope.statement = site.node
        match node := site.node:
            case ast.Assign() | ast.AnnAssign() if node.value:
                (source,) = self.operands(site, node.value)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self.assign(site.at(target), source.value, source)
            case ast.AugAssign():
                old, source = self.operands(site, node.target, node.value)
                result = self.compute(site, (old, source), written=old if is_tensor(old.value) else None)
                if not is_tensor(old.value) and not isinstance(node.target, ast.Subscript):
                    self.assign(site.at(node.target), result)
            case ast.Return():
                returns.append(node.value and self.value(site.at(node.value)))
                return True
            case ast.Raise():
                return True
            case ast.If():
                return self._branch(site, node, returns)
            case ast.For() | ast.AsyncFor():
                self.assign(site.at(node.target), self.element(self.value(site.at(node.iter))))
                self._block(scope, node.body, returns)
            case ast.While():
                self.value(site.at(node.test))
                self._block(scope, node.body, returns)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    self.value(site.at(item.context_expr))
                    if item.optional_vars:
                        self.assign(site.at(item.optional_vars), UNKNOWN)
                return self._block(scope, node.body, returns)
            case ast.Try():
                self._block(scope, node.body + node.orelse + node.finalbody, returns)
            case ast.Expr() | ast.Assert():
                self.value(site.at(node.value if isinstance(node, ast.Expr) else node.test))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.assign(site.at(ast.Name(node.name)), UNKNOWN)
        return False

    def _branch(self, site: Site, node: ast.If, returns: list[Any]) -> bool:
        scope = site.scope
        if (verdict := truth(self.value(site.at(node.test)))) is not None:
            return self._block(scope, node.body if verdict else node.orelse, returns)
        before = dict(scope.variables), dict(self.stored)
        outcomes = []
        for block in (node.body, node.orelse):
            scope.variables, self.stored = dict(before[0]), dict(before[1])
            if not self._block(scope, block, returns):
                outcomes.append((scope.variables, self.stored))
        if len(outcomes) == 2:
            (first, stored), (second, _) = outcomes
            scope.variables = {name: self._one_of(value, second.get(name, UNKNOWN)) for name, value in first.items()}
            self.stored = stored | {
                key: (owner, self._one_of(value, stored[key][1]) if key in stored else value)
                for key, (owner, value) in self.stored.items()
            }
        elif outcomes:
            scope.variables, self.stored = outcomes[0]
        return not outcomes

    def _one_of(self, first: Any, second: Any) -> Any:
        return second if first is UNKNOWN else first if second is UNKNOWN else either(first, second, self.placement)

    def operation(self) -> Operation | None:
        """The failing operation alone."""
        assert self.failing
        seen: list[Operation] = []
        variables, self.observer = dict(self.failing.scope.variables), seen.append
        function = self.failing.scope.function
        if isinstance(function, ast.Lambda):
            self.value(self.failing.at(function.body))
        else:
            self._statement(self.failing.at(self.failing.statement), [])
        self.failing.scope.variables, self.failing.scope.statement = variables, self.failing.statement
        self.observer, self.stored = None, {}
        if found := next((operation for operation in seen if operation.failed), None):
            return found
        if not isinstance(call := self.failing.node, ast.Call):
            return None
        nodes = filter(None, [syntax.receiver(call), *syntax.arguments(call)])  # it was followed into, not observed
        operands = tuple(self.operand(self.failing.at(node)) for node in nodes)
        return Operation(self.failing, operands, "other", failed=True)

    def operand(self, site: Site) -> Operand:
        return Operand(site, self.peek(site))


def _rest(site: Site) -> Iterator[ast.stmt]:
    """The statement at `site`, and all that would run after it in its function or cell."""
    yield site.statement
    for part in site.document.lineage(site.statement):
        if part is site.scope.function:
            return
        if isinstance(part, ast.stmt):
            block = site.document.block_of(part)
            yield from block[block.index(part) + 1 :]
