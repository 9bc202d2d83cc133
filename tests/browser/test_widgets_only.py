"""A front end with ipywidgets and nothing of ours, as Kaggle is."""

import pytest

from .cells import BUSY, CALL, FIXED, MODEL, RESULT, SETUP
from .lab import expect

RICH = f"""\
{CALL}
import asyncio, matplotlib.pyplot as plt, tqdm, tqdm.notebook
for _ in tqdm.tqdm(range(3), desc="text bar", mininterval=0):
    await asyncio.sleep(0.05)
for _ in tqdm.notebook.tqdm(range(3), desc="widget bar"):
    await asyncio.sleep(0.05)
display("first", display_id=True).update("second")
plt.figure(figsize=(2, 1)).gca().plot([1, 2]); plt.show()
model(x).shape"""


@pytest.fixture(params=["disabled", "perCommTarget"])
def bare(lab, request):
    lab.server.disable("jupyter-torchdevice")
    lab.use_subshells(request.param)
    return lab


def test_the_rerun_appears_under_the_card(bare):
    bare.open(SETUP, MODEL, RICH, BUSY, f"torch.ones(2) + torch.ones(2, device=device)\nprint('waiting' * 2)\n{BUSY}")
    bare.run(0, 1, 2)
    expect(bare.indicator).to_have_count(0)
    bare.start(3)
    bare.button().dblclick()
    bare.let_go()
    rerun = bare.output(2).locator(".widget-output")
    expect(rerun).to_contain_text(RESULT)
    expect(rerun).to_contain_text("text bar: 100%")
    expect(rerun).not_to_contain_text("text bar:   0%")
    expect(rerun.locator(".widget-hprogress")).to_be_visible()
    expect(rerun).to_contain_text("'second'")
    expect(rerun.locator("img")).to_be_visible()
    expect(rerun).to_contain_text("2 cells still need their edits")  # the last one has not run yet
    assert bare.source(1) == MODEL
    bare.button("Undo").scroll_into_view_if_needed()
    bare.button("Undo").click()
    expect(rerun).to_contain_text("Undone")
    expect(bare.notebook.locator(".torchdevice-reminder")).to_have_count(0)

    bare.run(4)
    bare.button().click()
    expect(bare.output(4)).to_contain_text("waitingwaiting")
    bare.command("notebook:interrupt-kernel")
    expect(bare.output(4)).to_contain_text("KeyboardInterrupt")


def test_an_edit_stays_on_show_until_its_cell_has_run_with_it(lab):
    lab.server.disable("jupyter-torchdevice")
    lab.server.configure({"@jupyterlab/apputils-extension:themes": {"theme": "JupyterLab Dark"}})
    lab.open(f"%xmode Minimal\n{SETUP}", MODEL, CALL)
    lab.run(0, 1, 2)
    warning = lab.output(2).get_by_role("group", name="What will run")
    expect(warning).to_contain_text("as it was when it failed")
    expect(warning.locator("textarea")).to_have_value(CALL)
    expect(lab.notebook).not_to_contain_text("install-vscode")
    lab.button().click()
    reminder = lab.notebook.get_by_role("group", name="Edits to make")
    expect(lab.output(2)).to_contain_text(RESULT)
    expect(lab.button("Undo")).to_be_visible()

    lab.run(2)
    expect(lab.button("Undo")).to_have_count(0)
    expect(reminder).to_contain_text("device=x.device")
    lab.type_at_end(1, "  # mine")
    lab.run(1)
    expect(lab.output(1)).to_contain_text("One cell still needs its edit")
    expect(reminder).to_have_count(1)

    lab.button("Copy cell [2]").click()
    expect(reminder).to_contain_text("Copied")
    lab.screenshot("widgets-only")
    lab.cell(1).locator(".cm-content").click()
    lab.page.keyboard.press("ControlOrMeta+a")
    lab.page.keyboard.press("ControlOrMeta+v")
    lab.expect_source(1, f"{FIXED}  # mine")
    lab.run(1, 2)
    expect(lab.output(2)).to_contain_text(RESULT)
    expect(reminder).to_have_count(0)


def test_in_vscode_the_first_card_says_that_there_is_an_extension(lab):
    lab.server.disable("jupyter-torchdevice")
    as_vscode = "get_ipython().parent_header['metadata']['cellId'] = 'vscode-notebook-cell:/a.ipynb#W0'"
    lab.open(f"{as_vscode}\n{SETUP}", MODEL, CALL, CALL)
    lab.run(0, 1, 2, 3)
    expect(lab.output(2)).to_contain_text("jupyter-torchdevice install-vscode")
    lab.button().last.click()
    expect(lab.output(3)).to_contain_text(RESULT)
    expect(lab.notebook.get_by_role("group", name="Hint")).to_have_count(1)
