"""What must hold of any plan. Each test is seeded, and only the last needs torch."""

import ast
import builtins
import random
import re
from pathlib import Path

import pytest

from tests.support.casebook import load_cases
from tests.support.machine import DEVICE
from tests.support.shell import fresh_runner
from tests.support.static import HEAD, mended, plan_for

CASES = [case for path in sorted(Path(__file__).parent.glob("casebook/*.toml")) for case in load_cases(path)]
CASES = [case for case in CASES if case.kind in ("mismatch", "host-conversion") and case.device != "cuda"]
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
        assert _moves(renamed(mended(renamed(cells, new)), old)) == _moves(renamed(mended(cells), {}))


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
            re.sub(r"\bpt\.|torch\.", "", plain(one))
            .replace("import torch as pt\n", "")
            .replace(".to('cpu')", ".cpu()")
            for one in (mended(respelled(cells)), mended(cells))
        )
        assert next(normal) == next(normal)


def test_splitting_a_cell_never_changes_the_plan():
    for cells in sample(3):
        whole = [plain([cell]) for cell in cells]
        split = [ast.unparse(statement) for cell in whole for statement in ast.parse(cell).body]
        assert plain(mended(split)) == plain(mended(whole))


def test_a_fixed_notebook_needs_no_second_fix():
    for cells in NOTEBOOKS:
        assert mended(once := mended(cells)) == once


# ---- Small programs full of views, aliases and writes

STARTS = ["torch.ones(4)", "torch.arange(4.0)", "torch.ones(4, device=device)", "torch.arange(4.0).to(device)"]
STARTS += ["torch.from_numpy(array)", "torch.full((2, 4), 3.0)[1]"]
BINDINGS = ["{a}", "{a}.view(4)", "{a}[:]", "{a}.detach()", "{a} + {b}", "{a}.clone()", "box['k']", "same({a})"]
BINDINGS += ["{a}.float()", "{a} * 2", "[{a}, {b}][1]", "{a}.reshape(2, 2).flatten()"]
WRITES = ["{a} += {b}", "{a}.add_({b})", "{a}[:2] = {b}[2:]", "{a}[0] += 1", "bump({a}, {b})", "array[1] += 1"]
WRITES += ["box['k'] = {a}", "torch.add({a}, 1, out={b})", "{a}.mul_(2)", "seen.append(({a} * {b}).sum().item())"]
WRITES += ["seen.append(float({a}.numpy().sum()))", "{a}.data.add_(1)", "{a}.copy_({b})"]
PRELUDE = """
array, seen, box = np.zeros(4, dtype="float32"), [], {"k": torch.zeros(4)}
def same(x):
    return x
def bump(x, y):
    x += y
"""
RUN = """
def outcome(source, device):
    names = {}
    exec(source.replace("'mps'", repr(device)), names)
    values = [names[name].tolist() for name in "pqrs"]
    return [values, names["array"].tolist(), names["box"]["k"].tolist(), names["seen"]]
"""


def small_program(seed):
    draw = random.Random(seed)

    def line():
        a, b = draw.sample("pqrs", 2)
        form = draw.choice(WRITES) if draw.random() < 0.55 else f"{draw.choice('pqrs')} = {draw.choice(BINDINGS)}"
        return form.format(a=a, b=b)

    lines = [f"{name} = {draw.choice(STARTS)}" for name in "pqrs"] + [line() for _ in range(draw.randint(1, 4))]
    lines += (
        ["for _ in range(2):", *(f"    {line()}" for _ in range(draw.randint(1, 3)))] if draw.random() < 0.5 else []
    )
    return [HEAD, PRELUDE, "\n".join([*lines, line(), line()])]


def test_a_fixed_program_gives_the_numbers_that_it_gives_on_the_cpu():
    plans = ((cells, plan_for(cells)) for cells in map(small_program, range(1000)))
    fixed = [(cells, plan.after.program.cells) for cells, plan in plans if plan.edits and not plan.unmended]
    assert len(fixed) > 400, "hardly any program was fixed"
    with fresh_runner(DEVICE, RUN, "") as shell:
        for cells, after in fixed:
            before, edited = "\n".join(cells), "\n".join(cell.text for cell in after)
            if not shell.run(f"outcome({before!r}, 'cpu')").error:  # some write to memory that they also read
                assert shell.value(f"outcome({edited!r}, {DEVICE!r})") == shell.value(f"outcome({before!r}, 'cpu')"), (
                    edited
                )
