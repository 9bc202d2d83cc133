"""The fixes that give up the accelerator must hold after a restart too."""

import pytest

from tests.conftest import Notebook
from tests.support.machine import DEVICE, unsuited


@pytest.fixture
def bare(kernel):
    kernel.check("%load_ext jupyter_torchdevice")
    return Notebook(kernel)


def test_a_device_that_is_chosen_above_the_import_of_torch_becomes_the_cpu(bare):
    bare.ok(f"def pick():\n    import torch\n    return torch.device({DEVICE!r})")
    bare.ok(f"kind = {DEVICE!r}\ndevice = pick()")
    bare.ok("import torch\nnet = torch.nn.Linear(2, 1).to(device)\nx = torch.ones(2).to(kind)")
    bare.fail("y = net(x + torch.ones(2))")
    bare.fix("move-to-cpu")
    bare.check("assert y.is_cpu and kind == device.type == 'cpu'")
    bare.assert_lasting("assert y.is_cpu")


@pytest.mark.skipif(bool(unsuited("any", "fastai")), reason="needs fastai")
def test_switching_fastai_leaves_no_move_to_the_accelerator_behind(bare):
    bare.ok(f"from fastai.basics import *\ndevice = torch.device({DEVICE!r})")
    bare.ok("""
        rows = [(torch.rand(2), torch.rand(1)) for _ in range(8)]
        learn = Learner(DataLoaders.from_dsets(rows, rows, bs=4, num_workers=0), nn.Linear(2, 1), loss_func=mse)
        learn.model.to(device)
    """)
    bare.fail("y = learn.model(torch.ones(2))")
    bare.fix("default-device-cpu")
    bare.check("assert y.is_cpu and device.type == 'cpu'")
    bare.assert_lasting("assert y.is_cpu")


@pytest.mark.skipif(bool(unsuited("mps", "lightning")), reason="needs Lightning on the host mps device")
def test_a_trainer_is_told_in_its_own_terms(bare):
    bare.check("import platform; platform.processor = lambda: 'arm'")
    bare.ok("""
        import lightning as L, torch
        class Net(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.fc = torch.nn.Linear(2, 1)
            def training_step(self, x): return self.fc(x + torch.ones(2)).sum()
            def configure_optimizers(self): return torch.optim.SGD(self.parameters(), 0.1)
        net = Net()
        trainer = L.Trainer(max_epochs=1, logger=False, enable_checkpointing=False)
    """)
    bare.fail("trainer.fit(net, torch.utils.data.DataLoader(torch.ones(4, 2)))")
    bare.fix("move-to-cpu")
    assert 'enable_checkpointing=False, accelerator="cpu")' in bare.text
    assert bare.value("[trainer.strategy.root_device.type, trainer.global_step]") == ["cpu", 4]


@pytest.mark.parametrize("given", ["device", "pick()", "'DEVICE'"])
@pytest.mark.parametrize("kept", ["device", "torch.device(device)"])
@pytest.mark.alternating
def test_a_class_goes_on_obeying_its_device_parameter(bare, given, kept):
    bare.ok("import torch\ndef pick():\n    return torch.accelerator.current_accelerator()\ndevice = pick()")
    bare.ok(
        f"""
        class Runner:
            def __init__(self, device):
                self.device = {kept}
                self.net = torch.nn.Linear(2, 1).to(self.device)
    """,
        "class",
    )
    written = bare.cells["class"]
    bare.ok(f"runner = Runner({given})")
    bare.fail("y = runner.net(torch.ones(2))")
    bare.fix("move-to-cpu")
    assert bare.cells["class"] == written
    bare.assert_lasting("assert y.is_cpu")


@pytest.mark.skipif(bool(unsuited("any", "fastai")), reason="needs fastai")
def test_two_fixes_with_the_same_edits_are_one_that_takes_either_id(bare):
    bare.ok(f"from fastai.basics import *\ndevice = torch.device({DEVICE!r})")
    bare.ok("""
        rows = [(torch.rand(2), torch.rand(1)) for _ in range(8)]
        learn = Learner(DataLoaders.from_dsets(rows, rows, bs=4, num_workers=0), nn.Linear(2, 1), loss_func=mse)
        learn.model.to(device)
    """)
    offered = [fix["id"] for fix in bare.fail("y = learn.model(torch.ones(2))")["fixes"]]
    assert "default-device-cpu" in offered and "move-to-cpu" not in offered
    assert not bare.kernel.run("%torchdevice fix move-to-cpu").error
    bare.check("assert y.is_cpu")
