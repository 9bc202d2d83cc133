"""The runs of cells since a card or a fix, and which variables each may have changed."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...source import syntax
from ...source.document import Document

# What people call to look at an object after an error. Any other call may change what it is given.
_LOOKING = frozenset(
    """print display repr str len type id isinstance dir sum min max round float int list tuple set sorted enumerate
    size dim numel item tolist mean std keys values items parameters named_parameters buffers named_buffers children
    modules named_modules state_dict get_device""".split()
)


@dataclass(frozen=True)
class Run:
    """One run of a cell. It keeps the text, and not the Document with its syntax tree."""

    text: str
    cell_id: str | None
    count: int | None
    missing: str = ""  # the name or attribute that it failed to find

    @property
    def cell(self) -> Document:
        return Document(self.text, self.cell_id, self.count)

    @property
    def statements(self) -> list[ast.stmt]:
        """Those that the kernel ran."""
        return [] if (cell := self.cell).writes else cell.statements

    def is_of(self, cell: Document) -> bool:
        if self.cell_id and cell.cell_id:
            return self.cell_id == cell.cell_id
        return not cell.path and self.text.rstrip("\n") == cell.text.rstrip("\n")

    def names(self) -> tuple[set[str], set[str]]:
        """The variables that it gives a new value, and those whose objects it may change."""
        statements = self.statements
        # Such as `%timeit -n 1 train()`, whose code is not in the tree.
        hidden = re.findall(r"(?m)^[ \t]*%(?!%?time\s).*", self.text) if self.cell.parsed else [self.text]
        touched = set(re.findall(r"\w+", "\n".join(hidden)))
        typo = self.missing if self.missing and self.text.count(self.missing) == 1 else None
        for statement in statements:
            if not isinstance(statement, ast.FunctionDef) and any(_may_change(n, typo) for n in ast.walk(statement)):
                touched |= syntax.names_in(statement)
        return made_anew(statements), touched


def made_anew(statements: Iterable[ast.stmt]) -> set[str]:
    """The variables in which these statements replace something. `model = model.to(device)` only carries it on."""
    nodes = list(syntax.own_nodes(statements))
    carried = {part for node in nodes if _is_update(node) for part in ast.walk(node)}
    return {syntax.root_name(node) for node in nodes if syntax.is_stored(node) and node not in carried}


def _is_update(node: ast.AST) -> bool:
    """Whether it works out a new value from the old one."""
    if isinstance(node, ast.Assign):
        targets = (part for target in node.targets for part in ast.walk(target) if syntax.is_stored(part))
        reads = (part for part in ast.walk(node.value) if isinstance(part, ast.Name | ast.Attribute | ast.Subscript))
        return set(map(ast.unparse, targets)) <= set(map(ast.unparse, reads))
    return isinstance(node, ast.AugAssign)


def _may_change(node: ast.AST, typo: str | None) -> bool:
    if isinstance(node, ast.Call):
        return syntax.called_name(node) not in {*_LOOKING, typo} and not _peeks(node)
    is_part = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
    return is_part or _is_update(node)


def _peeks(call: ast.Call) -> bool:
    """`next(model.parameters())` uses up nothing that anybody keeps."""
    return syntax.called_name(call) in ("next", "iter") and all(isinstance(given, ast.Call) for given in call.args)
