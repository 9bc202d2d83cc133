"""The kernel's side of the Jupyter front end, with a test in the browser's place."""

import time

import pytest

from jupyter_torchdevice.hosts import tickets
from jupyter_torchdevice.hosts.jupyterlab.channel import NAME
from tests.support.kernel import fresh_kernel
from tests.support.machine import DEVICE

SETUP = f"%load_ext jupyter_torchdevice\nimport time, torch\nfrom torch import nn\ndevice = torch.device('{DEVICE}')"
FAIL = "model(torch.ones(3))"
COMMS = "len(get_ipython().kernel.comm_manager.comms)"


@pytest.fixture
def kernel():
    with fresh_kernel() as kernel:
        assert not kernel.run(SETUP, "setup").error
        assert not kernel.run("model = nn.Linear(3, 1).to(device)", "model").error
        yield kernel


def sign_in(kernel):
    kernel.check(f"get_ipython().meta.setdefault({NAME!r}, set()).add({kernel.client.session.session!r})")


def tell(kernel, event, **content):
    return kernel.listen(kernel.send("comm_msg", {"comm_id": NAME, "data": {"event": event, **content}}))


def events(messages, event):
    ours = (message["content"]["data"] for message in messages if message["content"].get("comm_id") == NAME)
    return [data for data in ours if data.get("event") == event]


def click(kernel, run, caption):
    if panels := events(run.messages, "panel"):
        button = next(
            button["key"] for button in panels[-1]["state"]["buttons"] if button["caption"].startswith(caption)
        )
        return tell(kernel, "click", panel=panels[-1]["id"], button=button)
    opened = run.of_type("comm_open")
    button = next(
        comm["comm_id"] for comm in opened if comm["data"]["state"].get("description", "").startswith(caption)
    )
    data = {"method": "custom", "content": {"event": "click"}}
    return kernel.listen(kernel.send("comm_msg", {"comm_id": button, "data": data}))


def wait_for(kernel, text):
    while text not in str(kernel.client.get_iopub_msg(timeout=60)["content"]):
        pass


def test_a_front_end_without_our_extension_hears_nothing_of_it(kernel):
    run = kernel.run("%reload_ext jupyter_torchdevice\ntime.sleep(0.5)")
    assert not run.of_type("comm_open", "comm_msg", "stream")


def test_a_click_with_only_widgets_reruns_in_the_kernel(kernel):
    click(kernel, kernel.run(f"print({FAIL}.shape)", "fail"), "Fix")
    wait_for(kernel, "is still the old one")


def test_a_ticket_is_good_once_and_only_a_click_issues_one(kernel):
    sign_in(kernel)
    run = kernel.run(FAIL, "fail")
    assert not events(run.messages, "request")
    [request] = events(click(kernel, run, "Fix"), "request")
    assert not events(click(kernel, run, "Move to CPU"), "request")
    assert not events(kernel.check(tickets.code_for("0" * 32)).messages, "edit")
    [order] = events(kernel.check(tickets.code_for(request["ticket"])).messages, "edit")
    assert order["rerun"]["id"] == "fail"
    assert not events(kernel.check(tickets.code_for(request["ticket"])).messages, "edit")


def test_a_double_click_writes_one_file(kernel):
    sign_in(kernel)
    run = kernel.run(FAIL, "fail")
    for _ in range(2):
        for request in events(click(kernel, run, "Export"), "request"):
            kernel.check(tickets.code_for(request["ticket"]))
    assert len(list(kernel.folder.glob("*.pt"))) == 1
    assert events(click(kernel, run, "Fix"), "request")


def test_errors_leak_no_widgets_and_unloading_leaves_none(kernel):
    counts = []
    kernel.run("%xmode Minimal")
    for errors in (10, 50):
        for _ in range(errors):
            kernel.run(FAIL, "fail")
        counts.append(kernel.value(COMMS))
    assert counts[0] == counts[1]
    sign_in(kernel)
    for _ in range(10):
        kernel.run(FAIL, "fail")
    assert len(events(tell(kernel, "recall"), "panels")[0]["panels"]) == 8
    kernel.run("%unload_ext jupyter_torchdevice")
    assert kernel.value(COMMS) == 0
    time.sleep(0.5)
    assert not [
        name for name in kernel.value("[t.name for t in sys.modules['threading'].enumerate()]") if "torchdevice" in name
    ]


