"""Models that barely fit: what the card offers them, and that no fix moves one that is quantized or dispatched."""

import re
import textwrap

import pytest

from jupyter_torchdevice import engine
from jupyter_torchdevice.model.machine import Machine
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.source.document import Document
from tests.conftest import Notebook
from tests.support.casebook import IMPORTS
from tests.support.machine import DEVICE, REAL
from tests.support.shell import fresh_runner

pytest.importorskip("accelerate")
pytestmark = pytest.mark.skipif(bool(REAL), reason="needs the host device's switches")

# The saved model has 7.6 MB of weights.
SAVE = """
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel
config = GPT2Config(vocab_size=8, n_embd=128, n_layer=10, n_head=1, n_positions=256, bos_token_id=0, eos_token_id=0)
GPT2LMHeadModel(config).save_pretrained("saved")
ids = torch.ones(1, 256, dtype=torch.long)
"""
LOAD = 'model = AutoModelForCausalLM.from_pretrained("saved")'
TRAIN = "loss = model(ids.to(device), labels=ids.to(device)).loss\nloss.backward()\noptimizer.step()"


@pytest.fixture
def nb():
    with fresh_runner(DEVICE, "", SAVE) as shell:
        shell.check("%load_ext jupyter_torchdevice")
        notebook = Notebook(shell)
        notebook.ok(f"{IMPORTS}device = torch.device('DEVICE')\n{SAVE}")
        yield notebook


def ids(found):
    return [fix["id"] for fix in found["fixes"]]


def leave_free(nb, megabytes):
    nb.check(f"host_device.leave_free({megabytes} * 2**20)")


@pytest.mark.parametrize(
    ("freezing", "needs"),
    [
        ("", r"takes 30.8 MB: 7.7 MB of weights, 7.7 MB of gradients and 15.4 MB for AdamW's state"),
        ("model.transformer.h.requires_grad_(False)", r"7.7 MB of weights, 133 KB of gradients and 266 KB for AdamW"),
    ],
)
def test_the_card_says_what_training_takes(nb, freezing, needs):
    nb.ok(f"{LOAD}.to(device).train()\n{freezing}\noptimizer = torch.optim.AdamW(model.parameters())")
    leave_free(nb, 4)
    found = nb.fail(TRAIN)
    assert re.search(rf"{needs}.* is free", found["explanation"])
    assert ("checkpoint-gradients" in ids(found)) == bool(freezing)  # it cannot make room for the optimizer


def test_checkpointing_is_undone_and_is_not_offered_where_it_would_do_nothing(nb):
    nb.ok(f"{LOAD}.to(device)\noptimizer = torch.optim.SGD(model.parameters())")
    leave_free(nb, 24)
    assert "checkpoint-gradients" not in ids(nb.fail(TRAIN, "train"))  # the model is in evaluation mode
    nb.fail(f"model.train()\n{TRAIN}", "train")
    nb.fix("checkpoint-gradients")
    assert nb.value("model.is_gradient_checkpointing") and not nb.undo().error
    assert not nb.value("model.is_gradient_checkpointing")


def test_checkpointing_repeats_the_forward_pass_of_a_backward_pass_that_failed(nb):
    nb.ok(f"{LOAD}.to(device).train()\noptimizer = torch.optim.SGD(model.parameters())")
    nb.check("fill = lambda *_: None if model.is_gradient_checkpointing else host_device.leave_free(0)")
    nb.check("model.lm_head.register_full_backward_pre_hook(fill)")
    found = nb.fail(f"for step in range(2):\n    optimizer.zero_grad()\n{textwrap.indent(TRAIN, '    ')}")
    assert ids(found)[0] == "checkpoint-gradients"
    nb.fix()
    assert nb.value("all(weight.grad is not None for weight in model.parameters())")


@pytest.mark.parametrize(
    ("earlier", "failing"),
    [("pass", f"{LOAD}.to(device)"), (LOAD, "model.to(device)"), ("pass", f"{LOAD[:-1]}, device_map=device)")],
)
def test_a_model_that_does_not_fit_can_be_loaded_in_bfloat16(nb, earlier, failing):
    nb.ok(earlier)
    leave_free(nb, 6)
    found = nb.fail(failing)
    assert "has 7.7 MB of weights" in found["explanation"] and ids(found)[:2] == ["move-to-cpu", "load-in-bfloat16"]
    nb.fix("load-in-bfloat16")
    assert "dtype=torch.bfloat16" in nb.text
    assert nb.value("[str(model.dtype), model.device.type]") == ["torch.bfloat16", DEVICE]


