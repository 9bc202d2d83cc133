"""Where a re-run starts and what its card says, from the source and a traceback alone."""

import ast
from textwrap import dedent

import pytest

from jupyter_torchdevice.flow.analysis import Analysis
from jupyter_torchdevice.model.actions import MoveTo
from jupyter_torchdevice.model.diagnosis import Fix
from jupyter_torchdevice.model.evidence import Evidence, Failure, LoopProgress, Observed, UserFrame
from jupyter_torchdevice.model.machine import Machine
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.rerun.planner import RerunPlanner
from jupyter_torchdevice.source import changes
from jupyter_torchdevice.source.document import Document
from jupyter_torchdevice.source.site import Site

SETUP = """
import numpy as np, torch, mylib
from torch import nn
model = nn.Linear(3, 1).to("mps")
opt = torch.optim.SGD(model.parameters(), 0.1)
good, stray, history, steps = torch.ones(3, device="mps"), torch.ones(3), [], 0
def train(epochs):
    for _ in range(epochs):
        opt.zero_grad(); model(good).backward(); opt.step()
    return model(good).detach()
def batches():
    yield torch.ones(3)
stream = batches()
"""
BAD = "model(stray)"


def failing(text, at=BAD, kind="mismatch", seconds=0.0, iteration=None, **numbers):
    """The analysis of a cell that failed `at` a call, in an `iteration` of a loop whose other items are lost."""
    cell = Document(dedent(text).strip(), turn=2, passed=False)
    node = [node for node in ast.walk(cell.parsed) if isinstance(node, ast.Call) and cell.text_of(node) == at][-1]
    variables = {name: Observed("constant", value=value) for name, value in numbers.items()}
    loops = {loop: LoopProgress(iteration) for loop in cell.statements if isinstance(loop, ast.For)}
    failure = Failure(kind, "", (UserFrame(Site(cell, node), {}, loops=loops),), seconds=seconds)
    return Analysis.of(Program([Document(SETUP, turn=1), cell]), Machine(("mps:0",)), Evidence(variables, failure))


def planned(analysis, program, *actions):
    return RerunPlanner.of(analysis, lambda path: False).planned(Fix("fix", "", program, actions)).rerun


def rerun(*given, **more):
    analysis = failing(*given, **more)
    return planned(analysis, analysis.program)


@pytest.mark.parametrize(
    ("above", "line"),
    [
        ("scale = 2\nprint(scale)", None),
        ("parts = []\nparts.append(1)", None),
        ("model.eval()\nx = good * 2\nx += 1", None),
        ("torch.manual_seed(0)\nx = torch.randn(3)", None),
        ("np.random.seed(0)\nx = torch.randn(3)", 3),
        ("x = torch.randn(3)\nscale = 2", 2),
        ("head = nn.Linear(1, 1)", 2),
        ("train(1)\nscale = 2", 2),
        ("mylib.anything()", 2),
        ("history.append(1)", 2),
        ("half = good / 2\ngood = half", 2),
        ("unseen = unseen * 2", 2),
        ("%cd data", 2),
        ("np.save('runs', np.load('runs.npy') + 1)", 2),
        ("rng = np.random.default_rng()\nx = rng.normal(size=3)", 3),
        ("kept = model.weight.grad.clone()\nopt.zero_grad()", 2),
        ("import matplotlib.pyplot as plt\nplt.plot(train(1).cpu())\nplt.savefig('curve')", 4),
        ("old = open('log').read()\nopen('log', 'w').write(old * 2)", 2),
    ],
)
def test_only_what_is_proven_harmless_runs_again(above, line):
    found = rerun(f"{above}\n{BAD}")
    assert (found.start and found.start[0], found.warning) == (line, "")


def test_a_slow_cell_goes_back_only_as_far_as_it_must():
    found = rerun(f"x = good * 2\ntotal = 0\nfor _ in range(3):\n    total += 1\n    {BAD}", seconds=60)
    assert (found.start, found.warning) == ((2, 0), "")


