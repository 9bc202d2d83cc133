"""From a failed cell to a fixed notebook, with our JupyterLab extension."""

import json
import re
from pathlib import Path

import pytest

from tests.support.machine import DEVICE

from .cells import BUSY, CALL, COUNTED, FIXED, LOAD, MODEL, RESULT, SETUP
from .lab import expect


@pytest.mark.parametrize(("app", "theme"), [("lab", "Light"), ("notebook", "Dark")])
def test_a_click_edits_an_earlier_cell_and_reruns(lab, app, theme):
    lab.server.configure({"@jupyterlab/apputils-extension:themes": {"theme": f"JupyterLab {theme}"}})
    lab.open(SETUP, MODEL, CALL, app=app)
    lab.run_all()
    expect(lab.button()).to_be_visible()
    lab.button().scroll_into_view_if_needed()
    lab.screenshot(f"card-{app}")
    lab.button().click()
    expect(lab.output(2)).to_contain_text(RESULT)
    expect(lab.output(2)).not_to_contain_text("Error")
    assert lab.source(1) == FIXED
    expect(lab.marked(1)).to_have_text([re.compile(f"{name} = .*device=x.device") for name in ("h0", "c0")])
    lab.page.set_viewport_size({"width": 800, "height": 900})
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")
    expect(lab.indicator).to_be_in_viewport(ratio=1)
    lab.indicator.click()
    expect(lab.popup).to_contain_text("Forecaster")
    lab.screenshot(f"fixed-{app}")
    lab.page.keyboard.press("Escape")
    expect(lab.popup).to_be_hidden()

    lab.button("Undo").click()
    expect(lab.output(2)).to_contain_text("Undone")
    lab.expect_source(1, MODEL)
    lab.save()
    saved = (lab.server.root / lab.name).read_text()
    assert "Undone" in saved
    assert "Applied" not in saved


def test_by_keyboard_and_taken_back_with_ctrl_z(lab):
    lab.open(SETUP, MODEL, CALL)
    lab.type_at_end(1, "  # mine")
    lab.run_all()
    lab.button("Move to CPU").focus()
    lab.page.keyboard.press("Shift+Tab")
    expect(lab.button()).to_be_focused()
    lab.page.keyboard.press("Enter")
    expect(lab.output(2).locator(".torchdevice-panel:has(button)")).to_be_focused()
    expect(lab.output(2)).to_contain_text(RESULT)
    lab.page.keyboard.press("Tab")
    expect(lab.button("Undo")).to_be_focused()
    lab.cell(1).locator(".cm-content").click()
    lab.page.keyboard.press("ControlOrMeta+z")
    lab.expect_source(1, f"{MODEL}  # mine")

    lab.indicator.focus()
    lab.page.keyboard.press("Enter")
    expect(lab.popup).to_contain_text("Forecaster")
    lab.page.keyboard.press("Escape")
    expect(lab.popup).to_be_hidden()


def test_a_click_waits_for_a_busy_cell_says_so_and_acts_once(lab):
    lab.use_subshells("perCommTarget")
    lab.open(SETUP, MODEL, COUNTED, BUSY)
    lab.run(0, 1, 2)
    lab.start(3)
    lab.button().click()
    expect(lab.output(2)).to_contain_text("Waiting for the kernel…")
    expect(lab.button("Move to CPU")).to_be_disabled()
    lab.screenshot("waiting")
    lab.type_at_end(1, " ")
    lab.let_go()
    expect(lab.output(2)).to_contain_text("Nothing was changed. Cell [2] has been edited")
    assert lab.source(1) == f"{MODEL} "

    lab.page.keyboard.press("Backspace")
    lab.start(3)
    lab.button().dblclick()
    lab.let_go()
    expect(lab.output(2)).to_contain_text(RESULT)
    assert lab.source(1) == FIXED
    assert lab.value("runs") == "['MainThread']"


def test_typing_while_the_fix_is_applied_takes_it_back(lab):
    slow = f"""
from jupyter_torchdevice.runtime.session.ledger import Ledger
def apply(*arguments, real=Ledger.apply):
    open('applying', 'w').close()
    exec({BUSY!r})
    return real(*arguments)
Ledger.apply = apply"""
    lab.open(SETUP + slow, MODEL, CALL)
    lab.run_all()
    lab.button().click()
    lab.wait_for_file("applying")
    lab.type_at_end(1, "  # mine")
    lab.let_go()
    expect(lab.output(2)).to_contain_text("The fix was taken back.")
    assert lab.source(1) == f"{MODEL}  # mine"
    lab.run(2)
    expect(lab.output(2)).to_contain_text("RuntimeError")


def test_a_card_that_is_out_of_date_says_why(lab):
    lab.open(SETUP, MODEL, CALL, f"{CALL} ")
    lab.run(0, 1, 2, 3)
    expect(lab.button()).to_have_count(2)
    lab.select(1)
    lab.command("notebook:delete-cell")
    lab.button().first.click()
    expect(lab.output(1)).to_contain_text("Cell [2] has been deleted")
    lab.button().last.click()
    expect(lab.output(2)).to_contain_text("Cell [2] has been deleted")

    lab.restart()
    expect(lab.indicator).to_have_text("Load torchdevice")
    expect(lab.button()).to_have_count(0)
    expect(lab.output(2)).to_contain_text("This card is no longer live")


def test_a_resumed_cell_keeps_its_earlier_output_and_does_not_train_twice(lab):
    train = """\
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(2):
    model(torch.ones(2, 3, device=device)).sum().backward()
    opt.step()
    epochs.append(epoch)
    print("epoch", epoch)
model(torch.ones(4, 3)).shape"""
    lab.open(SETUP, "model = nn.Linear(3, 1).to(device)\nepochs = []", train)
    lab.run_all()
    lab.button("Fix and re-run from line 7").click()
    expect(lab.output(2)).to_contain_text(re.compile(r"epoch 0\s+epoch 1.*torch.Size\(\[4, 1\]\)", re.DOTALL))
    assert lab.value("epochs") == "[0, 1]"


def test_the_magic_edits_cells_that_ran_before_the_extension_was_loaded(lab):
    lab.open(SETUP.replace(LOAD, ""), f"{MODEL}\n", CALL, LOAD, "%torchdevice fix", "%torchdevice undo")
    lab.run(0, 1, 2, 3)
    expect(lab.indicator).to_contain_text(DEVICE)
    lab.run(4)
    expect(lab.output(4)).to_contain_text(RESULT)
    assert lab.source(1).strip() == FIXED
    lab.run(5)
    expect(lab.output(5)).to_contain_text("Undone")
    assert lab.source(1).strip() == MODEL
    expect(lab.output(4)).not_to_contain_text("Applied")
    expect(lab.button("Undo")).to_have_count(0)


def test_the_first_fix_of_the_tour_ends_with_no_warning(lab):
    tour = json.loads((Path(__file__).parents[2] / "nbs/tour.ipynb").read_text())
    _, model, error, *_ = ("".join(cell["source"]) for cell in tour["cells"] if cell["cell_type"] == "code")
    lab.open(SETUP, model, error)
    lab.run_all()
    lab.button().click()
    expect(lab.output(2)).to_contain_text("Applied")
    expect(lab.output(2)).to_contain_text("Error before training: 0.")
    expect(lab.output(2)).not_to_contain_text("Warning")
