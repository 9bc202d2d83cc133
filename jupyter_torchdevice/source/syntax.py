"""Small questions about syntax trees."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar
from weakref import WeakKeyDictionary

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Node = ast.expr | ast.stmt

MOVES = frozenset({"to", "cuda", "cpu", "mps", "xpu"})
_Node = TypeVar("_Node", bound=ast.AST)
_Answer = TypeVar("_Answer")


def remembered(question: Callable[[_Node], _Answer]) -> Callable[[_Node], _Answer]:
    """Cache a function of one node, without keeping any tree alive."""
    answers: WeakKeyDictionary[_Node, _Answer] = WeakKeyDictionary()
    return lambda node: answers[node] if node in answers else answers.setdefault(node, question(node))


def called_name(node: ast.AST | None) -> str:
    """Return `zeros` for `torch.zeros(3)` and for `zeros(3)`; empty for anything but a call."""
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return name
    return ""


def receiver(node: ast.AST) -> ast.expr | None:
    """Return `x` for `x.to(device)`."""
    return node.func.value if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def moved_by(node: ast.AST) -> ast.expr | None:
    """Return `x` for `x.to(device)` and `x.cuda()`, and None for any other expression."""
    return receiver(node) if called_name(node) in MOVES else None


def keyword(call: ast.Call, *names: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg in names), None)


def entry(node: ast.AST, key: str) -> ast.expr | None:
    """Return the `2` of `{"key": 2}` or of `dict(key=2)`, and likewise of any other call."""
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return next((value for name, value in pairs if isinstance(name, ast.Constant) and name.value == key), None)
    return keyword(node, key) if isinstance(node, ast.Call) else None


def argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    """Return an argument that may be passed by position or by name."""
    plain = not any(isinstance(given, ast.Starred) for given in call.args[: position + 1])
    return call.args[position] if plain and position < len(call.args) else keyword(call, *names)


def passed_as(call: ast.Call, key: int | str) -> ast.expr | None:
    """Return the argument at a position or under a name; or, for the empty name, what is called."""
    return argument(call, key) if isinstance(key, int) else keyword(call, key) if key else call.func


def arguments(call: ast.Call) -> list[ast.expr]:
    """Return every argument, without its `*`, `**` or name."""
    return [*map(unstarred, call.args), *(given.value for given in call.keywords)]


def unstarred(node: ast.expr) -> ast.expr:
    return node.value if isinstance(node, ast.Starred) else node


def items_of(node: ast.AST | None) -> list[ast.expr]:
    """Return the items of a tuple or a list, or the values of a dict, that is written out with no `*`."""
    match node:
        case ast.Tuple(items) | ast.List(items) | ast.Dict(values=items):
            return [] if any(isinstance(item, ast.Starred) for item in items) else items
        case ast.Call(ast.Name("dict"), [], keywords) if all(given.arg for given in keywords):
            return [given.value for given in keywords]
    return []


def subexpressions(node: ast.AST) -> list[ast.expr]:
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]


def parameters(function: Function) -> list[str]:
    """Return the names that can be passed by position."""
    return [parameter.arg for parameter in function.args.posonlyargs + function.args.args]


def all_parameters(function: Function) -> list[str]:
    return [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]


def defaults(function: Function) -> dict[str, ast.expr]:
    spec = function.args
    positional = zip(reversed(parameters(function)), reversed(spec.defaults), strict=False)
    named = zip(spec.kwonlyargs, spec.kw_defaults, strict=True)
    return dict(positional) | {parameter.arg: default for parameter, default in named if default}


def is_stored(node: ast.AST) -> bool:
    """Whether `node` is the target of an assignment: a name, an attribute or an item."""
    return isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)


def is_import(node: ast.AST) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def is_path(node: ast.AST) -> bool:
    """Whether `node` is like `a.b[0]`: an expression that does nothing when it is written twice."""
    while isinstance(node, ast.Attribute) or (isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)):
        node = node.value
    return isinstance(node, ast.Name)


def root_name(node: ast.AST) -> str:
    """Return `a` for `a.b(c)[d]`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def places_anything(code: ast.AST) -> bool:
    """Whether the code sends something to a device of its own choosing, as opposed to a tensor's."""
    for node in ast.walk(code):
        if isinstance(node, ast.Call):
            named = node.args[:1] if called_name(node) == "to" else [keyword(node, "device")]
            borrows = any(isinstance(device, ast.Attribute) and device.attr == "device" for device in named)
            if called_name(node) == "cuda" or (any(named) and not borrows):
                return True
    return False


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def stored_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes that run with `roots`, in source order: not the insides of functions and classes."""
    pending = list(roots)[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, Function | ast.ClassDef):
            pending += list(ast.iter_child_nodes(node))[::-1]


def body_of(function: Function) -> list[ast.stmt] | list[ast.expr]:
    return [function.body] if isinstance(function, ast.Lambda) else function.body


def first_line(node: ast.stmt | ast.expr) -> int:
    """Return the line where a node starts for the compiler: a definition starts at its first decorator."""
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def start(node: Node | ast.keyword) -> tuple[int, int]:
    return node.lineno, node.col_offset


def end(node: Node | ast.keyword) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def is_written_out(node: ast.AST) -> bool:
    """Whether `node` is a container whose items have expressions of their own."""
    return isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.ListComp | ast.DictComp | ast.GeneratorExp)


def operands(node: ast.AST) -> list[ast.expr]:
    """Return the expressions that an operation works on. For a call, its owner or what is called comes first."""
    match node:
        case ast.Call(func=function):
            return [function.value if isinstance(function, ast.Attribute) else function, *arguments(node)]
        case ast.Subscript(value=base, slice=index):
            return [base, *(index.elts if isinstance(index, ast.Tuple) else [index])]
    return subexpressions(node)


@remembered
def local_names(function: Function) -> set[str]:
    nodes = list(own_nodes(body_of(function)))
    return stored_names(nodes) - {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
