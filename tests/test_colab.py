"""The kernel's side of Colab, with a test in the page's place."""

import html
import re

import pytest

from jupyter_torchdevice.hosts.colab.view import CALLBACK
from tests.browser.cells import CALL, FIXED, MODEL, RESULT, SETUP
from tests.support.colab import RIG, Colab
from tests.support.kernel import fresh_kernel


@pytest.fixture
def colab():
    with fresh_kernel(rig=RIG) as kernel:
        colab = Colab(kernel)
        for key, text in {"setup": SETUP, "model": MODEL, "call": CALL}.items():
            colab.run(key, text)
        yield colab


def key_of(colab, cell, caption):
    return re.findall(rf'value="(\w+)"[^>]*>{caption}', colab.html(cell))[-1]


def click(colab, cell, caption="Fix and re-run", key=None):
    return colab.invoke(cell, CALLBACK, [key or key_of(colab, cell, caption)])["data"]["application/json"]["live"]


def to_copy(colab, cell):
    return [html.unescape(text) for text in re.findall(r"<textarea[^>]*>\n(.*?)</", colab.html(cell), re.DOTALL)]


def test_a_click_acts_once_and_is_undone_though_the_cell_was_never_edited(colab):
    assert [edit["cell_id"] for edit in colab.kernel.diagnosis()["fixes"][0]["edits"]] == ["model"]
    key = key_of(colab, "call", "Fix and re-run")
    assert click(colab, "call", key=key)
    assert not click(colab, "call", key=key)
    assert colab.html("call").count(RESULT) == 1
    assert to_copy(colab, "call") == [FIXED]
    click(colab, "call", "Undo")
    assert "Undone" in colab.html("call")
    assert not to_copy(colab, "call")


@pytest.mark.parametrize("fix", [lambda colab: click(colab, "call"), lambda colab: colab.run("x", "%torchdevice fix")])
def test_the_old_text_of_an_edited_cell_never_runs(colab, fix):
    colab.cells["call"] += "\nmine = 1"
    fix(colab)
    assert not any(RESULT in colab.html(cell) for cell in colab.outputs)
    colab.cells["call"] = CALL
    fix(colab)
    assert any(RESULT in colab.html(cell) for cell in colab.outputs)


def test_without_an_answer_from_the_page_the_card_says_what_will_run(colab):
    colab.answers = False
    click(colab, "call")
    assert "Colab did not say" in colab.html("call")
    colab.run("call")
    assert "as it was when it failed" in colab.html("call")
    click(colab, "call")
    assert RESULT in colab.html("call")


def test_a_fix_reaches_a_cell_that_has_not_run(colab):
    colab.cells["later"] = "model(torch.ones(1, 5, 3))"
    colab.run("call")
    click(colab, "call")
    assert to_copy(colab, "call") == [FIXED, "model(torch.ones(1, 5, 3, device=device))"]


def test_the_edits_of_two_fixes_are_shown_in_one_place(colab):
    click(colab, "call")
    colab.run("more", "model(torch.ones(1, 5, 3))")
    click(colab, "more")
    assert FIXED in to_copy(colab, "more")
    assert not to_copy(colab, "call")


def test_a_cell_that_awaits_is_left_to_the_magic(colab):
    colab.run("call", f"import asyncio\nawait asyncio.sleep(0)\n{CALL}")
    click(colab, "call")
    [magic] = re.findall(r"%torchdevice fix [\w-]+", colab.html("call"))
    colab.run("magic", magic)
    assert RESULT in colab.html("magic")
    assert to_copy(colab, "magic") == [FIXED]


def test_the_cards_of_compare_and_profile(colab):
    colab.run("compare", "%torchdevice compare model.head(torch.ones(8))")
    assert "gives the same numbers" in colab.html("compare")
    colab.run("profile", "%%torchdevice profile\n__import__('time').sleep(0.2)")
    assert "torchdevice-bar" in colab.html("profile") and "sleep(0.2)" in colab.html("profile")
