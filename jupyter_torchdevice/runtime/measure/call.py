"""Turn the text of a call into a function of no arguments, which can be run many times."""

import ast
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch

from ...source import syntax
from ..observe import devices, read, tensors
from ..observe.expressions import evaluate, look_up
from ..observe.reach import reachable

# Their parts can be evaluated apart, unlike those of a comprehension, a lambda or a conditional.
_SEPARABLE = (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Tuple, ast.List, ast.Dict)


class BadCall(Exception):
    """The text is not a call, or its arguments cannot be evaluated."""


@dataclass(frozen=True)
class PreparedCall:
    """A call whose arguments have been evaluated. They are among the global variables of `function`."""

    text: str
    function: FunctionType
    spellings: dict[str, str]  # how the user wrote the value of each variable that was made up for it


def prepare(text: str, namespace: dict[str, Any]) -> PreparedCall:
    """Evaluate the arguments of a call once. One that calls a model, as in `loss(model(x), y)`, stays in the call."""
    try:
        call = ast.parse(text.strip().removesuffix(";"), mode="eval").body
    except SyntaxError:
        call = None
    if not isinstance(call, ast.Call):
        raise BadCall("Give it a call, as in `%torchdevice compare model(x)`.")
    written, evaluator = ast.unparse(call), _ArgumentEvaluator(dict(namespace))
    function = eval(f"lambda: {ast.unparse(evaluator.visit_call(call))}", evaluator.scope)
    return PreparedCall(written, function, evaluator.spellings)


class _ArgumentEvaluator(ast.NodeTransformer):
    """Replaces each part of a call that runs no model with a variable of `scope` that holds its value."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self.scope = scope
        self.spellings: dict[str, str] = {}

    def visit_call(self, call: ast.Call) -> ast.Call:
        if isinstance(call.func, ast.Attribute) and not read.is_a(look_up(call.func, self.scope), torch.nn.Module):
            self.generic_visit(call.func)  # a method is looked up on the copy of its object
        else:
            call.func = self.visit(call.func)
        call.args, call.keywords = list(map(self.visit, call.args)), list(map(self.visit, call.keywords))
        return call

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.expr) or isinstance(node, ast.Starred):
            return self.generic_visit(node)
        if any(map(self._calls_a_model, ast.walk(node))):
            if isinstance(node, ast.Call):
                return self.visit_call(node)
            return self.generic_visit(node) if isinstance(node, _SEPARABLE) else node
        return self._evaluated(node)

    def _calls_a_model(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        if (called := look_up(node.func, self.scope)) is read.UNKNOWN:  # it may be a comprehension's variable
            return syntax.root_name(node) not in self.scope and syntax.is_path(node.func)
        modules = (part for part in reachable([called], through_code=True) if read.is_a(part, torch.nn.Module))
        return any(module is called or tensors.own_weights(module) for module in modules)

    def _evaluated(self, node: ast.expr) -> ast.Name:
        spelling = ast.unparse(node)
        try:
            value = evaluate(node, self.scope)
        except Exception as error:
            raise BadCall(f"`{spelling}` fails with {type(error).__name__}: {error}") from None
        name = f"__{'device' if devices.device_named(value) else 'value'}{len(self.spellings)}"
        self.scope[name], self.spellings[name] = value, spelling
        return ast.Name(name, ast.Load())
