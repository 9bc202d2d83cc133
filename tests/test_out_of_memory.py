"""What the card for a full device says and offers. The casebook has the plain cases."""

from importlib.util import find_spec

import pytest

from jupyter_torchdevice.flow.analysis import Analysis
from jupyter_torchdevice.model.devicemap import DeviceMap, DeviceMemory, Row
from jupyter_torchdevice.model.evidence import Evidence, Failure
from jupyter_torchdevice.model.machine import Machine
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.rules import out_of_memory
from tests.support.machine import DEVICE, REAL

needs_switches = pytest.mark.skipif(bool(REAL), reason="needs the host device's switches")
GB = 2**30
LOADER = "from torch.utils.data import DataLoader, TensorDataset\ndata = TensorDataset(torch.ones(512, 4))"
# The three results of a batch of 256 are alive together, and take 16 MB each.
WIDE = """
model = nn.Linear(4, 2**14).to(device)
def work(x):
    first = model(x.to(device))
    second = first + 1
    return len(first * second)
"""
LOOP = "seen = []\nwith torch.no_grad():\n    for (x,) in loader:\n        seen.append(work(x))"


def ids(found):
    return [fix["id"] for fix in found["fixes"]]


@pytest.mark.parametrize(
    ("used", "free", "summary", "shares"),
    [
        (1, 0, "Other processes hold more", "This kernel holds 1 GB of 16 GB, and other processes hold 15 GB."),
        (15, 0, "model holds the most", "This kernel holds 15 GB of 16 GB, and other processes hold 1 GB."),
        (15, 1, "model holds the most", "This kernel holds 15 GB of 16 GB. "),
    ],
)
def test_the_card_says_how_much_is_this_kernels(used, free, summary, shares):
    rows = (Row("model", "Linear", "model", {"cuda:0": used * GB}),)
    memory = DeviceMap(rows, {"cuda:0": used * GB}, {"cuda:0": DeviceMemory(used * GB, 16 * GB, free * GB)})
    evidence = Evidence({}, Failure("out-of-memory", "Tried to allocate 2.00 GiB. GPU 0"), memory=memory)
    finding = out_of_memory.examine(Analysis.of(Program([]), Machine(("cuda:0",)), evidence))
    assert summary in finding.summary and finding.explanation.startswith(shares)


@needs_switches
def test_the_card_names_the_holders_that_the_map_does(nb):
    nb.ok("model = nn.Sequential(nn.Linear(2, 1024), nn.Tanh(), nn.Linear(1024, 1)).to(device)")
    nb.ok("x, losses = torch.ones(256, 2, device=device), []")
    nb.check("host_device.leave_free(12 * 2**20)")
    found = nb.fail("for _ in range(20):\n    losses.append(model(x).mean())")
    rows = nb.value("__import__('jupyter_torchdevice').device_map().to_dict()['objects']")
    mapped = [row["name"] for row in rows if row["name"] != "the last traceback"]
    assert [culprit["name"] for culprit in found["culprits"]] == mapped[:4]
    assert found["culprits"][0]["name"].startswith("losses") and "graphs" in found["culprits"][0]["detail"]