def test_bfloat16_is_not_offered_where_numpy_would_get_it(nb):
    leave_free(nb, 6)
    found = nb.fail(f"{LOAD}.to(device)\nscores = model(ids.to(device)).logits.detach().cpu().numpy()")
    assert "load-in-bfloat16" not in ids(found)


def test_bfloat16_is_only_named_where_it_would_be_the_first_fix(nb):
    nb.ok("device = 'DEVICE'\nfrom accelerate import cpu_offload\nother = cpu_offload(nn.Linear(1, 1), device)")
    leave_free(nb, 6)
    found = nb.fail(f"{LOAD}.to(device)")
    assert not ids(found) and "`dtype=torch.bfloat16`" in found["explanation"]


def test_move_to_cpu_edits_a_device_map_that_has_yet_to_load(nb):
    leave_free(nb, 6)
    nb.fail(f"{LOAD[:-1]}, device_map={{'': device}})")
    nb.fix("move-to-cpu")
    assert nb.value("model.device.type") == "cpu"


@pytest.mark.parametrize(
    "making",
    [
        f"{LOAD[:-1]}, device_map='cpu')",
        "import accelerate\nmodel = nn.Sequential(nn.Embedding(8, 2))\naccelerate.dispatch_model(model, {'': 'cpu'})",
        "model = nn.Sequential(nn.Embedding(8, 2))\nexec('model.is_quantized = True')",
    ],
)
def test_the_input_goes_to_an_unmovable_model(nb, making):
    nb.ok(f"{making}\nids = ids.to(device)")
    assert "move-module" not in ids(nb.fail("out = model(ids)"))
    nb.fix()
    assert nb.value("next(model.parameters()).device.type") == "cpu"


def test_a_new_head_goes_to_a_dispatched_model_which_stays_out_of_the_cpu(nb):
    nb.ok(f"{LOAD[:-1]}, device_map=device)\nmodel.lm_head = nn.Linear(128, 2)")
    assert ids(nb.fail("out = model(ids.to(device))")) == ["move-module", "export-state-dict"]
    nb.fix()
    assert "nn.Linear(128, 2).to(device)" in nb.text


@pytest.mark.parametrize(("options", "is_offered"), [(").to(device)", True), (", device_map=device)", False)])
def test_room_is_not_made_by_moving_a_dispatched_model(nb, options, is_offered):
    nb.ok(LOAD[:-1] + options)
    leave_free(nb, 1)
    assert ("make-room" in ids(nb.fail("x = torch.ones(2**20, device=device)"))) == is_offered


def test_a_live_move_of_a_dispatched_model_is_refused(nb):
    nb.ok("model = nn.Linear(2, 2)")
    nb.fail("out = model(torch.ones(2, device=device))")
    nb.check("import accelerate; accelerate.hooks.add_hook_to_module(model, accelerate.hooks.ModelHook())")
    assert "is dispatched" in nb.try_fix().error and nb.value("model.weight.device.type") == "cpu"


@pytest.mark.parametrize("call", ["cpu_offload(model)", "dispatch_model(model, layout)"])
def test_a_port_leaves_a_dispatched_model_alone(call):
    making = "model = nn.Sequential(nn.Linear(2, 2))"
    source = f"{IMPORTS}import accelerate\n{making}\naccelerate.{call}\nmodel(torch.ones(2))"
    finding = engine.port(Program([Document(source, number=1)]))
    assert all(f"\n{making}\naccelerate" in fix.program.cells[0].text for fix in finding.fixes)


def test_torchsummary_needs_no_copy_on_cuda():
    source = f"{IMPORTS}from torchsummary import summary\nsummary(nn.Linear(2, 2).cuda(), (2,), device='cuda')"
    assert not engine.check_on(Program([Document(source, number=1)]), [Machine(("cuda:0",))]).problems


@pytest.mark.parametrize("option", ["quantization_config=BitsAndBytesConfig(load_in_4bit=True)", "load_in_8bit=True"])
def test_a_wrapper_of_a_quantized_model_is_not_moved_for_its_head(option):
    source = f"""{IMPORTS}from transformers import AutoModel, BitsAndBytesConfig
device = torch.device("cuda")
class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = AutoModel.from_pretrained("name", {option})
        self.head, self.other_head = nn.Linear(8, 2), nn.Linear(8, 2)
    def forward(self, ids):
        hidden = self.body(ids).last_hidden_state
        return self.head(hidden) + self.other_head(hidden)
model = Classifier()
model(torch.ones(1, 2, device=device).long())
"""
    [cell] = engine.fixed(Program([Document(source, number=1)]), [Machine(("cuda:0",))]).cells
    assert cell.text == source.replace("nn.Linear(8, 2)", "nn.Linear(8, 2).to(device)")
