"""With no front end, the order of the cells and those that have not run come from the saved file."""

import json
import linecache
import os
import time

import pytest

from jupyter_torchdevice.runtime.notebook import Notebook

TEXTS = ["import torch", "a = 1", "b = 2", "c = 3"]
IDS = {"the file's": "id{}".format, "its own": "vscode{}".format, "none": lambda index: None}
with_any_ids = pytest.mark.parametrize("id_of", IDS.values(), ids=IDS)


@pytest.fixture
def save(tmp_path, monkeypatch):
    path = tmp_path / "notebook.ipynb"
    monkeypatch.setenv("JPY_SESSION_NAME", str(path))

    def save(texts, ids=True, age=60):
        cells = [
            {"cell_type": "code", "source": text} | ({"id": f"id{index}"} if ids else {})
            for index, text in enumerate(texts)
            if text is not None
        ]
        path.write_text(json.dumps({"nbformat": 4, "cells": cells}))
        os.utime(path, (time.time() - age,) * 2)
        return path

    return save


def ran(indices, id_of=IDS["the file's"], texts=TEXTS):
    notebook = Notebook()
    for count, index in enumerate(indices, 1):
        notebook.record(texts[index], id_of(index), count)
    return notebook


def texts_of(notebook):
    return [cell.text for cell in notebook.cells()]


@with_any_ids
def test_cells_that_ran_out_of_order_come_in_the_files(save, id_of):
    save(TEXTS)
    assert [cell.name for cell in ran([0, 2, 1], id_of).cells()] == ["cell [1]", "cell [3]", "cell [2]", "cell 4"]


@with_any_ids
def test_identical_cells_keep_their_places(save, id_of):
    save(texts := ["a = 1", "f(a)", "a = 2", "f(a)"])
    assert [cell.count for cell in ran([0, 2, 3], id_of, texts).cells()] == [1, None, 2, 3]


def test_code_belongs_to_the_identical_cell_that_ran_last(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, ["def f(): pass\n"], "<cell>"))
    notebook = ran([0, 1, 0], texts=["def f(): pass"] * 2)
    assert notebook.document_of(compile("def f(): pass", "<cell>", "exec")).cell_id == "id0"


@with_any_ids
def test_what_ran_or_was_fixed_is_newer_than_the_file(save, id_of):
    save(TEXTS)
    notebook = ran([0, 1], id_of, ["import torch", "a = 1 + 1"])
    notebook.rewrite(notebook.cells()[0], "import os")
    assert texts_of(notebook) == ["import os", "a = 1 + 1", "b = 2", "c = 3"]


@pytest.mark.parametrize("ids", [True, False])
def test_a_cell_that_has_not_run_can_be_rewritten_and_restored(save, ids):
    save(texts := [*TEXTS, "c = 3"], ids)
    notebook = ran([0])
    cell = notebook.cells()[-1]
    notebook.rewrite(cell, "c = 4")
    save(texts, ids, age=30)
    assert texts_of(notebook) == [*TEXTS, "c = 4"]
    assert notebook.shown_text(cell) == notebook.current(cell).text == "c = 4"
    notebook.rewrite(cell.with_text("c = 4"), "c = 3")
    assert texts_of(notebook) == texts


@with_any_ids
def test_a_rewritten_cell_is_the_same_cell_once_it_runs(save, id_of):
    save(TEXTS)
    notebook = ran([0], id_of)
    notebook.rewrite(cell := notebook.cells()[1], "moved()")
    assert notebook.record("moved()", id_of(1), 2) is notebook.current(cell)
    assert texts_of(notebook) == ["import torch", "moved()", "b = 2", "c = 3"]


def test_the_users_later_edit_of_a_cell_that_has_not_run_is_seen(save):
    save(TEXTS)
    notebook = ran([0])
    *_, edited, deleted = notebook.cells()
    notebook.rewrite(edited, "b = 3")
    save([*TEXTS[:2], "b = 20"], age=30)
    assert (notebook.shown_text(edited), notebook.shown_text(deleted)) == ("b = 20", None)


def test_a_new_cell_follows_the_one_that_ran_before_it_until_a_save_lacks_it(save):
    save(TEXTS)
    notebook = ran([0, 4, 1], texts=[*TEXTS, "scratch()"])
    assert texts_of(notebook) == [TEXTS[0], "scratch()", *TEXTS[1:]]
    save(TEXTS, age=-1)
    assert texts_of(notebook) == TEXTS


def test_the_file_is_used_before_any_of_it_has_run(save):
    save(TEXTS)
    assert texts_of(Notebook(["%load_ext jupyter_torchdevice"]))[1:] == TEXTS


def test_another_notebook_or_a_bad_file_is_ignored(save):
    path = save(["import torch", "train()", "plot()", "done()"])
    notebook = ran([0, 2, 1], IDS["its own"])
    for spoil in (lambda: None, lambda: path.write_text("{"), path.unlink):
        spoil()
        assert texts_of(notebook) == ["import torch", "b = 2", "a = 1"]


def test_the_front_end_knows_better(save):
    save(TEXTS)
    notebook = ran([0])
    notebook.set_outline({"id0": TEXTS[0], "id3": "c = 30"})
    assert texts_of(notebook) == [TEXTS[0], "c = 30"]


def test_cells_that_write_files_are_listed_apart(save):
    save([TEXTS[0], "%%writefile net.py\nsize = 1"])
    notebook = ran([0])
    assert (texts_of(notebook), [cell.writes for cell in notebook.file_cells()]) == ([TEXTS[0]], ["net.py"])


def test_vs_code_names_the_file_in_the_namespace(nb):
    cells = [{"cell_type": "code", "source": text} for text in [*nb.cells.values(), "below = 1"]]
    (path := nb.kernel.folder / "a.ipynb").write_text(json.dumps({"nbformat": 4, "cells": cells}))
    nb.check(f"__vsc_ipynb_file__ = {str(path)!r}\nfrom jupyter_torchdevice.hosts.ipython import extension")
    assert nb.value("extension.TorchDevice.active.notebook.cells()[-1].text") == "below = 1"