def test_the_status_comes_after_the_reply(kernel):
    sign_in(kernel)
    assert not events(kernel.run("x = torch.ones(3)").messages, "status")
    wait_for(kernel, f"{DEVICE}:0 · ")


def loop(step):
    return f"started = time.monotonic()\nwhile time.monotonic() - started < 2:\n    {step}"


TRAIN = loop("net(net(torch.ones(300, 500))).sum().backward()")


@pytest.mark.parametrize(
    ("choice", "work", "warns"),
    [
        ("", TRAIN, True),
        ("labels = torch.ones(2).to('cpu'); net.weight.cpu()", TRAIN, True),
        ("if not torch.cuda.is_available():\n    device = 'cpu'", TRAIN, True),
        ("device = 'cpu'", TRAIN, False),
        ("device = torch.device('cpu')", TRAIN, False),
        ("net.to('cpu')", TRAIN, False),
        ("options = dict(accelerator='cpu')", TRAIN, False),
        ("from fastai.torch_core import default_device\ndefault_device(False)", TRAIN, False),
        ("%config TorchDevice.cpu_warning_seconds = 0", TRAIN, False),
        ("", loop("net(torch.ones(300, 500))"), False),
        ("net.to(device)", loop("net(torch.ones(300, 500, device=device)).sum().backward()"), False),
    ],
    ids=lambda value: str(value)[-28:],
)
@pytest.mark.alternating
def test_the_cpu_warning_never_nags(kernel, choice, work, warns):
    if "fastai" in choice:
        pytest.importorskip("fastai")
    sign_in(kernel)
    kernel.run("%config TorchDevice.cpu_warning_seconds = 0.01\nnet = nn.Linear(500, 500)")
    assert not kernel.run(choice, "choice").error
    runs = (kernel.run(work, "work") for _ in range(5 if warns else 1))  # the samples may all miss
    assert any(events(run.messages, "warning") for run in runs) == warns
    if warns:
        tell(kernel, "dismiss")
        assert not events(kernel.run(work, "work").messages, "warning")


IN_A_FUNCTION = """\
def train():
    net = nn.Linear(500, 500)
    optimizer = torch.optim.SGD(net.parameters(), lr=0)
    for _ in range(10**9):
        net(torch.ones(300, 500)).sum().backward()
        optimizer.step()
        if time.monotonic() - started > seconds:
            break

started = time.monotonic()
train()"""


def warning(kernel):
    return events(tell(kernel, "refresh", whole=False), "status")[-1]["warning"]


@pytest.mark.parametrize(
    "then", [{"gpu": "%torchdevice gpu", "fix": "%torchdevice fix"}, {"work": IN_A_FUNCTION}], ids=["fix", "short run"]
)
def test_the_cpu_warning_outlives_a_local_model_until_its_cell_is_fixed_or_run_again(kernel, then):
    sign_in(kernel)
    kernel.run("%config TorchDevice.cpu_warning_seconds = 0.01\nseconds = 2", "settings")
    assert any(events(kernel.run(IN_A_FUNCTION, "work").messages, "warning") for _ in range(5))
    kernel.run("seconds = 0")
    tell(kernel, "outline", notebook="it", cells=[("setup", SETUP), ("work", IN_A_FUNCTION)])
    assert "`net` has been training on the CPU" in warning(kernel)
    for cell_id, code in then.items():
        assert not kernel.run(code, cell_id).error
    assert warning(kernel) is None


def test_a_fault_of_ours_in_a_click_is_told(kernel):
    sign_in(kernel)
    run = kernel.run(FAIL, "fail")
    kernel.check("from jupyter_torchdevice.hosts.ipython.extension import TorchDevice")
    kernel.check("TorchDevice.active.ledger.apply = None")
    [request] = events(click(kernel, run, "Fix"), "request")
    panel = events(kernel.check(tickets.code_for(request["ticket"])).messages, "panel")[-1]["state"]
    assert "a fault of its own while acting on a click" in panel["message"]
    assert all(button["enabled"] for button in panel["buttons"])
    (kernel.folder / "failures.log").unlink()


def test_watching_for_cpu_training_keeps_no_tensor_alive(kernel):
    sign_in(kernel)
    kernel.check("import gc, weakref; gc.disable(); made = []")
    work = "def work():\n    x = torch.ones(3, device=device)\n    made.append(weakref.ref(x))\n    time.sleep(0.25)"
    assert not kernel.run(f"{work}\nfor _ in range(6):\n    work()", "work").error
    assert kernel.value("[reference() is None for reference in made]") == [True] * 6
