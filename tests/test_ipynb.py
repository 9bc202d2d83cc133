"""A saved notebook is read as people have it, and an edit changes only its own lines."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_torchdevice.source import ipynb
from jupyter_torchdevice.source.ipynb import OtherLanguage, SavedNotebook, UnreadableNotebook

CODE = "größe = '🔥\\n'\nx = a < b\nprint(x)"


def content(source, **metadata):
    output = {"output_type": "stream", "name": "stdout", "text": ['"source": ["x = a < b"]'], "size": 1e-07}
    cells = [
        {"cell_type": "markdown", "id": "title", "metadata": {}, "source": ["x = a < b"]},
        {"outputs": [output], "metadata": {"source": "x"}, "source": source, "id": "work", "cell_type": "code"},
    ]
    return {"metadata": metadata, "cells": cells, "nbformat": 4, "nbformat_minor": 5}


SOURCES = {"lines": lambda text: text.splitlines(keepends=True), "string": lambda text: text}
LAYOUTS = {
    "jupyter": lambda value: json.dumps(value, indent=1, ensure_ascii=False) + "\n",
    "colab": lambda value: json.dumps(value, indent=2).replace("<", "\\u003c"),
    "kaggle": lambda value: json.dumps(value, separators=(",", ":")),
    "windows": lambda value: "\ufeff" + json.dumps(value, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", SOURCES)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (CODE, CODE),
        (CODE, CODE.replace("< b", "< größe.cpu()")),
        (CODE, f"import torch\n{CODE}\nmore()"),
        (CODE, "print(x)"),
        ("x = 1", "import torch\nx = 1\n"),
        ("a\r\nb\r\n", "a\r\nc\r\nb\r\n"),
    ],
)
def test_an_edited_file_is_what_its_own_editor_would_have_saved(layout, form, before, after):
    def saved(text):
        return LAYOUTS[layout](content(SOURCES[form](text))).encode()

    notebook = SavedNotebook(saved(before))
    (cell,) = notebook.cells
    assert (cell.text, cell.cell_id, cell.count, cell.name) == (before, "work", None, "cell 2")
    assert notebook.edited({cell: after}) == saved(after)


texts = st.text('a"\\\n\r/é🔥\u2028\x00],', max_size=8)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(texts, max_size=4) | texts, texts, texts, st.sampled_from(sorted(LAYOUTS)))
def test_any_split_of_the_source_can_be_edited(source, above, below, layout):
    notebook = SavedNotebook(LAYOUTS[layout](content(source)).encode())
    (cell,) = notebook.cells
    result = json.loads(notebook.edited({cell: above + cell.text + below}))
    assert "".join(result["cells"][1]["source"]) == above + cell.text + below
    assert result == content(result["cells"][1]["source"])


GOOD = LAYOUTS["jupyter"](content(CODE)).encode()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b'{"nbformat": 3, "worksheets": []}', "nbformat 3"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (GOOD.replace(b' "cells"', b'<<<<<<< HEAD\n "cells"'), "merge conflict markers, from line 3"),
        (GOOD.decode().encode("utf-16"), "not UTF-8"),
        (GOOD.replace(b'"code"', b'"Code"'), "cell 2 has no known"),
        (b"<html>", "not valid JSON, at line 1"),
        (b"[1]", "not a notebook"),
        (b"[" * 100_000, "nested too deeply"),
        (json.dumps(content([1])).encode(), "cell 2 is not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(UnreadableNotebook, match=cause):
        SavedNotebook(data)


def test_a_file_that_is_cut_anywhere_is_called_truncated():
    for size in range(1, len(GOOD) - 1):
        with pytest.raises(UnreadableNotebook, match="truncated"):
            SavedNotebook(GOOD[:size])


def test_a_missing_or_huge_file_is_refused(tmp_path):
    path = tmp_path / "big.ipynb"
    with pytest.raises(UnreadableNotebook, match="No such file"):
        SavedNotebook.read(path)
    with path.open("wb") as file:
        file.truncate(ipynb.MOST_MEGABYTES * 10**6 + 1)
    with pytest.raises(UnreadableNotebook, match="larger than 100 MB"):
        SavedNotebook.read(path)


@pytest.mark.parametrize("metadata", [{"kernelspec": {"language": "R"}}, {"language_info": {"name": "julia"}}])
def test_another_language_is_told_apart(metadata):
    with pytest.raises(OtherLanguage):
        SavedNotebook(json.dumps(content(CODE, **metadata)).encode())
