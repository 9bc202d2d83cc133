"""Edits that wait to be made by hand."""

import pytest

from jupyter_torchdevice.hosts.hand_edits import HandEdits
from jupyter_torchdevice.model.program import Edit
from jupyter_torchdevice.source.document import Document

OLD = "a = f()\nb = g()\nc = 1\nshow(a, b)"
NEW = "import m\na = f(m)\nb = g(m)\nc = 1\nshow(a, b)"


def edit(before, after, cell_id="one"):
    return Edit(Document(before, cell_id), Document(after, cell_id))


def texts(edits):
    return [(edit.before.text, edit.after.text) for edit in edits.pending]


@pytest.mark.parametrize("cell_id", ["one", None])
@pytest.mark.parametrize(
    ("ran", "wanted"),
    [
        (OLD, NEW),
        (NEW, None),
        (f"{NEW}\nmine = 1", None),
        (f"{OLD}\nmine = 1", f"{NEW}\nmine = 1"),
        (OLD.replace("c = 1", "c = 2"), NEW.replace("c = 1", "c = 2")),
        (NEW.replace("g(m)", "g()"), NEW),
        (f"import m\n{OLD}", NEW),
        (NEW.replace("g(m)", "g(my_way)"), None),
    ],
)
def test_an_edit_waits_for_its_cell_and_keeps_what_the_user_adds(cell_id, ran, wanted):
    edits = HandEdits()
    edits.add([edit(OLD, NEW, cell_id)])
    assert not edits.cell_ran(cell_id and "two", "other = 1")
    assert edits.cell_ran(cell_id, ran) == bool(wanted)
    assert texts(edits) == ([(ran, wanted)] if wanted else [])


def test_fixes_to_one_cell_join_and_an_undo_cancels_or_reverses_them():
    edits = HandEdits()
    edits.add([edit("a", "b"), edit("b", "c")])
    assert texts(edits) == [("a", "c")]
    edits.add([edit("c", "b"), edit("b", "a")])
    assert not edits.pending
    edits.add([edit("a", "b")])
    edits.cell_ran("one", "b")
    edits.add([edit("b", "a")])
    assert texts(edits) == [("b", "a")]
