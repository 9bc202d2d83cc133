"""`%torchdevice compare`. The layers here are made slow or wrong on purpose, on one device."""

import time

import pytest

from jupyter_torchdevice.engine import port
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.source.document import Document
from tests.conftest import Notebook
from tests.support.machine import DEVICE, REAL, WITHOUT_THE_SIMULATOR
from tests.support.shell import fresh_runner

SETUP = """
import copy, random, time
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

class OnGpu(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        return x + 0 if x.is_cpu else self.change(x)

x = torch.randn(8, 4)
"""
# Timing is most of a comparison, and most of these tests are about the numbers.
BRIEFLY = "import jupyter_torchdevice.runtime.measure.side as side; side._ENOUGH_CALLS = 3; side._ENOUGH_SECONDS = 0"
ALLOCATED = f"torch.{'cuda.memory_allocated' if DEVICE == 'cuda' else 'mps.current_allocated_memory'}()"
simulated = pytest.mark.skipif(bool(REAL), reason="needs the host device's switches")


@pytest.fixture
def shell():
    with fresh_runner(DEVICE, "" if REAL else "host_device.draw_apart()", "") as runner:
        runner.check(f"%load_ext jupyter_torchdevice\n{BRIEFLY}")
        (notebook := Notebook(runner)).ok(SETUP)
        yield notebook


def compared(notebook, setup, call="model(x)"):
    notebook.ok(setup)
    notebook.ok(f"%torchdevice compare {call}")
    card = notebook.kernel.diagnosis()
    assert card["kind"] == "compare"
    return card


AGREEING = {
    "in-place layers": ("model = nn.Sequential(nn.ELU(inplace=True), nn.Linear(4, 4), nn.ReLU(True))", "model(x)"),
    "a model that is there": ("model = nn.Linear(4, 2).to('DEVICE')", "model(x[:2])"),
    "nested and named arguments": (
        """
        def score(batch, *, scale, device):
            return {"sum": (batch["parts"][0] @ batch["parts"][1][0].T).to(device) * scale, "size": len(batch)}
        """,
        "score({'parts': [x, (x.to('DEVICE'),)]}, scale=torch.ones(8), device='DEVICE')  # a comment",
    ),
    "a call in a call": ("model, y = nn.Linear(4, 2), torch.arange(8) % 2", "F.cross_entropy(model(x), y)"),
    "a method of a tensor": ("", "x.matmul(x[:, :4].T)"),
    "globals, a closure and a default": (
        """
        device, model = "DEVICE", nn.Linear(4, 4).to("DEVICE")
        class Config:
            device = torch.device("DEVICE")
        def make(head):
            @torch.no_grad()
            def predict(x, offset=torch.ones(2)):
                return (head(model(x.to(device))) + offset + torch.ones(2, device=Config.device)).sum().item()
            return predict
        predict = make(nn.Linear(4, 2))
        """,
        "predict(x)",
    ),
    "random draws": (
        """
        class Noisy(nn.Module):
            def __init__(self):
                super().__init__()
                self.encoder, self.rnn = nn.TransformerEncoderLayer(4, 2, 8, 0.5), nn.GRU(4, 4, 2, dropout=0.5)
                self.device = "cpu"
            def forward(self, x):
                x = self.rnn(self.encoder(F.dropout(x)))[0] * random.random() * np.random.rand() * rng.random()
                noise = torch.randn_like(x) + torch.rand(4, device=self.device) + torch.empty_like(x).normal_()
                return torch.distributions.Normal(x, 1).rsample() + noise, x.softmax(1).multinomial(1)
        model, rng = Noisy(), np.random.default_rng()
        """,
        "model(x)",
    ),
    "lengths that stay on the CPU": (
        """
        rnn, lengths = nn.RNN(1, 2).to("DEVICE"), torch.tensor([8, 5, 2, 1])
        def encode(x, lengths):
            return rnn(nn.utils.rnn.pack_padded_sequence(x, lengths))
        """,
        "encode(x[..., None].to('DEVICE'), lengths)",
    ),
    "an argument that is used up": ("model = lambda batch: batch.pop('x') * 2", "model({'x': x})"),
    "TorchScript": ("model = torch.jit.script(nn.Linear(4, 2))", "model(x)"),
}


@pytest.mark.parametrize(("setup", "call"), AGREEING.values(), ids=AGREEING)
def test_the_same_numbers(shell, setup, call):
    card = compared(shell, setup or "pass", call)
    assert card["summary"].endswith("gives the same numbers."), card
    assert not card["culprits"]
    assert [bar["label"] for bar in card["times"]][:2] == ["cpu", DEVICE]


