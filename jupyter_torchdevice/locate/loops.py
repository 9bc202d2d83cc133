"""What a loop gives to a variable: from its iterable, or from the lap before."""

import ast
from collections.abc import Iterator

from ..runtime.live import devices
from ..source import syntax
from .bindings import Binding, Trail, bindings_in
from .scopes import Site


def container_of(binding: Binding) -> Site | None:
    """What a loop's variable is an item of: `b` for the `y` of `for x, y in zip(a, b)`."""
    if not isinstance(loop := binding.binder, ast.For | ast.comprehension):
        return None
    match loop.iter:
        case ast.Call(ast.Attribute(table, "items" | "values")):
            return binding.site.at(table)
        case ast.Call(ast.Name("zip" | "enumerate" as name), columns) if isinstance(loop.target, ast.Tuple):
            pairs = zip(loop.target.elts[name == "enumerate" :], columns, strict=False)
            return next((binding.site.at(column) for target, column in pairs if target is binding.target), None)
    return binding.iterable if loop.target is binding.target else None


def device_of_the_lap(site: Site) -> str | None:
    """The `dev` of `for dev in devices:` around `site`, as in a benchmark. No other device is right in that loop."""
    loops = (one for one in site.statements_around() if isinstance(one, ast.For))
    names = (name for loop in loops for name in sorted(syntax.names_in(loop.target)))
    return next((name for name in names if devices.device_variable(name, site.scope.real(name))), None)


def from_the_lap_before(trail: Trail, name: str, site: Site) -> Iterator[Site]:
    """The expressions, further down in a loop, whose value `name` has when the loop comes round to `site` again."""
    found = trail.bindings(name, site)
    for loop in site.statements_around():
        inside = set(syntax.own_nodes([loop]))
        if isinstance(loop, ast.For | ast.While) and not any(one.target in inside for one in found):
            later = [one for one in bindings_in(site.scope, inside, name) if one.value]
            for binding in later:
                aliases = trail.bindings(binding.value.id, binding.site) if isinstance(binding.value, ast.Name) else []
                yield from (one.site.at(one.value) for one in aliases or [binding] if one.value)
