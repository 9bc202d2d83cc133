"""Taking a fix's lines out of a text that has been edited since."""

import pytest

from jupyter_torchdevice.source.document import Document
from jupyter_torchdevice.source.reverting import reverted


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after", "current", "expected"),
    [
        ("a|b|c", "a|B|c", "new|a2|B|c2|", "new|a2|b|c2|"),
        ("a|b", "a|B", "a|B|c", "a|b|c"),
        ("a|b", "A|B", "A|new|B", "a|new|b"),
        ("a", "a|added", "new|a|added", "new|a"),
        ("a|b", "a|added|b", "a|added|new|b", "a|new|b"),
        ("a|gone|b", "a|b", "a2|b", "a2|gone|b"),
        ("a|b", "a|B", "a|b", "a|b"),
        ("a|b", "a|B", "a|B2", None),
        ("a|b", "a|added|b", "a|added2|b", None),
        ("a", "with c:|  a", "with c:|  a|  b", None),
    ],
)
def test_only_the_fixs_own_lines_change(before, after, current, expected, newline):
    before, after, current = (text.replace("|", newline) for text in (before, after, current))
    result = reverted(before, after, Document(current))
    assert (result and result.text.replace(newline, "|")) == expected
