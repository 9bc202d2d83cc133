"""Errors whose text does not tell what went wrong, raised by real operations."""

import pytest

from tests.conftest import Notebook
from tests.support.casebook import IMPORTS
from tests.support.kernel import fresh_kernel
from tests.support.machine import DEVICE

MAC = pytest.mark.skipif(DEVICE != "mps", reason="it is how a Mac words it")


@pytest.fixture(scope="module")
def nb():
    with fresh_kernel() as kernel:
        kernel.check("%load_ext jupyter_torchdevice")
        notebook = Notebook(kernel)
        notebook.ok(f"{IMPORTS}import torch.nn.functional as F\ndevice = torch.device('DEVICE')")
        notebook.ok("""
            here, there = torch.rand(3, device=device), torch.rand(4)
            wide, scalar, batch = torch.rand(5, device=device), torch.tensor(1.0), {"y": torch.rand(4)}
            def bystander(on_gpu, on_cpu):
                return on_gpu.dot(wide)
            def refuse(on_gpu, on_cpu):
                raise ValueError("these differ in length")
        """)
        yield notebook


def kind(nb, code):
    return (nb.fail(code) or {}).get("kind")


@pytest.mark.parametrize(
    "code",
    [
        "F.binary_cross_entropy(here, there)",
        "nn.BCELoss()(here, batch['y'])",
        "torch.einsum('i,i->', here, there)",
        "here.view(3, 1).matmul(other=there[:2].view(1, 1, 1, 2).mT.float() * 2)",
        pytest.param("nn.Conv2d(1, 1, 1).to(device)(torch.ones(16, 1, 2, 2))", marks=MAC),
        pytest.param("nn.Linear(4, 1).to(device)(there.double())", marks=MAC),
        "nn.Embedding(4, 1).to(device)(there.long())",
    ],
)
def test_an_operation_on_two_devices_is_a_mismatch_however_it_is_worded(nb, code):
    assert kind(nb, code) == "mismatch"


@pytest.mark.parametrize(
    "code",
    [
        "bystander(here, there)",
        "refuse(here, there)",
        "F.binary_cross_entropy(here, scalar)",
        "F.binary_cross_entropy(here, there[0])",
        "here.view_as(there)",
        "here.copy_(there)",
        "here[there.bool()]",
        "torch.save([here, there], 'no/such/folder.pt')",
        "layer = nn.Linear(2, 2).to(device); layer.load_state_dict(nn.Linear(3, 3).state_dict())",
    ],
)
def test_tensors_that_need_not_meet_make_no_mismatch(nb, code):
    assert kind(nb, code) is None


def test_nnpack_is_no_mismatch_when_the_operands_are_together(nb):
    if not nb.value("torch._nnpack_available()"):
        pytest.skip("this processor has no NNPACK")
    nb.ok("images, weight = torch.ones(16, 1, 2, 2), torch.ones(1, 1, 1, 1).double()")
    assert "Mismatched Tensor types" in nb.run("torch._nnpack_spatial_convolution(images, weight, None, [0, 0])").error
    assert nb.kernel.diagnosis() is None


@pytest.mark.parametrize(
    ("made", "expected"), [("leaf.to(device)", "moved-leaf"), ("leaf * 0.1", None), ("leaf.half()", None)]
)
@pytest.mark.parametrize("use", ["torch.optim.SGD([w], lr=1)", "w.data -= 0.1 * w.grad", "w.grad.zero_()"])
def test_only_a_move_makes_a_lost_gradient_a_device_error(nb, made, use, expected):
    nb.ok(f"leaf = torch.ones(3, requires_grad=True)\nw = {made}\nw.sum().backward()")
    assert kind(nb, use) == expected
