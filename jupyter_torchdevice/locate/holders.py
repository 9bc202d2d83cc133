"""Find the name by which the user knows a live object."""

import ast
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from ..runtime.live import read
from ..runtime.live.walk import Sort, Walk
from ..source import syntax
from .scopes import Site

_BUDGET = 20_000


@dataclass(frozen=True)
class Holder:
    """A way to an object: `objects[0]` is the variable's value, and each step leads to the next."""

    site: Site  # where the variable can be seen
    variable: str
    steps: tuple[Any, ...]
    objects: tuple[Any, ...]

    @property
    def name(self) -> str:
        return read.spell(self.variable, self.steps)

    @property
    def value(self) -> Any:
        return self.objects[-1]

    @property
    def owner(self) -> Any:
        """What holds the object, or None if that is a variable."""
        return self.objects[-2] if self.steps else None

    @property
    def mention(self) -> Site:
        """Where the code at `site` names the variable."""
        nodes = (node for node in ast.walk(self.site.node) if isinstance(node, ast.Name) and node.id == self.variable)
        return self.site.at(next(nodes, self.site.node))

    @property
    def is_global(self) -> bool:
        return self.variable not in self.site.scope.variables

    @property
    def can_be_written(self) -> bool:
        """Whether `name` is an expression that gives the object."""
        return all(map(read.can_be_written, self.steps))

    def step_to(self, step: object, value: object) -> "Holder":
        return Holder(self.site, self.variable, (*self.steps, step), (*self.objects, value))

    def along(self, attributes: Iterable[Any]) -> "Holder":
        return reduce(lambda at, field: at.step_to(field, read.attribute(at.value, field.name)), attributes, self)

    @property
    def parent(self) -> "Holder":
        return Holder(self.site, self.variable, self.steps[:-1], self.objects[:-1])

    def outwards(self) -> Iterator["Holder"]:
        """Its owner, the owner of that, and so on up to the variable."""
        holder = self
        while holder.steps:
            yield (holder := holder.parent)


def roots(site: Site) -> Iterator[Holder]:
    """The variables that the code on the stack mentions, from the cell inwards."""
    stack = list(site.stack())[::-1]
    for outer in stack:
        code = outer.scope.function or outer.outermost_statement()
        names = [node.id for part in (outer.node, code) for node in ast.walk(part) if isinstance(node, ast.Name)]
        names += syntax.parameters(outer.scope.function) if outer.scope.function else []
        for name in dict.fromkeys(names):
            is_global = name not in outer.scope.variables and outer.scope.namespace is stack[0].scope.namespace
            yield Holder(stack[0] if is_global else outer, name, (), (outer.scope.real(name),))


def holder_of(wanted: object, site: Site) -> Holder | None:
    """Of the ways to `wanted` from the outermost variable that has one, the shortest."""
    walk, seen = Walk(_BUDGET), set[int]()
    candidates = list(roots(site))
    # A loop's variable is only a passing name for an item of something else.
    candidates.sort(key=_is_loop_variable)
    for root in candidates:
        pending = deque([root])
        while pending:
            holder = pending.popleft()
            if holder.value is wanted:
                return holder
            if id(holder.value) not in seen and walk.sort(holder.value) not in (Sort.CLOSED, Sort.TENSOR):
                seen.add(id(holder.value))
                if len(holder.steps) < 8 and read.length(holder.value) < 1000:
                    pending.extend(holder.step_to(step, child) for step, child in walk.children(holder.value))
    return None


def _is_loop_variable(root: Holder) -> bool:
    lineage = list(root.site.document.lineage(root.site.node))
    loops = [part for part in lineage if isinstance(part, ast.For)]
    clauses = [clause for part in lineage if isinstance(part, syntax.Comprehension) for clause in part.generators]
    binders: list[ast.For | ast.comprehension] = [*loops, *clauses]
    return any(root.variable in syntax.names_in(loop.target) for loop in binders)
