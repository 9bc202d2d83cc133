"""Take back the first half of an update, which has run by the time that `total += stray` fails.

That is a tensor's scaling, as in `average *= decay`; or a tally, as in `count += 1`, `rate *= 0.9` or `seen.append(y)`.
"""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile

from ...model.actions import TakeBack
from ...model.evidence import Attribute, Evidence, Observed, Path
from ...source import syntax
from ...source.site import Site

Variables = dict[str, Observed]
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}


def reversible(evidence: Evidence, restart: ast.stmt) -> Iterator[tuple[Site, TakeBack]]:
    """The changes of a known amount that surely ran on the way from the statement `restart` to the failure."""
    frames = evidence.failure.frames if evidence.failure else ()
    functions = [one.site.document.function_of(one.site.node) for one in frames]
    names = [getattr(one, "name", "<lambda>") if one else "" for one in functions]
    for frame, function, name in zip(frames, functions, names, strict=True):
        site, variables = frame.site, evidence.variables | frame.variables
        if names.count(name) > 1:  # the live frame could not be told from its namesake
            continue
        rebound: set[str] = set()  # since the statement ran, so that what it read is no longer there to see
        for node in _just_run(site, function or restart):
            found = _scaling(node, variables) or _tally(node, variables)
            if found and rebound.isdisjoint(_paths_in(node)):
                yield site.at(node), replace(found, function=name)
            stored = filter(syntax.is_stored, syntax.own_nodes([node]))
            if not found:
                rebound.update(map(syntax.root_name, stored))
            elif found.how != "scale":
                rebound.update(map(ast.unparse, stored))


def _paths_in(node: ast.AST) -> set[str]:
    return {ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute | ast.Subscript)}


def _just_run(failing: Site, limit: ast.AST) -> Iterator[syntax.Node]:
    """Latest first: the calls that a failing one is chained to, and the statements above it in each block."""
    around = list(takewhile(lambda part: part is not limit, failing.document.lineage(failing.node)))
    for part in around:
        if (owner := syntax.receiver(part)) and owner not in around:
            yield owner
        elif isinstance(part, ast.stmt):
            above = reversed(failing.document.statements_before(part))
            yield from (one.value if isinstance(one, ast.Expr) else one for one in above)


def _scaling(node: ast.AST, variables: Variables) -> TakeBack | None:
    match node:
        case ast.AugAssign(target, ast.Mult(), given) | ast.Call(ast.Attribute(target, "mul_"), [given]):
            factor = _number(given, variables)
        case ast.AugAssign(target, ast.Div(), given) | ast.Call(ast.Attribute(target, "div_"), [given], []):
            factor = (divisor := _number(given, variables)) and 1 / divisor
        case _:
            return None
    path, seen = _look_up(target, variables)
    # A tensor that is no leaf has the scaling in its graph too.
    can_divide = seen and seen.sort == "tensor" and seen.is_leaf and "float" in str(seen.dtype)
    return TakeBack(path, "scale", factor) if factor and can_divide else None


def _tally(node: ast.AST, variables: Variables) -> TakeBack | None:
    match node:
        case ast.AugAssign(target, sign, given) if ast.unparse(target) not in _paths_in(given):
            path, now, amount = _look_up(target, variables)[0], _number(target, variables), _number(given, variables)
            if now is not None and amount and isinstance(sign, ast.Add | ast.Sub):
                return TakeBack(path, "add", amount if isinstance(sign, ast.Add) else -amount)
            if type(now) is float and amount and isinstance(sign, ast.Mult):
                return TakeBack(path, "multiply", amount)
        case ast.Call(ast.Attribute(target, "append"), [_]):
            path, seen = _look_up(target, variables)
            if seen and seen.types == ("builtins.list",) and seen.size:
                return TakeBack(path, "append")
    return None


def _look_up(node: ast.expr, variables: Variables) -> tuple[Path, Observed | None]:
    match node:
        case ast.Name(name):
            return (name,), variables.get(name)
        case ast.Attribute(owner, name):
            path, seen = _look_up(owner, variables)
            if seen and seen.sort == "tensor" and name == "data":
                return path, seen
            return (*path, Attribute(name)), seen and seen.members.get(name)
        case ast.Subscript(owner, index) if isinstance(key := _constant(index, variables), str | int):
            path, seen = _look_up(owner, variables)
            return (*path, key), seen and seen.items.get(key)
    return (), None


def _constant(node: ast.expr, variables: Variables) -> object:
    if isinstance(node, ast.Constant):
        return node.value
    _, seen = _look_up(node, variables)
    return seen.value if seen and seen.sort == "constant" else None


def _number(node: ast.expr, variables: Variables) -> float | None:
    if isinstance(node, ast.BinOp) and (combine := _ARITHMETIC.get(type(node.op))):
        left, right = _number(node.left, variables), _number(node.right, variables)
        return None if left is None or right is None else combine(left, right)
    return value if isinstance(value := _constant(node, variables), int | float) else None
