"""Find a call of a model that the user can run at the top level, to measure it with `%torchdevice compare`."""

import ast
from collections.abc import Iterator
from copy import deepcopy

from ..flow.graph import Flow
from ..source import syntax
from ..source.site import Site


def example_call(flow: Flow, model: str) -> str | None:
    """Return one of the notebook's own calls of a global model, with a loader's first batch for a loop's variable."""
    calls = (
        Site(document, node)
        for document in flow.documents
        for node in document.nodes_mentioning(f"{model}(")
        if not document.path
        and isinstance(node, ast.Call)
        and isinstance(node.func, ast.Name)
        and node.func.id == model
    )
    return next(filter(None, (_at_top_level(flow, call) for call in calls)), None)


def _at_top_level(flow: Flow, call: Site) -> str | None:
    """Return the text of a call, if each variable of its arguments is global or comes from a global loader."""
    function = call.document.function_of(call.node)
    local = syntax.local_names(function) | set(syntax.all_parameters(function)) if function else set()
    named = syntax.names_in(call.node) - {syntax.called_name(call.node)}
    batches = {name: batch for name, batch in _loop_variables(call) if name in named & local}
    # A parameter such as `loader` is taken for the global of the same name, which is what it is mostly given.
    loaders = {name for batch in batches.values() for name in syntax.names_in(batch)} - {"next", "iter"}
    others = named - batches.keys()
    are_global = local.isdisjoint(others) and all(name in flow.globals.variables for name in loaders | others)
    return ast.unparse(_Speller(batches).visit(deepcopy(call.node))) if are_global else None


def _loop_variables(call: Site) -> Iterator[tuple[str, ast.expr]]:
    """Yield each variable of the loops around a call, with an expression for its first value."""
    for loop in call.document.lineage_in_scope(call.node):
        if not isinstance(loop, ast.For):
            continue
        target, source = loop.target, loop.iter
        while isinstance(source, ast.Call) and source.args and syntax.called_name(source) in ("enumerate", "tqdm"):
            if syntax.called_name(source) == "enumerate":
                target = target.elts[-1] if isinstance(target, ast.Tuple) else ast.Constant(None)
            source = source.args[0]
        if not syntax.is_path(source):
            continue
        first = f"next(iter({ast.unparse(source)}))"
        parts = enumerate(target.elts) if isinstance(target, ast.Tuple) else ()
        for variable, text in [(target, first), *((part, f"{first}[{index}]") for index, part in parts)]:
            if isinstance(variable, ast.Name):
                yield variable.id, ast.parse(text, mode="eval").body


class _Speller(ast.NodeTransformer):
    """Puts expressions in the place of variables."""

    def __init__(self, expressions: dict[str, ast.expr]) -> None:
        self._expressions = expressions

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._expressions.get(node.id, node)
