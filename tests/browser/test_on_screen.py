"""A card is about the text that the user sees, a run goes on in its own cell, and Undo takes everything along."""

import re

from tests.support.machine import DEVICE

from .cells import CALL, FIXED, MODEL, SETUP
from .lab import PANEL, expect

TRAINING = """\
EPOCHS = 2
model = nn.Linear(3, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
def train():
    for x in torch.ones(EPOCHS, 3):
        opt.zero_grad(); model(x).backward(); opt.step()"""


def test_a_loop_in_a_function_goes_on_under_its_earlier_output(lab):
    fit = """\
def fit():
    for epoch in range(3):
        print("epoch", epoch)
        epochs.append(epoch)
        if epoch == 1:
            model(torch.ones(3))
model, epochs = nn.Linear(3, 1).to(device), []"""
    lab.open(SETUP, fit, "fit()")
    lab.run_all()
    expect(lab.output(2)).to_contain_text("Goes on from cell [2], line 6")
    lab.screenshot("going-on")
    lab.button("Fix and go on").click()
    expect(lab.output(2)).to_contain_text(re.compile(r"epoch 0\s+epoch 1\s+epoch 2"))
    assert lab.value("epochs") == "[0, 1, 2]"


def test_undo_takes_back_a_list_that_a_loop_has_filled_and_an_objects_device_with_its_layers(lab):
    before = """\
class Runner:
    def __init__(self, dev):
        self.dev, self.net = dev, nn.Linear(3, 1).to(dev)
    def predict(self):
        return self.net(torch.ones(3, device=self.dev)).detach()
old = Runner(device)
outputs = [old.predict()]"""
    since = "new = Runner(device)\nfor _ in range(20):\n    outputs.append(new.predict())"
    devices = "sorted({t.device.type for t in (*outputs, old.predict(), new.predict())})"
    lab.open(SETUP, before, "old.net(torch.ones(3))", since)
    lab.run(0, 1, 2)
    lab.button("Move to CPU").click()
    expect(lab.button("Undo")).to_be_enabled()
    lab.run(3)
    assert lab.value(devices) == "['cpu']"
    lab.button("Undo").click()
    expect(lab.output(2)).to_contain_text("Undone")
    assert lab.value(f"{devices}, len(outputs)") == repr(([DEVICE], 21))


def test_check_reads_what_has_been_typed_since_a_cell_ran(lab):
    lab.open(SETUP, "y = torch.ones(3, device=device)", "print(y.shape)", "%torchdevice check")
    lab.run(0, 1, 2)
    lab.type_at_end(2, "; y.numpy()")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("Found 1 error.")
    lab.button("Fix").click()
    lab.expect_source(2, "print(y.shape); y.cpu().numpy()")


def test_use_the_gpu_takes_an_edit_that_has_not_run_and_outlives_a_loop_variable(lab):
    loop = "for x in torch.ones(2, 3):\n    model(x)"
    lab.open(SETUP, TRAINING, f"train()\n{loop}", "%torchdevice gpu")
    lab.run(0, 1, 2)
    lab.page.evaluate(f"text => {PANEL}.model.cells.get(1).sharedModel.setSource(text)", TRAINING.replace("2", "5"))
    lab.run(3, 2)
    lab.button("Use the GPU").click()
    expect(lab.output(3)).to_contain_text("Applied")
    assert "EPOCHS = 5" in lab.source(1)
    assert lab.value("train(), model.weight.device.type") == repr((None, DEVICE))


def test_a_reload_that_loses_a_fix_says_so(lab):
    lab.open(SETUP, MODEL, CALL, "%torchdevice check")
    lab.run(0, 1, 2)
    lab.save()
    lab.button().click()
    lab.expect_source(1, FIXED)
    lab.page.on("dialog", lambda dialog: dialog.accept())
    lab.page.reload()
    lab.wait_for_kernel()
    expect(lab.page.get_by_text("The fix in cell [2] had not been saved").first).to_be_visible()
    lab.screenshot("lost-fix")
    lab.run(3)
    lab.output(3).get_by_role("button", name="Fix").click()
    lab.expect_source(1, FIXED)
