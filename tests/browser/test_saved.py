"""A card in a notebook that has been saved."""

import subprocess
import sys

from tests.support.machine import DEVICE

from .cells import BUSY, CALL, FIXED, MODEL, RESULT, SETUP
from .lab import expect

KEY = "<img src=x onerror=window.ran=1> $a$"
CELLS = [SETUP, f"batch = {{{KEY!r}: torch.ones(2)}}", "%torchdevice", f"batch[{KEY!r}] + torch.ones(2, device=device)"]


def expect_readable(scope):
    for kind in ("card", "map"):
        expect(output := scope.locator(f".torchdevice-{kind}").first).to_contain_text(KEY)
        expect(output.locator("img, mjx-container")).to_have_count(0)


def test_markup_stays_text_and_the_card_stays_readable(lab):
    lab.open(*CELLS)
    lab.run_all()
    expect(lab.button()).to_be_visible()
    expect_readable(lab.notebook)
    lab.indicator.click()
    expect(lab.popup).to_contain_text(KEY)
    assert lab.page.evaluate("window.ran") is None
    lab.save()
    lab.restart()
    saved = lab.server.root / lab.name

    lab.visit(lab.name)
    expect_readable(lab.notebook)
    expect(lab.output(3)).to_contain_text("This card is no longer live")
    lab.screenshot("reopened")

    # Any change voids the signature.
    saved.with_name("untrusted.ipynb").write_text(saved.read_text().replace("import torch", "import  torch"))
    lab.open_tab("untrusted.ipynb")
    expect_readable(lab.notebook)
    expect(lab.button()).to_have_count(0)
    lab.notebook.locator(".torchdevice-card").scroll_into_view_if_needed()
    lab.screenshot("untrusted")

    subprocess.run([sys.executable, "-m", "nbconvert", "--to", "html", saved], check=True, capture_output=True)
    lab.page.route("https://**", lambda route: route.abort())  # nbconvert's page asks a CDN for its scripts
    lab.page.goto(saved.with_suffix(".html").as_uri())
    expect_readable(lab.page)
    assert lab.page.evaluate("window.ran") is None


def test_a_card_and_the_indicator_outlive_a_reload_while_a_cell_runs(lab):
    from nbformat.v4 import new_code_cell, new_output

    # As in a downloaded notebook, an output that did not come from this user makes the whole file untrusted.
    foreign = new_code_cell("theirs", outputs=[new_output("display_data", {"text/html": "<b>theirs</b>"})])
    lab.open(SETUP, MODEL, CALL, BUSY, foreign)
    lab.run(0, 1, 2)
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")
    lab.start(3)
    lab.reload(busy=True)
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")
    lab.output(2).get_by_role("link", name="cell [2]").first.click()
    expect(lab.marked(1)).to_have_count(2)
    lab.button().click()
    expect(lab.output(2)).to_contain_text("Waiting for the kernel…")
    lab.screenshot("reloaded")
    lab.let_go()
    lab.expect_source(1, FIXED)
    expect(lab.output(2)).to_contain_text(RESULT)
