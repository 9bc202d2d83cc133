"""`%%torchdevice profile`, with a slow data set, and with delays that the host device adds to copies and reads."""

import textwrap
import time

import pytest

from jupyter_torchdevice.hosts.vscode.frontend import CARD_MIME
from tests.conftest import Notebook
from tests.support.kernel import fresh_kernel
from tests.support.machine import DEVICE, REAL, setup_code
from tests.support.shell import fresh_runner

HEAD = "%%torchdevice profile\n"
SETUP = """
import time
import torch
from torch import nn

class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        time.sleep(0.02)
        return torch.ones(4)

class Wrapped(torch.Tensor):
    pass

device = "DEVICE"
model, x, on_gpu = nn.Linear(4, 1).to(device), torch.ones(4), torch.ones(4, device=device)
"""
simulated = pytest.mark.skipif(bool(REAL), reason="needs the host device's switches")


@pytest.fixture
def shell():
    with fresh_runner(DEVICE, "", "") as runner:
        runner.check("%load_ext jupyter_torchdevice")
        (notebook := Notebook(runner)).ok(SETUP)
        yield notebook


def profiled(notebook, body, head=HEAD):
    """Return the card, and the share of the time that each activity took."""
    notebook.ok(head + textwrap.dedent(body).strip("\n"))
    card = notebook.kernel.diagnosis()
    assert card["kind"] == "profile"
    assert "times" in card, body
    (bar,) = card["times"]
    return card, {activity: seconds / bar["seconds"] for activity, seconds in bar["parts"].items()}


def test_a_slow_data_set_is_blamed_on_the_line_that_waits_for_it(shell):
    shell.ok(
        "def train():\n    for batch in torch.utils.data.DataLoader(Slow()):\n        model(batch.to(device))", "f"
    )
    card, shares = profiled(shell, "train()")
    assert shares["data"] > 0.8 and "waiting for data" in card["summary"]
    assert card["culprits"][0]["name"].endswith(", line 2") and "`for batch in" in card["culprits"][0]["detail"]


@simulated
def test_the_lines_come_dearest_first(shell):
    body = """
    host_device.delay(copies=0.02, reads=0.05)
    for _ in range(12):
        batch = x.to(device)
        loss = model(batch).sum()
        time.sleep(0.005)
        loss.item()
    """
    card, shares = profiled(shell, body)
    assert [row["name"].split(", ")[1] for row in card["culprits"][:2]] == ["line 7", "line 4"]
    assert shares["read"] == pytest.approx(2 / 3, abs=0.15) and shares["copy"] == pytest.approx(4 / 15, abs=0.15)
    assert "includes the GPU's own work" in card["explanation"]


@simulated
def test_each_way_to_read_or_copy(shell):
    ways = {
        "read": [
            "on_gpu.cpu()",
            "on_gpu.to('cpu')",
            "model(on_gpu).tolist()",
            "float(on_gpu[0])",
            "if on_gpu.sum() > 0: pass",
            "print(on_gpu[:1])",
            "f'{on_gpu[0]:.2f}'",
            "on_gpu.as_subclass(Wrapped).sum().item()",
        ],
        "copy": [
            "torch.ones(4).to(model.weight.device)",
            "torch.tensor([1.0], device=device)",
            "on_gpu.copy_(x)",
            "nn.Linear(1, 1, bias=False).to(device)",
        ],
    }
    shell.ok("host_device.delay(copies=0.1, reads=0.1)")
    for activity, lines in ways.items():
        for line in lines:
            shell.ok(f"def run(on_gpu):\n    {line}")
            card, shares = profiled(shell, f"run(on_gpu); run(on_gpu)  # {line}")
            assert shares.get(activity, 0) > 0.6 and f"`{line}`" in card["culprits"][0]["detail"], line


@simulated
@pytest.mark.skipif(DEVICE != "mps", reason="only mps falls back")
def test_an_operator_that_falls_back():
    rig = "import os; os.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'"
    with fresh_kernel("cpu", f"{rig}\n{setup_code()}") as kernel:
        kernel.check("%load_ext jupyter_torchdevice")
        (notebook := Notebook(kernel)).ok(f"{SETUP}square = torch.randn(300, 300)")
        card, shares = profiled(notebook, "torch.linalg.eig(square.to(device))\ntorch.linalg.eig(square)")
        assert 0.1 < shares["fallback"] < 0.9
        assert ["fell back" in row["detail"] for row in card["culprits"]].count(True) == 1


