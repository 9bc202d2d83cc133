"""The causes that every plan fixes along the way, from source alone."""

import pytest

from jupyter_torchdevice.flow.analysis import Analysis
from jupyter_torchdevice.model.machine import Machine
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.rules.planning import plan_fix
from jupyter_torchdevice.source.document import Document
from tests.support.machine import unsuited

HEAD = 'import numpy as np, torch\nfrom torch import nn\ndevice = torch.device("{}")\n'


def fixed(source, device="mps"):
    program = Program([Document(HEAD.format(device)), Document(source)])
    return plan_fix(Analysis.of(program, Machine((f"{device}:0",)))).after.program.cells[-1].text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.from_numpy(np.ones(3)).to(device)", "torch.from_numpy(np.ones(3)).float().to(device)"),
        ("torch.from_numpy(np.ones(3)).to(device).float()", "torch.from_numpy(np.ones(3)).float().to(device)"),
        ("torch.ones(3).double().to(device)", "torch.ones(3).float().to(device)"),
        ("torch.ones(3, dtype=torch.cdouble).to(device)", "torch.ones(3, dtype=torch.cdouble).cfloat().to(device)"),
        ("torch.tensor(np.ones(3), device=device)", "torch.tensor(np.ones(3), device=device, dtype=torch.float32)"),
        (
            "x = torch.ones(3, device=device).double()\ny = torch.zeros(3, dtype=x.dtype, device=device)",
            "x = torch.ones(3, device=device).float()\ny = torch.zeros(3, dtype=x.dtype, device=device)",
        ),
        (
            "[t.to(device) for t in (torch.ones(3).double(), torch.ones(3).long())]",
            "[(t.float() if t.dtype == torch.float64 else t).to(device)"
            " for t in (torch.ones(3).double(), torch.ones(3).long())]",
        ),
    ],
)
def test_a_wide_type_is_narrowed_once_and_only_where_the_device_lacks_it(before, after):
    assert fixed(before) == after == fixed(after)
    assert fixed(before, "cuda") == before


LEAF = "w = torch.ones(3, requires_grad=True)\n"


@pytest.mark.parametrize("use", ["torch.optim.SGD([w], lr=1)", "w.sum().backward(); print(w.grad)"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("w = torch.ones(3, requires_grad=True).to(device)", "w = torch.ones(3, requires_grad=True, device=device)"),
        ("w = nn.Parameter(torch.ones(3)).cuda()", "w = nn.Parameter(torch.ones(3).cuda())"),
        (LEAF + "w = w.to(device)", LEAF + "w = w.to(device).detach().requires_grad_()"),
    ],
)
def test_a_moved_leaf_that_is_trained_stays_a_leaf(before, after, use):
    assert fixed(f"{before}\n{use}", "cuda") == f"{after}\n{use}" == fixed(f"{after}\n{use}", "cuda")


@pytest.mark.parametrize(
    "rest",
    [
        "optimizer = torch.optim.SGD([w], lr=1)\nw.to(device).sum().backward()",
        "copy = w.to(device)\ncopy.retain_grad()\ncopy.sum().backward()\nprint(copy.grad)",
        "copy = w.to(device)\ncopy.sum().backward()\nprint(w.grad, copy.grad)",
    ],
)
def test_a_copy_whose_gradient_is_meant_for_the_original_is_left_alone(rest):
    assert fixed(LEAF + rest) == LEAF + rest


@pytest.mark.skipif(bool(unsuited("any", "fastai")), reason="needs fastai")
def test_layers_are_not_registered_if_a_learner_loads_a_checkpoint_without_them(nb):
    nb.ok("""
        from fastai.learner import Learner
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.rest = nn.Linear(2, 2), [nn.Linear(2, 2)]
            def forward(self, x):
                return self.rest[0](self.first(x))
        net = Net().to(device)
    """)
    use = "net(torch.ones(2, device=device))"
    assert nb.fail(use, "use")["fixes"][0]["id"] == "register-layers"
    found = nb.fail(f"{use}\nLearner(dls, net).load('best')", "use")
    assert "register-layers" not in [fix["id"] for fix in found["fixes"]]