WRONG_BACKWARD = """
class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: gradient * 2)
"""


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("lambda x: x * 1.02", "Its output is off by"),
        ("lambda x: x * float('nan')", f"Its output has NaN only on {DEVICE}"),
        ("Doubled.apply", "The gradient that it passes back is off by"),
    ],
)
def test_the_first_layer_that_differs_is_named(shell, change, words):
    shell.ok(WRONG_BACKWARD)
    inner = f"nn.Sequential(nn.Dropout(), nn.ReLU(True), OnGpu({change}), nn.BatchNorm1d(4))"
    card = compared(shell, f"model = nn.Sequential(nn.Linear(4, 4), {inner}, nn.Linear(4, 2))")
    assert "other numbers in `model.1.2`" in card["summary"]
    assert card["culprits"][0]["name"] == "model.1.2" and words in card["culprits"][0]["detail"]


def test_code_between_layers_is_blamed_on_its_own_module_or_function(shell):
    setup = """
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        def forward(self, x):
            return self.second(self.first(x) + (not x.is_cpu))
    models = {"student": nn.Sequential(Block())}
    def predict(x):
        return models["student"](x)
    """
    assert compared(shell, setup, "predict(x)")["culprits"][0]["name"] == "models['student'].0"
    assert compared(shell, "shift = lambda x: x + x.is_cpu", "shift(x)")["culprits"][0]["name"] == "shift(x)"


def test_rounding_that_adds_up_is_no_difference(shell):
    card = compared(shell, "model = nn.Sequential(*[OnGpu(lambda x: x * 1.0002) for _ in range(100)])")
    assert not card["culprits"] and "up to rounding" in card["summary"]


def test_draws_that_cannot_be_matched_blame_no_layer(shell):
    card = compared(shell, "model = torch.jit.script(nn.Dropout())")
    assert not card["culprits"] and "could not be compared" in card["summary"]


def test_the_verdict_follows_the_times(shell):
    card = compared(shell, "model = OnGpu(lambda x: time.sleep(0.05) or x)")
    assert card["summary"].startswith(f"{DEVICE} takes ") and "but gives the same numbers" in card["summary"]
    assert 0.05 <= card["times"][1]["seconds"] < 0.1 and card["times"][1]["spread"]
    card = compared(shell, "model = lambda x: time.sleep(0.05 * x.is_cpu) or x")
    assert card["summary"].startswith(f"{DEVICE} is ") and "times as fast, and gives" in card["summary"]


def test_it_ends_in_five_seconds_or_after_one_call_on_each(shell):
    shell.ok("import os\ndef slow(x, seconds):\n    time.sleep(seconds); os.system('echo >> calls'); return x")
    started = time.monotonic()
    compared(shell, "side._ENOUGH_CALLS = 99", "slow(x, 0.3)")
    assert time.monotonic() - started < 6
    card = compared(shell, "os.remove('calls')", "slow(x, 2.3)")
    assert shell.value("len(open('calls').readlines())") == 2 and "no time to warm up" in card["remarks"][0]


TRAINING = f"""
model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 4)).to("DEVICE")
model[3].weight = model[0].weight
optimizer, seen, steps = torch.optim.Adam(model.parameters()), [], 0
model[1].register_forward_hook(lambda layer, args, output: seen.append(output.detach()))

def step(x, ending=None):
    global steps, made_here
    assert model[3].weight is model[0].weight
    loss = model.train()(x.mul_(2).to(model[0].weight.device)).square().mean() * random.random() * np.random.rand()
    loss.backward()
    optimizer.step()
    steps, made_here = steps + 1, loss
    if ending and not loss.is_cpu:
        raise ending
    return loss

def state():
    held = [x, *model.state_dict().values(), *(weight.grad for weight in model.parameters()), torch.get_rng_state()]
    held += [value for values in optimizer.state.values() for value in values.values()]
    hooks = [len(layer._forward_hooks) + len(layer._forward_pre_hooks) for layer in model.modules()]
    draws = random.getstate(), np.random.get_state()[1:3]
    tensors = [(id(model), tensor.device, tensor.tolist()) for tensor in held]
    return repr([tensors, hooks, draws, model.training, len(seen), steps, "made_here" in globals(), {ALLOCATED}])

step(x).item(), model.eval()
del made_here
before = state()
"""


@pytest.mark.parametrize("ending", ["None", "ValueError", "KeyboardInterrupt"])
def test_nothing_changes(shell, ending):
    shell.ok(TRAINING)
    error = shell.run(f"%torchdevice compare step(x, {ending})").error
    assert shell.value("state() == before")
    if ending == "KeyboardInterrupt":
        assert error.startswith(ending)
    else:
        assert ("same numbers" if ending == "None" else "fails on") in shell.kernel.diagnosis()["summary"]


