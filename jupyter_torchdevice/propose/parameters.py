"""Follow a stray that came in as an argument to its caller, or move it as the function starts."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..locate.bindings import Binding
from ..locate.reads import calls_of
from ..locate.values import Operand, is_module, is_tensor
from ..source import changes, syntax
from .plan import Remedy
from .rebinding import must_be_the_original, rebound

if TYPE_CHECKING:
    from .relocate import Relocation


def parameter(to: "Relocation", stray: Operand, binding: Binding) -> Remedy | None:
    for argument in _arguments_holding(to, stray, binding):
        at_call = replace(to, anchors=tuple(to.inquiry.operand(argument.site, node) for node in _beside(argument)))
        if must_be_the_original(to, stray, binding):
            return at_call.at_source(argument)
        is_global = isinstance(argument.node, ast.Name) and argument.node.id not in argument.site.scope.variables
        if not is_global and (remedy := _on_entry(to, stray, binding)):
            return remedy
        remedy = at_call.at_source(argument) or _on_entry(to, stray, binding)
        # To move a result, one `.to()` on the call is neater than one on each of its arguments.
        if remedy := remedy or (None if to.in_a_result else at_call.mend(argument)):
            if not is_tensor(argument.value):
                to.inquiry.moved.append(argument.value)
            return remedy
    return _on_entry(to, stray, binding)


def _on_entry(to: "Relocation", stray: Operand, binding: Binding) -> Remedy | None:
    """A function that moves other things, or has more callers to come, is the place to move its argument."""
    function, trail = binding.binder, to.inquiry.trail
    if not isinstance(function, ast.FunctionDef) or function.name == "forward" or binding.scope.document.path:
        return None
    first = function.body[min(ast.get_docstring(function) is not None, len(function.body) - 1)]
    calls = list(calls_of(trail, function.name, stray.site))
    more_to_come = len(calls) > 1 and not any(trail.has_run(call) for call in calls if not call.scope.function)
    suits = (syntax.places_anything(function) or more_to_come) and first.lineno > function.lineno
    return rebound(to, stray, binding, changes.insert_before, first) if suits else None


def _arguments_holding(to: "Relocation", stray: Operand, binding: Binding) -> Iterator[Operand]:
    caller = binding.scope.caller
    if not caller or not caller.call:
        return
    if given := binding.scope.passed.get(stray.site.text):
        yield Operand(caller.at(given), stray.value)
        return
    # Through `**batch`, a decorator or a library's wrapper, it is still the same object.
    leaves = to.inquiry.placement.leaves
    wanted = set(map(id, leaves(stray.value)))
    for argument in (to.inquiry.operand(caller, node) for node in syntax.arguments(caller.call)):
        if not is_module(argument.value) and wanted.intersection(map(id, leaves(argument.value))):
            yield argument


def _beside(argument: Operand) -> list[ast.expr]:
    """The callee, and the call's other arguments."""
    around = argument.site.document.lineage(argument.node)
    call = next(part for part in around if isinstance(part, ast.Call) and part is not argument.node)
    return [node for node in (call.func, *syntax.arguments(call)) if node is not argument.node]
