"""A front end with ipywidgets and nothing of ours, as VS Code, Colab and Kaggle are."""

import pytest

from .cells import BUSY, CALL, MENDED, MODEL, RESULT, SETUP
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
    expect(rerun).to_contain_text("The text of cell [2] is still the old one")
    assert rerun.locator(".torchdevice-receipt pre").text_content() == MENDED
    assert bare.source(1) == MODEL
    bare.button("Undo").scroll_into_view_if_needed()
    bare.screenshot("widgets-only")
    bare.button("Undo").click()
    expect(rerun).to_contain_text("Undone")

    bare.run(4)
    bare.button().click()
    expect(bare.output(4)).to_contain_text("waitingwaiting")
    bare.command("notebook:interrupt-kernel")
    expect(bare.output(4)).to_contain_text("KeyboardInterrupt")