def test_an_error_on_one_side_names_its_layer(shell):
    card = compared(shell, "model = nn.Sequential(nn.ReLU(), OnGpu(lambda x: x.view(5)))")
    assert card["summary"] == f"`model(x)` runs on the CPU, but fails on {DEVICE}."
    assert card["culprits"][0]["name"] == "model.1" and "RuntimeError: shape '[5]'" in card["explanation"]
    assert compared(shell, "model = nn.Linear(3, 3)")["summary"] == "`model(x)` fails on the CPU."


def test_code_that_is_not_ported_yet_is_measured_and_told_so(shell):
    card = compared(shell, "model = nn.Sequential(OnGpu(lambda x: x + torch.zeros(4)))")
    assert "same numbers" in card["summary"] and f"As written it fails on {DEVICE} in `model.0`" in card["explanation"]


def test_what_cannot_be_copied_is_named(shell):
    card = compared(shell, "import threading\nmodel = nn.Linear(4, 4)\nmodel.lock = threading.Lock()")
    assert card["summary"] == "`model` cannot be copied to the CPU." and "lock" in card["explanation"]
    assert compared(shell, "model = nn.LazyLinear(4)")["summary"].startswith("`model.weight` cannot be copied")


@simulated
def test_no_room(shell):
    card = compared(shell, "model = nn.Linear(4, 100_000)\nhost_device.leave_free(2**20)")
    assert card["summary"] == f"There is no room on {DEVICE} for a copy of `model(x)`."
    assert shell.value(ALLOCATED) == 0


def test_no_accelerator():
    with fresh_runner("cpu", "", "") as runner:
        runner.check("%load_ext jupyter_torchdevice")
        assert "no GPU" in compared(Notebook(runner), "model, x = torch.nn.ReLU(), torch.ones(1)")["summary"]


def test_a_line_that_is_no_call_is_refused(shell):
    assert "Give it a call" in shell.run("%torchdevice compare x").error
    assert "`modle` fails with NameError" in shell.run("%torchdevice compare modle(x)").error


def test_a_transformer_with_a_dictionary_for_a_result():
    pytest.importorskip("transformers")
    setup = """
from transformers import BatchEncoding, BertConfig, BertForMaskedLM
model = BertForMaskedLM(BertConfig(vocab_size=20, hidden_size=8, num_hidden_layers=2, num_attention_heads=2))
batch = BatchEncoding({"input_ids": torch.randint(20, (2, 5)), "labels": torch.randint(20, (2, 5))})
"""
    with fresh_runner(DEVICE, "" if REAL else "host_device.draw_apart()", setup) as runner:
        runner.check(f"%load_ext jupyter_torchdevice\n{BRIEFLY}")
        (notebook := Notebook(runner)).ok(SETUP)
        assert compared(notebook, setup, "model(**batch)")["summary"].endswith("gives the same numbers.")
        spoil = "model.bert.encoder.layer[1].output.dropout = OnGpu(torch.neg)"
        card = compared(notebook, spoil, "model(**batch)")
        assert card["culprits"][0]["name"] == "model.bert.encoder.layer.1.output.dropout"


SMALL = """
import torch
model = torch.nn.Linear(2, 2)
points = torch.ones(8, 2)
optimizer = torch.optim.SGD(model.parameters())
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(points, points))
"""


@pytest.mark.parametrize(
    ("training", "offer"),
    [
        ("model(points[:4]).sum().backward()", "model(points[:4])`."),
        (
            "def train(model, loader):\n    for step, (xb, yb) in enumerate(loader):\n"
            "        model(xb.float()).sum().backward()\ntrain(model, loader)",
            "model(next(iter(loader))[0].float())`.",
        ),
        (
            "def train(points):\n    model(points).sum().backward()\ntrain(points * 2)",
            "model(x)`, with a batch as `x`.",
        ),
    ],
)
def test_the_card_that_calls_a_model_small_offers_the_measurement(training, offer):
    assert (
        port(Program([Document(SMALL, number=1), Document(f"{training}\noptimizer.step()", number=2)]))
        .fixes[0]
        .note.endswith(f"run `%torchdevice compare {offer}")
    )


def test_the_card_comes_after_progress_and_leaves_the_last_offer_open(nb):
    nb.check(WITHOUT_THE_SIMULATOR)
    nb.ok("model = nn.Linear(2, 2)\nx = torch.ones(2)\noptimizer = torch.optim.SGD(model.parameters())")
    nb.ok("model(x).sum().backward()\noptimizer.step()")
    assert "run `%torchdevice compare model(x)`" in nb.ok("%torchdevice gpu").text
    run = nb.ok("%torchdevice compare model(x)")
    assert f"\rTiming model(x) on {DEVICE}…" in run.text and "█" in run.shown("text/plain")
    assert run.shown("text/html").count("torchdevice-bar") == len(nb.kernel.diagnosis()["times"]) > 1
    nb.ok("%torchdevice fix")
    assert nb.value("model.weight.device.type") == DEVICE