def test_work_on_the_cpu_is_no_wait(shell):
    body = """
    large, end = torch.ones(500, 500), time.monotonic() + 0.5
    while time.monotonic() < end:
        large.to(torch.float64).to("cpu")[:20].tolist()
        sum(float(value.item()) for value in x if value > 0)
    """
    card, shares = profiled(shell, body)
    assert set(shares) == {"rest"} and "little of it waiting" in card["summary"]


def test_the_cell_runs_once_as_it_would_have(nb):
    nb.ok("import asyncio, random, sys, threading, time\nruns = []")
    state = "repr([random.getstate(), sys.getswitchinterval(), threading.active_count()])"
    before = nb.value(state)
    run = nb.ok(f"{HEAD}runs.append(1)\nawait asyncio.sleep(0.01)\ntime.sleep(0.2)\nprint('printed')\n6 * 7")
    assert "printed" in run.text and run.of_type("execute_result")[0]["data"]["text/plain"] == "42"
    assert nb.value("runs") == [1] and nb.value(state) == before
    assert 'href="#cell-id=cell-1"' in run.shown("text/html") and "line 4" in run.shown("text/plain")
    assert "too soon" in nb.ok(f"{HEAD}pass").text
    failed = nb.run(f"{HEAD}1 / 0")
    assert failed.error.startswith("ZeroDivisionError") and not failed.shown("text/html")
    assert "The cell magic is" in nb.run("%%torchdevice profil\nruns.append(2)").error


def test_a_device_error_gets_its_card_and_the_fixed_cell_its_profile(shell):
    card = shell.fail(f"{HEAD}for _ in range(3):\n    model(torch.ones(4))\n    time.sleep(0.1)", "loop")
    assert card["kind"] == "mismatch"
    shell.fix()
    assert shell.cells["loop"].startswith(f"{HEAD}for _ in range(3):\n    model(torch.ones(4, device=device))")
    assert "`time.sleep(0.1)`" in shell.kernel.diagnosis()["culprits"][0]["detail"]


def test_an_interrupted_cell_has_its_profile(nb):
    request = nb.kernel.start(f"{HEAD}import time\nopen('started', 'w').close()\nwhile True: time.sleep(0.01)", "loop")
    while not (nb.kernel.folder / "started").exists():
        time.sleep(0.05)
    time.sleep(0.3)
    nb.kernel.interrupt()
    assert nb.kernel.finish(request).error.startswith("KeyboardInterrupt")
    assert nb.kernel.diagnosis()["culprits"][0]["name"].endswith("line 4")


@pytest.mark.parametrize("head", [f"%%time\n{HEAD}", f"{HEAD}%%time\n", f"%%capture\n{HEAD}"])
def test_beside_other_magics(shell, head):
    card, _ = profiled(shell, "time.sleep(0.2)", head)
    assert card["culprits"][0]["name"].endswith("line 3")


@simulated
def test_samples_keep_no_tensor_alive(shell):
    body = """
    import weakref
    def step():
        alive = weakref.ref(value := torch.ones(1, device=device))
        value.item()
        del value
        time.sleep(0.05)
        return alive()
    host_device.delay(reads=0.2)
    kept = step()
    """
    _, shares = profiled(shell, body)
    assert shares["read"] > 0.5 and shell.value("kept is None")


def test_in_vs_code(kernel):
    uri = "vscode-notebook-cell:/lesson.ipynb#{}".format
    kernel.run("%load_ext jupyter_torchdevice", uri(0))
    shown = kernel.run(f"{HEAD}__import__('time').sleep(0.2)", uri(1)).of_type("display_data")
    assert "sleep(0.2)" in shown[0]["data"][CARD_MIME]["html"]


def test_unloading_removes_the_magic(shell):
    shell.ok("%unload_ext jupyter_torchdevice")
    assert "not found" in shell.run(f"{HEAD}pass").error
