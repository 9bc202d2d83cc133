"""From a failed cell to a mended notebook, with our JupyterLab extension."""

import pytest

from tests.support.machine import DEVICE

from .lab import SETUP, expect

MODEL = """\
class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 8, batch_first=True)
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        h0 = torch.zeros(1, x.size(0), 8)
        c0 = torch.zeros(1, x.size(0), 8)
        out, _ = self.lstm(x, (h0, c0))
        return self.head(out[:, -1])

model = Forecaster().to(device)"""
MENDED = MODEL.replace("x.size(0), 8)", "x.size(0), 8, device=x.device)")
CALL = "x = torch.randn(4, 5, 3, device=device)\nmodel(x).shape"
RESULT = "torch.Size([4, 1])"
# Runs until the test lets it go.
BUSY = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\nos.remove('go')"


def subshells(mode):
    return {"@jupyterlab/apputils-extension:kernels-settings": {"commsOverSubshells": mode}}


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
    assert lab.source(1) == MENDED
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")
    lab.indicator.click()
    expect(lab.popup).to_contain_text("Forecaster")
    lab.screenshot(f"fixed-{app}")
    lab.page.keyboard.press("Escape")
    expect(lab.popup).to_be_hidden()

    lab.button("Undo").click()
    expect(lab.output(2)).to_contain_text("Undone")
    lab.expect_source(1, MODEL)
