"""What `check` reports, with no kernel: cells in, problems out."""

from textwrap import dedent

import pytest

from jupyter_torchdevice import engine
from jupyter_torchdevice.model.machine import Machine
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.source.document import Document

MAC, COLAB, LAPTOP = Machine(("mps:0",)), Machine(("cuda:0",)), Machine()
IMPORTS = "import torch, numpy as np\nfrom torch import nn\n"
PICK = "device = 'cuda' if torch.cuda.is_available() else 'mps' if torch.backends.mps.is_available() else 'cpu'"
NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 1)
        {more}
    def forward(self, x):
        return self.second(self.first({x}))
"""
TRAIN = """
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
{between}
for step in range(100):
    loss = model({x}).sum()
    loss.backward()
    optimizer.step()
"""


def net(more="", x="x"):
    return NET.format(more=more, x=x)


def train(x="torch.ones(3, device=device)", between=""):
    return TRAIN.format(x=x, between=between)


def program(*cells, first=PICK):
    texts = [IMPORTS + first, *(dedent(cell).strip() for cell in cells)]
    return Program([Document(text, number=number) for number, text in enumerate(texts, 1)])


def problems(*cells, machine=MAC, first=PICK):
    return engine.check_on(program(*cells, first=first), [machine]).problems


def found(*cells, **options):
    return [(problem.severity, problem.kind, problem.site.text) for problem in problems(*cells, **options)]


def test_a_working_notebook_is_quiet_on_every_machine():
    cells = program(net(), "model = Net().to(device)", train(), "loss.detach().cpu().numpy()")
    assert not engine.check_on(cells, [MAC, COLAB, LAPTOP]).problems


def test_a_model_that_may_be_on_either_device_takes_its_input_along():
    cell = """
        import os, lightning
        class Scaled(lightning.LightningModule):
            def __init__(self):
                self.register_buffer("mask", torch.ones(3))
            def forward(self, x):
                return torch.cat([x * self.mask, x])
        model = Scaled().to(device)
        if os.path.exists("trained"):
            model.cpu()
        model(torch.ones(3).to(model.device))
    """
    assert [severity for severity, *_ in found(cell) if severity == "error"] == []


def test_it_finds_the_conversion_at_the_end_of_a_long_run():
    cells = net(), "model = Net().to(device)", train(), "loss.detach().numpy()"
    [problem] = problems(*cells)
    assert (problem.severity, problem.kind, problem.fix) == ("error", "host-conversion", "copy-to-host")
    assert engine.fixed(program(*cells), [MAC]).cells[-1].text == "loss.detach().cpu().numpy()"


@pytest.mark.parametrize(("model", "x"), [("Net()", "torch.ones(3, device=device)"), ("Net().to(device)", "data")])
def test_one_tensor_left_on_the_cpu_is_one_error_however_often_it_is_used(model, x):
    cells = net(), f"model, data = {model}, torch.ones(3)", train(x), f"model({x})"
    [problem] = problems(*cells)
    assert (problem.severity, problem.kind, problem.caller.text) == ("error", "mismatch", f"model({x})")
    assert not engine.check_on(engine.fixed(program(*cells), [MAC]), [MAC, COLAB, LAPTOP]).problems


def test_two_tensors_left_on_the_cpu_are_two_errors():
    cells = "model = nn.Linear(3, 1).to(device)", "model(torch.ones(3))", "model(torch.zeros(3))"
    assert [problem.site.text for problem in problems(*cells)] == [*cells[1:]]


@pytest.mark.parametrize(
    "cell",
    [
        "model = nn.Linear(3, 1)\nif np.random.rand() > 0.5:\n    model.to(device)\nmodel(torch.ones(3))",
        "try:\n    torch.ones(3, device=device).numpy()\nexcept TypeError:\n    pass",
    ],
)
def test_what_may_not_raise_is_a_warning(cell):
    assert [problem.severity for problem in problems(cell)] == ["warning"]


def test_float64_is_an_error_only_on_mps():
    cell = "x = torch.from_numpy(np.zeros(3)).to(device)\nx.to(device) + 1"
    assert found(cell) == [("error", "dtype", "torch.from_numpy(np.zeros(3)).to(device)")]
    assert not found(cell, machine=COLAB)
    assert not engine.check_on(engine.fixed(program(cell), [MAC]), [MAC]).problems


def test_a_moved_leaf_is_made_on_its_device():
    cells = "w = torch.ones(3, requires_grad=True).to(device)", "torch.optim.SGD([w], lr=0.1)"
    assert [(problem.kind, problem.fix) for problem in problems(*cells)] == [("moved-leaf", "keep-leaf")]
    assert engine.fixed(program(*cells), [MAC]).cells[1].text == "w = torch.ones(3, requires_grad=True, device=device)"


def test_a_program_that_cannot_leave_cuda_gets_no_fix():
    [problem] = problems("torch.distributed.init_process_group(backend='nccl')\ntorch.cuda.set_device(0)")
    assert (problem.kind, problem.fix) == ("unavailable", None)


@pytest.mark.parametrize("machine", [MAC, LAPTOP])
def test_a_missing_device_is_one_error_and_its_fix_is_the_port(machine):
    cells = "model = nn.Linear(3, 1).cuda()", "model(torch.ones(3).cuda())"
    [problem] = problems(*cells, machine=machine, first="")
    assert (problem.severity, problem.kind, problem.site.text) == ("error", "unavailable", "nn.Linear(3, 1).cuda()")
    assert problem.fix
    assert not engine.check_on(engine.fixed(program(*cells, first=""), [machine]), [MAC, COLAB, LAPTOP]).problems


@pytest.mark.parametrize(
    ("cell", "fails"),
    [
        ("if torch.cuda.is_available():\n    torch.ones(3).cuda()", False),
        ("if np.random.rand() > 0.5:\n    torch.ones(3).cuda()", False),
        ("try:\n    torch.ones(3).cuda()\nexcept AssertionError:\n    pass", False),
        ("def unused():\n    torch.ones(3).cuda()", False),
        ("assert torch.cuda.is_available() or True\ntorch.cuda.manual_seed(0); torch.cuda.empty_cache()", False),
        ("use_cuda = True\nif use_cuda:\n    torch.ones(3).cuda()", True),
        ("torch.cuda.synchronize()", True),
        ("torch.cuda.reset_peak_memory_stats()", True),
        ("state = torch.cuda.get_rng_state()", True),
        ("for i in range(torch.cuda.device_count()):\n    print(torch.cuda.get_device_name(i))", False),
        ("n = torch.cuda.device_count()\nnames = [torch.cuda.get_device_name(i) for i in range(n)]", False),
        ("for i in range(2):\n    print(torch.cuda.get_device_name(i))", True),
        ("for i in range(torch.cuda.device_count()):\n    pass\ntorch.cuda.get_device_name(0)", True),
    ],
)
def test_a_guarded_demand_for_a_device_is_no_error(cell, fails):
    assert [problem.kind for problem in problems(cell)] == ["unavailable"] * fails


ONLY_CUDA = "device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')"


@pytest.mark.parametrize(
    ("first", "move", "cause"),
    [
        (ONLY_CUDA, "model.to(device)", "`device` is cpu because line 3 of cell 1 asks only for CUDA"),
        ("device = 'cpu'\nif torch.cuda.is_available():\n    device = 'cuda'", "model.to(device)", "line 4 of cell 1"),
        ("device = None", "", "no line moves"),
        ("device = None", "torch.load('a.pt', map_location='cpu'); torch.ones(2, device='cpu')", "no line moves"),
        ("device = torch.device('cpu')", "model.to(device)", None),
        ("device = 'cpu'", "", None),
        ("device = None", "model.cpu()", None),
    ],
)
def test_training_on_the_cpu_is_a_warning_unless_it_was_chosen(first, move, cause):
    cells = f"model = nn.Linear(3, 1)\n{move}", train()
    summaries = [problem.summary for problem in problems(*cells, first=first)]
    assert [summary.startswith("`model` trains on the CPU") and cause in summary for summary in summaries] == [
        True
    ] * bool(cause)
    assert not problems(*cells, first=first, machine=LAPTOP)


@pytest.mark.parametrize(
    ("more", "between", "name"),
    [
        ("self.rest = [nn.Linear(3, 3).to(device)]", "", "self.rest"),
        ("self.gain = torch.ones(3, requires_grad=True, device=device)", "", "self.gain"),
        ("self.gain = nn.Parameter(torch.ones(3)).to(device)", "", "self.gain"),
        ("", "model.second = nn.Linear(3, 2).to(device)", "model.second"),
        ("self.rest = nn.ModuleList([nn.Linear(3, 3)])", "", None),
        ("self.steps = [nn.ReLU()]; self.again = [self.first]", "", None),
        ("", "teacher = Net().to(device)", None),
        ("", "model.second = nn.Linear(3, 2).to(device); optimizer = torch.optim.Adam(model.parameters())", None),
    ],
)
def test_a_parameter_that_the_optimizer_does_not_own(more, between, name):
    expected = [("warning", "unowned-parameter", name)] if name else []
    assert found(net(more), "model = Net().to(device)", train(between=between)) == expected


@pytest.mark.parametrize(
    ("cells", "copy"),
    [
        ((net(), train("data.to(device)")), "data.to(device)"),
        ((net("self.mask = torch.ones(3)", "x * self.mask.to(x.device)"), train()), "self.mask.to(x.device)"),
        ((net(), train("data[step].to(device)")), None),
        ((net(), train("(data := data.to(device))")), None),
        ((net(), "for row in data:\n    row.to(device)"), None),
        ((net(), "for step in range(9):\n    data[0] = step\n    data.to(device)"), None),
        ((net(), "def send(batch):\n    return batch.to(device)\nfor row in data:\n    send(row)"), None),
    ],
)
def test_a_constant_that_is_copied_in_every_step(cells, copy):
    expected = [("warning", "repeated-copy", copy)] if copy else []
    assert found(cells[0], "model, data = Net().to(device), torch.ones(100, 3)", cells[1]) == expected


@pytest.mark.parametrize(
    ("context", "is_idle"),
    [
        ("torch.autocast('cuda')", True),
        ("torch.cuda.amp.autocast()", True),
        ("torch.autocast(device_type=device)", False),
        ("torch.autocast('cuda', enabled=device == 'cuda')", False),
    ],
)
def test_autocast_for_a_device_that_is_not_in_use(context, is_idle):
    cells = net(), f"with {context}:\n    Net().to(device)(torch.ones(3, device=device))"
    assert found(*cells) == [("warning", "idle-autocast", context)] * is_idle
    assert not found(*cells, machine=COLAB)


@pytest.mark.parametrize(
    "text",
    [
        "torch.arange(5.0)[torch.ones(3, device=device).argmax()]",
        "table = torch.zeros(5)\ntable[torch.ones(3, device=device).argmax()] = 1",
        "torch.arange(5.0)[torch.ones(3, device=device).long()[0]]",
        "torch.arange(5.0).topk(torch.ones(3, device=device).argmax())",
        "nn.functional.ctc_loss(torch.ones(4, 1, 3, device=device), y, torch.tensor([4]), torch.tensor([2]))",
        "nn.CTCLoss()(torch.ones(4, 1, 3, device=device), torch.ones(1, 2), torch.tensor([4]), torch.tensor([2]))",
        "torch.testing.assert_close(torch.ones(3, device=device), torch.ones(3), check_device=False)",
        "from transformers import AutoTokenizer, BertModel\n"
        "tokens = AutoTokenizer.from_pretrained(name)(text, return_tensors='pt')\n"
        "tokens.to(device)\nBertModel(config).to(device)(**tokens)",
        "for batch in torch.utils.data.DataLoader(rows):\n    for key in ('x', 'y'):\n"
        "        batch[key] = batch[key].to(device)\n    nn.Linear(3, 1).to(device)(batch['x'])",
        "import zoo\nnp.stack(zoo.Painter().to(device)(2).images)",
        "import zoo\nzoo.blend(torch.ones(3, device=device), torch.ones(3))",
        "import zoo\nzoo.prepare(torch.ones(3)) + torch.ones(3, device=device)",
    ],
)
def test_only_what_will_raise_is_an_error(text):
    assert not [line for line in found(text) if line[0] == "error"]


def test_an_item_of_a_noise_schedule_is_a_scalar_that_any_device_takes():
    cell = """
        alphas = (1 - torch.linspace(0.001, 0.02, 10)).cumprod(dim=0)
        x = torch.randn(4, 3, device=device)
        for t in reversed(range(10)):
            x = x * alphas[{}].sqrt()
    """
    assert found(cell.format("t")) == []
    assert found(cell.format("[t]")) != []


def test_one_element_of_an_array_takes_a_number_from_any_device():
    cell = "losses = np.zeros(3)\nfor epoch in range(3):\n    losses[{}] = torch.ones(3, device=device).sum()"
    assert "error" not in [severity for severity, *_ in found(cell.format("epoch"))]
    assert [severity for severity, *_ in found(cell.format("epoch:"))] == ["error"]
