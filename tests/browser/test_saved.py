"""A card in a notebook that has been saved."""

import subprocess
import sys

from .cells import SETUP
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
    expect(lab.notebook.get_by_text("model not found")).to_be_attached()
    expect(lab.notebook.get_by_text("model not found")).to_be_hidden()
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