@needs_switches
@pytest.mark.parametrize(("free", "sizes"), [(33, [128]), (17, [128, 64])])
def test_the_largest_batch_that_is_likely_to_fit_is_tried_first(nb, free, sizes):
    nb.ok(f"{LOADER}\nloader = DataLoader(data, batch_size=256){WIDE}")
    nb.check(f"host_device.leave_free({free} * 2**20)")
    nb.fail(LOOP)
    for size in sizes:
        assert nb.kernel.diagnosis()["fixes"][0]["label"] == f"Halve the batch size, from {size * 2} to {size}"
        nb.try_fix()
    assert nb.value("seen") == [sizes[-1]] * (512 // sizes[-1])


@needs_switches
@pytest.mark.parametrize(
    ("setup", "edited"),
    [
        ("n = 256; head = nn.Linear(n, 1); loader = DataLoader(data, n)", "DataLoader(data, n // 2)"),
        ("bs = 128; loader = DataLoader(data, batch_size=bs * 2)", "bs = 64;"),
        ("other = DataLoader(data, 32); loader = DataLoader(data, 256)", "data, 32); loader = DataLoader(data, 128)"),
    ],
)
def test_only_the_batch_size_in_use_changes(nb, setup, edited):
    nb.ok(f"{LOADER}\n{setup}{WIDE}")
    nb.check("host_device.leave_free(33 * 2**20)")
    assert edited in nb.fail(LOOP)["fixes"][0]["edits"][0]["source"]
    nb.fix()
    assert nb.value("seen") == [128] * 4


@needs_switches
@pytest.mark.parametrize(
    "code",
    [
        "total = 0\nfor _ in range(20):\n    total += model(x).mean()\ntotal.backward()",
        "parts = []\nfor _ in range(20):\n    parts.append(model(x))\ntorch.cat(parts).cpu().sum().backward()",
    ],
)
def test_graphs_that_a_backward_pass_needs_are_kept(nb, code):
    nb.ok("model = nn.Sequential(nn.Linear(2, 1024), nn.Tanh(), nn.Linear(1024, 1)).to(device)")
    nb.ok("x = torch.ones(256, 2, device=device)")
    nb.check("host_device.leave_free(12 * 2**20)")
    assert not {"detach", "no-grad"} & set(ids(nb.fail(code)))


BODY = "nn.Sequential(nn.Linear(1, 16384), nn.AdaptiveAvgPool1d(1))"
FASTAI = f"""
from fastai.basics import *
data = [(torch.ones(1), torch.ones(1))] * 256
dls = DataLoaders.from_dsets(data, data[:8], bs=128, num_workers=0, device=default_device())
learn = Learner(dls, {BODY}, loss_func=MSELossFlat())
"""
TRANSFORMERS = f"""
from transformers import Trainer, TrainingArguments
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = {BODY}
    def forward(self, x):
        return {{"loss": self.body(x).mean()}}
args = TrainingArguments("out", per_device_train_batch_size=128, num_train_epochs=1, save_strategy="no", optim="sgd")
trainer = Trainer(Net(), args, train_dataset=[{{"x": torch.ones(1)}}] * 256)
"""
LIGHTNING = f"""
import lightning as L, platform
platform.processor = lambda: "arm"  # or Lightning takes mps to be missing
class Net(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = {BODY}
    def training_step(self, x):
        return self.body(x).mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
net, loader = Net(), torch.utils.data.DataLoader(torch.ones(256, 1), batch_size=128)
trainer = L.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
"""


@needs_switches
@pytest.mark.skipif(DEVICE != "mps", reason="the frameworks do not run on the host device's cuda")
@pytest.mark.parametrize(
    ("library", "setup", "fit", "written", "steps"),
    [
        ("fastai", FASTAI, "learn.fit(1)", "cbs=GradientAccumulation(128)", "learn.opt.all_params()[0][2]['step']"),
        ("transformers", TRANSFORMERS, "trainer.train()", "gradient_accumulation_steps=2", "trainer.state.global_step"),
        ("lightning", LIGHTNING, "trainer.fit(net, loader)", "accumulate_grad_batches=2", "trainer.global_step"),
    ],
    ids=["fastai", "transformers", "lightning"],
)
@pytest.mark.alternating
def test_accumulating_gradients_keeps_the_number_of_steps(nb, library, setup, fit, written, steps):
    if not find_spec(library):
        pytest.skip(f"needs {library}")
    nb.ok(setup)
    nb.check("host_device.leave_free(7 * 2**20)")
    found = nb.fail(fit)
    assert ids(found)[:2] == ["halve-batch-size", "accumulate-gradients"]
    assert written in found["fixes"][1]["edits"][0]["source"]
    nb.ok("%torchdevice fix accumulate-gradients")
    assert nb.value(steps) == 2


ROWS = "X = torch.ones(512, 4)\nopt = torch.optim.SGD(model.parameters(), 0.1)\nschedules = torch.optim.lr_scheduler\n"
STEPPED = "for (x,) in loader:\n    with torch.no_grad(): seen.append(work(x))\n    opt.step(); schedule.step()"


@needs_switches
@pytest.mark.parametrize(
    ("setup", "loop"),
    [
        ("", "for i in range(0, 512, 256):\n    seen.append(work(X[i : i + 256]))"),
        ("bs = 256", "for i in range(0, 512, bs):\n    seen.append(work(X[i : min(i + 256, 512)]))"),
        ("", "seen = [work(X[i : i + 256]) for i in range(0, 512, 256)]"),
        ("bs = 256; n = len(X) // bs", "for i in range(n):\n    seen.append(work(X[i * bs : (i + 1) * bs]))"),
        (
            "loader = DataLoader(data, 256); total = len(loader)\nschedule = schedules.LinearLR(opt, 0.5, 0.0, total)",
            f"{STEPPED}\n    rates.append(opt.param_groups[0]['lr'])\n"
            "assert np.allclose(rates, [0.0375, 0.025, 0.0125, 0])",
        ),
    ],
)
def test_all_that_follows_from_a_batch_size_changes_with_it(nb, setup, loop):
    nb.ok(f"{LOADER}{WIDE}{ROWS}seen, rates = [], []\ntorch.set_grad_enabled(False)\n{setup}")
    nb.check("host_device.leave_free(33 * 2**20)")
    nb.fail(loop)
    nb.fix("halve-batch-size")
    assert nb.value("seen") == [128] * 4
    nb.assert_lasting("assert seen == [128] * 4")


@needs_switches
@pytest.mark.parametrize(
    ("setup", "loop"),
    [
        ("bs = 256", "for i in range(2):\n    work(X[i * bs : (i + 1) * bs])"),
        ("def rows(i): return X[i : i + 256]", "for i in range(0, 512, 256):\n    work(rows(i))"),
        ("", "for i in range(0, 512, 256):\n    work(X[i : i + 256].view(256, 4))"),
        ("loader = DataLoader(data, 256); schedule = schedules.OneCycleLR(opt, 0.1, 2)", STEPPED),
        (
            "loader = DataLoader(data, 256); schedule = schedules.StepLR(opt, len(loader)); schedule.step()",
            STEPPED,
        ),
    ],
)
def test_smaller_batches_are_not_offered_if_something_would_keep_the_old_size(nb, setup, loop):
    nb.ok(f"{LOADER}{WIDE}{ROWS}seen = []\n{setup}")
    nb.check("host_device.leave_free(33 * 2**20)")
    found = nb.fail(loop)
    assert found["kind"] == "out-of-memory" and "halve-batch-size" not in ids(found)


@needs_switches
def test_the_card_and_the_map_agree_on_an_earlier_traceback(nb):
    nb.ok("import gc; gc.disable()")
    nb.ok("def fill():\n    kept = torch.ones(6 * 2**20, device=device)\n    return torch.ones(2**22, device=device)")
    nb.check("host_device.leave_free(30 * 2**20)")
    nb.fail("fill()")
    for _ in range(2):
        culprit, *_ = nb.fail("fill()")["culprits"]
        mapped = nb.value("__import__('jupyter_torchdevice').device_map().to_dict()")
        assert culprit["name"] == mapped["objects"][0]["name"] == "the previous traceback"
        assert mapped["memory"][f"{DEVICE}:0"]["releasable"] == 24 * 2**20
    nb.ok("%torchdevice release")
    assert nb.value("__import__('jupyter_torchdevice').device_map().to_dict()['objects']") == []
