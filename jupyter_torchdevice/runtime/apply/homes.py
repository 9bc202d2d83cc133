"""Which device a variable is on, and which it would be on after some statements."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from ...model.machine import is_accelerator
from ...source import syntax
from .. import private
from ..live import devices, read, tensors
from ..live.read import Field

# A variable's name, and then the attributes and keys that lead on from it.
Path = tuple[Any, ...]
# Among the homes, where a tensor is made if no device is given. No variable has this name.
DEFAULT = ""

_LEAVING = {"cpu": "cpu", "cuda": "cuda:0", "xpu": "xpu:0", "from_numpy": "cpu"}
_PLAIN = frozenset("item tolist numpy len int float range shape size dim ndim numel dtype".split())
_DEEPEST_CALL = 4


def home_of(value: object) -> str | None:
    """Where a tensor or a model is, or what a device or an object's own `device` says."""
    for _, part in tensors.contents(value):
        if read.is_a(part, torch.Tensor):
            return tensors.device_of(part)
        for given in (part, read.attribute(part, "device")):
            if device := devices.device_named(given):
                return device
    return None


def homes_of(namespace: Mapping[str, object]) -> dict[str, str]:
    variables = (pair for pair in dict(namespace).items() if type(pair[0]) is str and pair[0][:1] != "_")
    found = {name: home for name, value in variables if (home := home_of(value))}
    return found | {DEFAULT: devices.device_named(private.default_device()) or "cpu"}


def value_at(path: Path, namespace: Mapping[str, object]) -> Any:
    value = namespace.get(path[0], read.UNKNOWN)
    for step in path[1:]:
        value = read.attribute(value, step.name) if type(step) is Field else read.item(value, step)
    return value


