"""Who a call is to: PyTorch, a library that wants host memory, or a function of the user's own."""

import ast
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from ..runtime import private
from ..runtime.live import read
from ..runtime.live.read import UNKNOWN
from ..source import syntax
from .evaluate import Evaluator
from .scopes import Scope, Site
from .values import HOST, HOST_PACKAGES, Operand, is_module


def package_behind(obj: object) -> str:
    """The top-level package that a module, class, function or instance is from."""
    if type(obj) is MethodType:
        obj = obj.__func__
    if read.is_a(obj, ModuleType):
        name = read.fields(obj).get("__name__")
    elif type(obj) in (FunctionType, BuiltinFunctionType):
        name = obj.__module__
    else:
        return read.package_of(obj if read.is_a(obj, type) else type(obj))
    return name.partition(".")[0] if type(name) is str else ""


class Callees(Evaluator):
    def is_host(self, site: Site, function: ast.expr) -> bool:
        """Whether a function belongs to a library that reads only host memory."""
        found = self.peek(site.at(function))
        is_nameless = found is UNKNOWN or not package_behind(found)  # as a compiled method, such as np.random.rand, is
        if is_nameless and isinstance(function, ast.Attribute):
            return self.is_host(site, function.value)
        return found is HOST or package_behind(found) in HOST_PACKAGES

    def is_torch(self, site: Site) -> bool:
        """Whether a call is of one of PyTorch's functions or classes, as opposed to a method."""
        if not isinstance(site.node, ast.Call):
            return False
        owner = syntax.receiver(site.node)
        found = self.peek(site.at(owner or site.node.func))
        if owner:
            return read.is_a(found, ModuleType) and package_behind(found) == "torch"
        return package_behind(found) == "torch" and not is_module(found) and type(found) is not MethodType

    def scope_for(self, callee: Any, caller: Site | None) -> Scope | None:
        """The scope that a call would open, if `callee` is the user's own. `self` is bound, and nothing else."""
        if read.is_a(callee, torch.nn.Module):
            callee = read.table(callee, private.SUBMODULES).get(private.COMPILED_ORIGINAL, callee)
            callee = read.attribute(callee, "forward")
        elif read.is_a(callee, torch.jit.ScriptFunction):
            callee = read.attribute(callee, private.SCRIPTED_ORIGINAL)
        elif type(callee) not in (FunctionType, MethodType) and not read.is_a(callee, type):
            callee = read.attribute(callee, "__call__")
        bound = [callee.__self__] if type(callee) is MethodType else []
        function = callee.__func__ if type(callee) is MethodType else callee
        for _ in range(4):  # through decorators
            function = read.fields(function).get("__wrapped__", function)
        if type(function) is not FunctionType or not (document := self.failure.document_of(function.__code__)):
            return None
        if not (definition := document.definition_of(function.__code__)):
            return None
        variables = dict.fromkeys((one.arg for one in ast.walk(definition.args) if isinstance(one, ast.arg)), UNKNOWN)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            variables[name] = _closed_over(cell)
        variables.update(zip(syntax.parameters(definition), bound, strict=False))
        return Scope(document, definition, function.__globals__, variables, caller)

    def enter(self, site: Site) -> Scope | None:
        """The scope that the call at `site` would open, with its arguments."""
        assert isinstance(site.node, ast.Call)
        callee = self.peek(site.at(site.node.func))
        operands = [Operand(site.at(node), self.peek(site.at(node))) for node in syntax.arguments(site.node)]
        return self._bind(callee, site, operands)

    def _bind(self, callee: Any, site: Site, operands: list[Operand]) -> Scope | None:
        assert isinstance(site.node, ast.Call)
        if not (scope := self.scope_for(callee, site)) or not scope.function:
            return None
        takes_self = type(callee) not in (FunctionType, torch.jit.ScriptFunction)
        scope.passed = passed_to(scope.function, site.node, takes_self)
        values = {operand.node: operand.value for operand in operands}
        spread = [values[one.value] for one in site.node.keywords if one.arg is None]
        open_ended = spread or any(isinstance(one, ast.Starred) for one in site.node.args)
        for name, default in syntax.defaults(scope.function).items():
            scope.variables[name] = UNKNOWN if open_ended else self.peek(Site(scope, default))
        for key, value in (entry for mapping in spread for entry in read.entries(mapping)):
            if type(key) is str and key in scope.variables:
                scope.variables[key] = value
        scope.variables |= {name: values[node] for name, node in scope.passed.items()}
        return scope

    def run_function(self, scope: Scope) -> Any:
        raise NotImplementedError


def _closed_over(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not yet assigned
        return UNKNOWN


def passed_to(function: syntax.Function, call: ast.Call, takes_self: bool) -> dict[str, ast.expr]:
    """The expression that a call gives to each parameter, where it gives one."""
    names = syntax.parameters(function)[takes_self:]
    given = {name: syntax.argument(call, position, name) for position, name in enumerate(names)}
    given |= {one.arg: syntax.keyword(call, one.arg) for one in function.args.kwonlyargs}
    return {name: node for name, node in given.items() if node}
