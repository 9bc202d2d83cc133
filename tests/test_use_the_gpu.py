"""`%torchdevice gpu`, `check` and `release`, and the CPU warning where there is no status bar."""

import re
from importlib.util import find_spec

import pytest

from tests.conftest import Notebook
from tests.support.casebook import IMPORTS
from tests.support.machine import DEVICE
from tests.support.shell import fresh_runner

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


BY_HAND = """
C, W1, b1 = torch.randn(5, 2), torch.randn(2, 3), torch.zeros(3)
parameters = [C, W1, b1]
for p in parameters:
    p.requires_grad = True
# %%
for p in parameters:
    p.grad = None
(C[torch.tensor([0, 1])] @ W1 + b1).square().mean().backward()
for p in parameters:
    p.data -= 0.1 * p.grad
"""
FASTAI = """
from fastai.basics import *
rows = list(zip(torch.randn(16, 3), torch.randn(16, 1)))
learn = Learner({}, nn.Linear(3, 1), loss_func=F.mse_loss)
# %%
learn.fit(1, 0.1)
"""
GRAPH = """
from torch_geometric.data import Data
from torch_geometric.nn import GAE, GCNConv
data = Data(x=torch.randn(4, 3), edge_index=torch.tensor([[0, 1, 2], [1, 2, 3]]))
model = GAE(GCNConv(3, 2))
optimizer = torch.optim.Adam(model.parameters())
# %%
model.recon_loss(model.encode(data.x, data.edge_index), data.edge_index).backward()
optimizer.step()
"""


@pytest.mark.parametrize(
    ("library", "source", "trained"),
    [
        ("torch", BY_HAND, "[C, W1, b1, *parameters]"),
        ("fastai", FASTAI.format("DataLoaders(DataLoader(rows, 8), DataLoader(rows, 8))"), "learn.model.parameters()"),
        ("fastai", FASTAI.format("DataLoaders.from_dsets(rows, rows, bs=8)"), "learn.model.parameters()"),
        ("torch_geometric", GRAPH, "model.parameters()"),
    ],
    ids=["by-hand", "fastai-loaders", "fastai-datasets", "graph-wrapper"],
)
def test_one_click_moves_the_same_leaves_and_undo_brings_them_back(library, source, trained):
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    setup, train = source.split("# %%")
    state = f"[[id(weight), weight.is_leaf, weight.device.type] for weight in {trained}]"
    with fresh_runner(DEVICE, "", source) as shell:
        shell.check("%load_ext jupyter_torchdevice")
        nb = Notebook(shell)
        nb.ok(IMPORTS + setup)
        nb.ok(train, "train")
        before = nb.value(state)
        shell.run("%torchdevice gpu", "ask")
        assert f"on cpu, and could be on {DEVICE}" in shell.diagnosis()["summary"]
        nb.fix()
        nb.ok(nb.cells["train"], "train")
        assert nb.value(state) == [[identity, True, DEVICE] for identity, *_ in before]
        assert not nb.undo().error
        nb.ok(train, "train")
        assert nb.value(state) == before


def test_a_trained_model_on_the_cpu_is_never_said_to_run_on_the_gpu(nb):
    nb.ok("device = torch.accelerator.current_accelerator(check_available=True) or 'cpu'\nmodel.to(device)")
    nb.ok("import copy\nbest = copy.deepcopy(model).cpu()")
    nb.kernel.save(nb.cells.values())
    assert f"This runs on {DEVICE} already" in nb.kernel.run("%torchdevice gpu", "ask").text
    nb.check("model.cpu()")  # in no cell
    nb.kernel.run("%torchdevice gpu", "ask")
    assert nb.kernel.diagnosis()["summary"].startswith("model is on cpu")


def test_a_line_that_picks_this_gpu_is_not_blamed_for_a_model_that_was_never_moved(nb):
    nb.ok(f'import torch\ndevice = "cuda" if torch.cuda.is_available() else "mps"{SETUP}', "cell-0")
    nb.ok(TRAIN, "cell-1")
    nb.kernel.save(nb.cells.values())
    nb.kernel.run("%torchdevice gpu", "ask")
    assert nb.kernel.diagnosis()["explanation"] == "PyTorch leaves a model on the CPU until it is moved."


@pytest.mark.skipif(not find_spec("fastai"), reason="fastai is not installed")
def test_the_card_mentions_the_fastai_switch_while_that_is_on():
    source = FASTAI.format("DataLoaders.from_dsets(rows, rows, bs=8)")
    with fresh_runner(DEVICE, "", source) as shell:
        shell.check("%load_ext jupyter_torchdevice\nfrom fastai.basics import *\ndefault_device(False)")
        Notebook(shell).ok(source)
        shell.run("%torchdevice gpu", "ask")
        assert 'Turn off "Have fastai use the CPU"' in shell.diagnosis()["remarks"][0]