class Replay:
    """Follows devices through statements without running them. None stands for a value that shows no device."""

    def __init__(
        self, homes: Mapping[str, str], functions: Mapping[str, ast.FunctionDef], namespace: Mapping[str, object]
    ) -> None:
        self.assigned: dict[Path, str | None] = {}
        self._homes, self._functions, self._namespace = homes, dict(functions), namespace
        self._depth = 0

    def run(self, statements: Iterable[ast.stmt]) -> str | None:
        """Return where the result is, if these are a function's statements."""
        results = []
        for node in syntax.own_nodes(statements):
            match node:
                case ast.FunctionDef(name):
                    self._functions[name] = node
                case ast.Assign(targets, value):
                    self.assigned = self._with([pair for target in targets for pair in self._pairs(target, value)])
                case ast.AnnAssign(target, _, ast.expr() as value) | ast.For(target, value):
                    self.assigned = self._with(self._pairs(target, value))
                case ast.Expr(ast.Call() as call):
                    self._change_in_place(call)
                case ast.Return(ast.expr() as value):
                    results.append(self._home(value))
        return _joined(results)

    def _with(self, pairs: list[tuple[Path, str | None]]) -> dict[Path, str | None]:
        kept = self.assigned.items()
        return {old: home for old, home in kept if not any(_is_under(old, new) for new, _ in pairs)} | dict(pairs)

    def _pairs(self, target: ast.expr, value: ast.expr) -> list[tuple[Path, str | None]]:
        if not (targets := syntax.items_of(target)):
            return self._parts(path, value) if (path := _path_of(target)) else []
        values = syntax.items_of(value) if len(syntax.items_of(value)) == len(targets) else [value] * len(targets)
        return [pair for one, given in zip(targets, values, strict=True) for pair in self._pairs(one, given)]

    def _parts(self, path: Path, value: ast.expr) -> list[tuple[Path, str | None]]:
        """The items of a list or a dict that is written out may be on different devices."""
        items = syntax.items_of(value)
        keys: list[Any] = list(range(len(items))) if isinstance(value, ast.List) else []
        if isinstance(value, ast.Dict):
            keys = [key.value for key in value.keys if isinstance(key, ast.Constant)]
        if not items or len(keys) != len(items):
            return [(path, self._home(value))]
        parts = (self._parts((*path, key), item) for key, item in zip(keys, items, strict=True))
        return [(path, None), *(pair for part in parts for pair in part)]

    def _change_in_place(self, call: ast.Call) -> None:
        if not (receiver := syntax.receiver(call)) or not (path := _path_of(receiver)):
            return
        value, method = value_at(path, self._namespace), syntax.called_name(call)
        if method in ("append", "extend") or (method in syntax.MOVES and read.is_a(value, torch.nn.Module)):
            self.assigned[path] = self._home(call)

    def _home(self, node: ast.AST) -> str | None:
        match node:
            case ast.Constant(value):
                return devices.device_named(value)
            case ast.Attribute(attr=name) if name in _PLAIN:
                return None
            case ast.expr() if path := _path_of(node):
                return self._look_up(path)
            case ast.Call():
                return self._result(node)
            case ast.IfExp(_, body, orelse):  # as in `"cuda" if torch.cuda.is_available() else "cpu"`
                return _joined(home for home in map(self._home, (body, orelse)) if home and devices.exists(home))
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                scope = self._inner()
                for loop in node.generators:
                    scope.assigned = scope._with(scope._pairs(loop.target, loop.iter))
                return scope._home(node.value if isinstance(node, ast.DictComp) else node.elt)
            case ast.Lambda() | ast.JoinedStr():
                return None
        return _joined(map(self._home, syntax.subexpressions(node)))

    def _look_up(self, path: Path) -> str | None:
        value = value_at(path, self._namespace)
        is_plain = len(path) > 1 and type(value) in read.ATOMS and not devices.device_named(value)
        if is_plain or any(type(step) is Field and step.name in _PLAIN for step in path):
            return None  # `config.width` or `x.shape[0]`, as opposed to `config.device`
        if inside := [home for other, home in self.assigned.items() if _is_under(other, path)]:
            return _joined(inside)
        around = next((path[:size] for size in range(len(path), 0, -1) if path[:size] in self.assigned), None)
        return self._look_up(around) if around else self._homes.get(path[0])

    def _result(self, call: ast.Call) -> str | None:
        name = syntax.called_name(call)
        if name in _PLAIN or name in _LEAVING:
            return _LEAVING.get(name)
        given = [syntax.keyword(call, "device", "map_location"), *(call.args[:1] if name == "to" else ())]
        if home := _joined(self._home(one) for one in given if one):
            return home
        if isinstance(call.func, ast.Name) and name in self._functions and self._depth < _DEEPEST_CALL:
            return self._call(self._functions[name], call)
        if home := _joined(map(self._home, [call.func, *syntax.arguments(call)])):
            return home
        callee = value_at(path, self._namespace) if (path := _path_of(call.func)) else None
        is_torchs = path and self._namespace.get(path[0]) is torch and name != "load"
        is_layer = read.is_a(callee, type) and issubclass(callee, torch.nn.Module)
        return self._homes[DEFAULT] if is_torchs or is_layer else None

    def _call(self, function: ast.FunctionDef, call: ast.Call) -> str | None:
        scope, defaults = self._inner(), syntax.defaults(function)
        for position, name in enumerate(syntax.parameters(function)):
            given = syntax.argument(call, position, name) or defaults.get(name)
            scope.assigned = scope._with([((name,), self._home(given) if given else None)])
        return scope.run(function.body)

    def _inner(self) -> "Replay":
        scope = Replay(self._homes, self._functions, self._namespace)
        scope.assigned, scope._depth = dict(self.assigned), self._depth + 1
        return scope


def _path_of(node: ast.expr) -> Path | None:
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(owner, name) if path := _path_of(owner):
            return (*path, Field(name))
        case ast.Subscript(owner, ast.Constant(key)) if path := _path_of(owner):
            return (*path, key)
    return None


def _is_under(path: Path, root: Path) -> bool:
    return path[: len(root)] == root


def _joined(homes: Iterable[str | None]) -> str | None:
    """A result is on the accelerator if any operand is, as with a CPU scalar or index."""
    return max(filter(None, homes), key=is_accelerator, default=None)
