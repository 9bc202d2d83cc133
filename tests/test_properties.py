"""What must hold of any plan. Each test is seeded, and none needs torch."""

import ast
import builtins
import random
import re

import pytest

from tests.support.casebook import all_cases
from tests.support.static import fixed

CASES = [case for case in all_cases() if case.kind in ("mismatch", "host-conversion") and case.device != "cuda"]
NOTEBOOKS = [case.sources("mps") for case in CASES if not re.search(r"(?m)^\s*[%!]", "\n".join(case.cells))]


def sample(seed, count=120):
    return random.Random(seed).sample(NOTEBOOKS, count)


def plain(cells):
    return ast.unparse(ast.parse("\n".join(cells)))


def renamed(cells, names):
    trees = [ast.parse(cell) for cell in cells]
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return [ast.unparse(tree) for tree in trees]


def test_renaming_a_variable_never_changes_the_plan():
    for cells in sample(1):
        nodes = list(ast.walk(ast.parse("\n".join(cells))))
        kept = {getattr(node, field, None) for node in nodes for field in ("arg", "attr", "name", "asname")}
        kept |= {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        names = sorted(stored - kept - set(dir(builtins)) - {"t", "k", "v", "item", "part"})
        new = {
            name: f"{random.Random(name).choice(['loss', 'dev', 'model', 'cpu'])}{n}" for n, name in enumerate(names)
        }
        old = {value: key for key, value in new.items()}
        assert _moves(renamed(fixed(renamed(cells, new)), old)) == _moves(renamed(fixed(cells), {}))


def _moves(cells):
    """Whether two moves share a line depends on the length of their names."""
    return sorted(re.findall(r"[\w.\[\]()]*(?:\.to\([\w.]+\)|\.cpu\(\)|\.item\(\)|device=[\w.]+)", "\n".join(cells)))


@pytest.mark.parametrize(
    ("usual", "other"),
    [(r"\bimport torch\n", "import torch\nimport torch as pt\n"), (r"\.cpu\(\)", '.to("cpu")')],
    ids=["an import", "a move"],
)
def test_respelling_never_changes_the_plan(usual, other):
    def respelled(cells):
        cells = [re.sub(usual, other, cell) for cell in cells]
        return (
            [cells[0], *(re.sub(r"(?<![\w.])(?<!from )(?<!import )torch\.", "pt.", cell) for cell in cells[1:])]
            if "pt" in other
            else cells
        )

    for cells in sample(2):
        normal = (
            re.sub(r"\bpt\.|torch\.", "", plain(result))
            .replace("import torch as pt\n", "")
            .replace(".to('cpu')", ".cpu()")
            for result in (fixed(respelled(cells)), fixed(cells))
        )
        assert next(normal) == next(normal)


def test_splitting_a_cell_never_changes_the_plan():
    for cells in sample(3):
        whole = [plain([cell]) for cell in cells]
        split = [ast.unparse(statement) for cell in whole for statement in ast.parse(cell).body]
        assert plain(fixed(split)) == plain(fixed(whole))


def test_a_fixed_notebook_needs_no_second_fix():
    for cells in NOTEBOOKS:
        assert fixed(once := fixed(cells)) == once
