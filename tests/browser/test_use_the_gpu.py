"""From the CPU warning to the GPU, and the map's other button."""

from tests.support.machine import DEVICE

from .cells import LOAD, SETUP
from .lab import expect

MODEL = f"""\
{LOAD}
%config TorchDevice.cpu_warning_seconds = 0.5
import os
import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Linear(500, 500).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)"""
TRAIN = """\
while not os.path.exists("go"):
    model(torch.ones(500, 500)).sum().backward()
    optimizer.step()
os.remove("go")"""
WEIGHTS = "model.weight.detach().cpu().sum().item()"


def test_the_warning_leads_to_the_gpu_and_then_goes_away(lab):
    lab.open(MODEL if DEVICE != "cuda" else MODEL.replace(".to(device)", ""), TRAIN)
    lab.command("notebook:run-all-cells")
    expect(lab.indicator).to_have_text("⚠ Training on the CPU")
    lab.indicator.click()
    expect(lab.popup).to_contain_text(f"model has been training on the CPU while {DEVICE}:0 is free")
    lab.screenshot("cause")
    lab.popup.get_by_role("button", name="Use the GPU").click()
    lab.let_go()
    expect(lab.button("Use the GPU")).to_be_visible()
    lab.screenshot("use-the-gpu")
    weights = lab.value(WEIGHTS)

    lab.button("Use the GPU").click()
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")
    expect(lab.cell(1)).to_contain_text("torch.ones(500, 500, device=device)")
    assert lab.value(WEIGHTS) == weights
    lab.screenshot("on-the-gpu")

    lab.button("Undo").click()
    lab.expect_source(1, TRAIN)
    expect(lab.indicator).to_contain_text("cpu · ")


def test_check_fixes_a_cell_before_it_runs_and_release_frees_an_output(lab):
    failing = "model = nn.Linear(3, 1).to(device)\nmodel(torch.ones(3)).detach().numpy()"
    lab.open(SETUP, "torch.ones(2**20, device=device)", "%torchdevice check", failing)
    lab.run(0, 1, 2)
    expect(lab.output(2)).to_contain_text("Found 2 errors.")
    lab.screenshot("check")
    lab.button("Fix").click()
    expect(lab.cell(3)).to_contain_text("model(torch.ones(3, device=device)).detach().cpu().numpy()")

    lab.indicator.click()
    release = lab.popup.get_by_role("button", name="Release 4 MB")
    expect(release).to_be_visible()
    lab.screenshot("release")
    release.click()
    expect(lab.indicator).not_to_contain_text("· 4")
    lab.indicator.click()
    expect(release).to_be_hidden()
    assert lab.value("len(Out)") == "0"
