"""Which of the user's own edits need their cell to run again."""

import pytest
import torch

from jupyter_torchdevice.runtime.notebook import Notebook
from jupyter_torchdevice.runtime.session.retry import Retry

CELL = """\
class Net:
    def __init__(self): self.size = 1
    def forward(self): return 2
def build(): return [Net(), 3]
%env SEED=4
model = build() * 5"""


@pytest.mark.parametrize(
    ("old", "new", "runs"),
    [
        ("2", "-2", False),
        ("5", "5  # a note", False),
        ("1", "-1", True),
        ("3", "-3", True),
        ("4", "-4", True),
        ("5", "-5", True),
        ("5", "(", True),
        ("return 2", "\n        def inner(): pass", True),
    ],
)
def test_only_an_edit_that_built_nothing_is_patched_in(old, new, runs):
    notebook = Notebook()
    cell, failed = notebook.record(CELL, "model", 1), notebook.record("model()", "call", 2)
    notebook.set_outline({"model": CELL.replace(old, new), "call": "model(1)"})
    retry = Retry.plan(failed, [cell, failed], notebook, {})
    assert (retry.earlier, [edit.before for edit in retry.patched]) == (([cell], []) if runs else ([], [cell]))


def test_a_cell_that_has_run_with_its_edit_does_not_run_again():
    notebook = Notebook()
    cell, failed = notebook.record("x = 1", "model", 1), notebook.record("model()", "call", 2)
    notebook.record("x = 2", "model", 3)
    notebook.set_outline({"model": "x = 2", "call": "model()"})
    assert Retry.plan(failed, [cell], notebook, {}) == Retry(failed)


LESSON = {
    "class": "size = 1\nclass Net:\n    def __init__(self): self.width = 2\n    def forward(self): return 3",
    "builder": "def build(): return Net()",
    "data": "rows = [size]",
    "model": "model = build()",
    "optimizer": "optimizer = SGD(model.parameters())",
    "call": "model(rows)",
    "below": "print(model)",
}


@pytest.mark.parametrize(
    ("cell", "old", "new", "runs", "rebuilt"),
    [
        ("class", "2", "-2", ["class", "builder", "model", "optimizer"], ["model"]),
        ("class", "1", "-1", ["class"], []),
        ("model", "build()", "build().float()", ["model", "optimizer"], ["model"]),
    ],
)
def test_what_was_built_from_a_changed_class_or_model_is_built_again(cell, old, new, runs, rebuilt):
    notebook = Notebook()
    ran = {name: notebook.record(text, name, number) for number, (name, text) in enumerate(LESSON.items(), 1)}
    notebook.set_outline(LESSON | {cell: LESSON[cell].replace(old, new)})
    retry = Retry.plan(ran["call"], [ran[cell]], notebook, {"model": torch.nn.Linear(1, 1), "rows": [1]})
    assert ([cell.cell_id for cell in retry.earlier], retry.rebuilt) == (runs, rebuilt)
