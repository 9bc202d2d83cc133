"""What works on any machine and with the oldest PyTorch that is supported."""

from importlib.util import find_spec

import pytest

from tests.conftest import Notebook
from tests.support.kernel import fresh_kernel
from tests.support.machine import unsuited

pytestmark = pytest.mark.skipif(bool(unsuited("cpu", "")), reason="this machine cannot hide its accelerator")
MAP = "__import__('jupyter_torchdevice').device_map().to_dict()"


@pytest.fixture
def nb():
    with fresh_kernel("cpu") as kernel:
        kernel.check("%load_ext jupyter_torchdevice")
        notebook = Notebook(kernel)
        notebook.ok("import torch\nfrom torch import nn")
        yield notebook


def test_a_notebook_from_a_gpu_is_ported_and_can_be_put_back(nb):
    nb.ok("class Net(nn.Linear):\n    def forward(self, x):\n        return super().forward(x.cuda())\nnet = Net(3, 1)")
    assert nb.fail("y = net(torch.ones(3, device='cuda'))")["kind"] == "unavailable"
    nb.fix()
    assert nb.value("y.device.type") == "cpu"
    assert not nb.undo().error
    assert nb.fail("net(torch.ones(3))")["kind"] == "unavailable"


def test_the_map_counts_exactly(nb):
    nb.ok("model, x, sparse = nn.Linear(4, 2), torch.ones(10), torch.eye(2).to_sparse()\nview = x[2:]")
    assert nb.value(MAP)["totals"] == {"cpu": 40 + 40 + 40}
    assert "model" in nb.ok("%torchdevice").text


@pytest.mark.skipif(not find_spec("fastai"), reason="needs fastai")
def test_a_learner_is_one_row(nb):
    nb.ok("""
        from fastai.basics import *
        data = [(torch.randn(3), torch.randn(1)) for _ in range(4)]
        learn = Learner(DataLoaders.from_dsets(data, data, bs=2, num_workers=0), nn.Linear(3, 1), MSELossFlat())
        learn.fit(1)
    """)
    assert [row["type"] for row in nb.value(MAP)["objects"] if row["name"].startswith("learn")] == ["Learner"]