@pytest.mark.parametrize(
    ("text", "given", "words"),
    [
        ("np.array(train(3))", {"at": "np.array(train(3))", "kind": "host-conversion"}, "taken optimizer steps"),
        (f"for i in range(3):\n    {BAD}\n    train(1)", {"iteration": 3}, "taken optimizer steps"),
        ("for x in [good, stray]:\n    model(x)\n    train(1)", {"at": "model(x)"}, "taken optimizer steps"),
        ("for x in stream:\n    model(x)", {"at": "model(x)"}, "taken items from `stream`"),
        ("model(next(stream))", {"at": "model(next(stream))"}, "taken items from `stream`"),
        (f"for i in range(3):\n    model(good).backward()\n    {BAD}", {"iteration": 1}, "adds to the gradients"),
        (f"for i in range(3):\n    model.bias.data -= 1\n    {BAD}", {"iteration": 1}, "run `model.bias.data -= 1`"),
        (f"print(mylib.fit(), {BAD})", {}, "called `mylib.fit()`"),
        (f"with mylib.run():\n    train(1)\n    {BAD}", {}, "starts `mylib.run()` afresh"),
        (f"with open('a') as f:\n    f.readline(); train(1)\n    {BAD}", {}, "starts `open('a')` afresh"),
        (f"try:\n    {BAD}\nfinally:\n    history.append(1)", {}, "run `history.append(1)`"),
        (
            f"for phase in ['train', 'val']:\n    if phase == 'val': {BAD}\n    else: train(1)",
            {"iteration": 2},
            "taken optimizer steps",
        ),
        (
            "for x in history:\n    model(good)\n    out = train(1)",
            {"at": "model(good)", "kind": "out-of-memory", "out": 1},
            "taken optimizer steps",
        ),
    ],
)
def test_the_card_says_what_will_repeat(text, given, words):
    assert words in rerun(text, **given).warning


@pytest.mark.parametrize(
    ("text", "given"),
    [
        (f"for i in range(1, 3):\n    {BAD}\n    train(1)", {"iteration": 1}),
        (f"while True:\n    {BAD}\n    train(1)", {}),
        (f"for i in range(3):\n    opt.zero_grad(); model(good).backward()\n    {BAD}", {"iteration": 1}),
        (f"while steps < 3:\n    steps += 1\n    {BAD}", {}),
        (f"while True:\n    if len(history) > 2: {BAD}\n    train(1)", {}),
        (f"net = nn.Sequential(mylib.Layer(), model)\nnet(good) + {BAD}", {}),
        (f"history.append({BAD})", {}),
        (f"with torch.no_grad():\n    history.append(1)\n    {BAD}", {}),
        ("while True:\n    model(good)\n    out = train(1)", {"at": "model(good)", "kind": "out-of-memory"}),
    ],
)
def test_it_says_nothing_where_nothing_was_done(text, given):
    assert rerun(text, **given).warning == ""


def test_a_model_that_the_failed_statement_has_trained_is_not_made_anew():
    found = rerun(f"""
        torch.manual_seed(0)
        model = nn.Linear(3, 1).to("mps")
        opt = torch.optim.SGD(model.parameters(), 0.1)
        losses = []
        for epoch in range(2):
            losses.append(train(1))
            {BAD}
    """)
    assert found.start == (4, 0) and "optimizer steps" in found.warning and "losses" not in found.warning


def test_an_edit_above_runs_unless_an_action_stands_in_for_it():
    analysis = failing(f"stray = torch.randn(3)\n{BAD}")
    cell = analysis.program.cells[-1]
    program = analysis.program.revised(changes.append(cell, cell.statements[0].value, ".to('mps')"))
    assert planned(analysis, program).start is None
    assert planned(analysis, program, MoveTo((("stray",),), "mps:0")).start == (2, 0)


@pytest.mark.parametrize("write", [changes.insert_before, changes.put_under])
def test_what_a_fix_puts_before_the_failed_statement_runs_too(write):
    analysis = failing(f"train(1)\n{BAD}")
    cell = analysis.program.cells[-1]
    line = "with torch.no_grad():" if write is changes.put_under else "model.cpu()"
    program = analysis.program.revised(write(cell, cell.statements[1], line))
    cell = program.cells[-1]
    program = program.revised(changes.insert_before(cell, cell.statements[0], "import os"))
    assert planned(analysis, program).start == (3, 0)
