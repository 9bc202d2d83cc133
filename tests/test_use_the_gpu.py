"""`%torchdevice gpu`, `check` and `release`, and the CPU warning where there is no status bar."""

import re

import pytest

from tests.conftest import Notebook
from tests.support.machine import DEVICE

SETUP = """
import torch
from torch import nn
torch.manual_seed(0)
x, y = torch.randn(64, 3), torch.randn(64, 1)
model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
"""
TRAIN = """
for step in range(5):
    optimizer.zero_grad()
    loss = (model(x) - y).square().mean()
    loss.backward()
    optimizer.step()
"""
PLOT = "curve = model(x).detach().numpy()"
HOMES = "sorted({t.device.type for p in model.parameters() for t in (p, optimizer.state[p]['exp_avg'])})"
WEIGHTS = "[round(p.sum().item(), 3) for p in model.parameters()]"
# The same training, taken on for two more runs of its cell without leaving the CPU.
TWIN = f"""
def on_the_cpu():
    twin = __import__("copy").deepcopy(dict(model=model, optimizer=optimizer, x=x, y=y))
    exec({TRAIN * 2!r}, twin)
    return eval({WEIGHTS!r}, twin)
expected = on_the_cpu()
"""


@pytest.fixture
def nb(kernel):
    """A notebook that has never named a device."""
    kernel.check("%load_ext jupyter_torchdevice")
    notebook = Notebook(kernel)
    notebook.ok(SETUP, "cell-0")
    return notebook


def test_training_goes_on_from_the_same_weights_and_undo_takes_it_back(nb):
    nb.ok(TRAIN, "cell-1")
    nb.ok(PLOT, "cell-2")
    nb.kernel.save(nb.cells.values())
    nb.check(TWIN)
    weights, original = nb.value(WEIGHTS), dict(nb.cells)

    assert "(use-gpu)" in nb.kernel.run("%torchdevice gpu", "ask").text
    diagnosis = nb.kernel.diagnosis()
    assert (diagnosis["kind"], [fix["id"] for fix in diagnosis["fixes"]]) == ("on-cpu", ["use-gpu"])
    assert nb.value(HOMES) == ["cpu"]

    nb.fix()
    assert (nb.value(HOMES), nb.value(WEIGHTS)) == ([DEVICE], weights)
    nb.ok(nb.cells["cell-1"], "cell-1")
    nb.ok(nb.cells["cell-2"], "cell-2")
    nb.assert_lasting(f"assert {HOMES} == [{DEVICE!r}]")
    nb.kernel.run("%torchdevice gpu", "ask")
    assert not nb.kernel.diagnosis()["fixes"]

    assert not nb.undo().error
    assert nb.value(HOMES) == ["cpu"]
    nb.ok(original["cell-1"], "cell-1")
    assert nb.value(WEIGHTS) == pytest.approx(nb.value("expected"), abs=0.01)


def test_check_fixes_a_cell_that_has_not_run(nb):
    nb.ok(f"device = torch.device({DEVICE!r})\nmodel.to(device)\nx, y = x.to(device), y.to(device)", "cell-1")
    nb.kernel.run("%torchdevice check", "ask")
    assert nb.kernel.diagnosis()["summary"] == "Found no device problem."

    nb.kernel.save([*nb.cells.values(), TRAIN, PLOT])
    nb.kernel.run("%torchdevice check", "ask")
    diagnosis = nb.kernel.diagnosis()
    assert (diagnosis["kind"], diagnosis["summary"]) == ("host-conversion", "Found 1 error.")
    nb.fix()
    assert nb.text.endswith("curve = model(x).detach().cpu().numpy()")


def test_release_frees_what_only_the_history_holds(nb):
    nb.ok(f"torch.ones(2**20, device={DEVICE!r})", "output")
    assert "To release it, run `%torchdevice release`" in str(nb.ok("%torchdevice", "ask").messages)
    assert "To release" not in str(nb.ok("%torchdevice release", "ask").messages)
    assert not nb.value(f"__import__('jupyter_torchdevice').device_map().totals.get('{DEVICE}:0')")
    assert nb.value("list(x.shape)") == [64, 3]


@pytest.mark.skipif(DEVICE == "cuda", reason="it has to ask for a device that is missing")
def test_with_no_status_bar_the_warning_comes_once_under_the_cell(nb):
    nb.ok("%config TorchDevice.cpu_warning_seconds = 0.01\nimport time\nlabels = torch.ones(2, device='cpu')", "other")
    nb.ok("device = 'cuda' if torch.cuda.is_available() else 'cpu'\nnet = nn.Linear(500, 500).to(device)", "net")
    work = "started = time.time()\nwhile time.time() - started < 2:\n    net(torch.ones(300, 500)).sum().backward()"
    first = next(text for text in (nb.ok(work, "work").text for _ in range(5)) if text)  # the samples may all miss
    assert f"`net` has been training on the CPU while {DEVICE}:0 is free" in first
    assert re.search(r"`device` is cpu because line 1 of cell \[\d\] asks only for CUDA", first)
    assert "%torchdevice gpu" in first
    assert not nb.ok(work, "work").text


def test_the_card_names_the_switch_that_keeps_fastai_on_the_cpu(kernel):
    pytest.importorskip("fastai")
    kernel.check("%load_ext jupyter_torchdevice")
    nb = Notebook(kernel)
    nb.ok("from fastai.torch_core import defaults")
    kernel.save(nb.cells.values())
    assert "If a library makes the model" in nb.ok("%torchdevice gpu", "ask").text
    nb.check("defaults.use_cuda = False")  # as the switch does, in no cell
    said = nb.ok("%torchdevice gpu", "ask").text
    assert "has been told to use the CPU" in said and "Have fastai use the CPU" in said
