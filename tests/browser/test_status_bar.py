"""The indicator: what it follows, when it warns, and its switch for fastai."""

import re
from textwrap import indent

import pytest

from tests.support.machine import DEVICE, REAL

from .cells import BUSY, CALL, COUNTED, CROWDED, FIXED, LOAD, MODEL, RESULT, SETUP, TRAIN_BRIEFLY
from .lab import KERNEL, PANEL, expect

TRAIN = """\
%config TorchDevice.cpu_warning_seconds = 0.5
import os
model = nn.Linear(500, 500)
while not os.path.exists("go"):
    model(torch.ones(500, 500)).sum().backward()
os.remove("go")"""
LEARNER = """\
from fastai.tabular.all import *
rows = pd.DataFrame({"x": np.linspace(0, 1, 64), "y": np.linspace(1, 0, 64)})
learn = tabular_learner(TabularDataLoaders.from_df(rows, cont_names=["x"], y_names="y", bs=8), layers=[4])"""


def test_it_offers_to_load_and_is_hidden_for_other_kernels(lab):
    lab.open("%unload_ext jupyter_torchdevice", kernel="plain")
    expect(lab.indicator).to_have_text("Load torchdevice")
    lab.indicator.click()
    expect(lab.indicator).to_have_text("No tensors")
    assert lab.value("'torch' in __import__('sys').modules") == "False"
    lab.run(0)
    expect(lab.indicator).to_have_text("Load torchdevice")
    lab.open_tab(lab.write(["1"], kernel="other"))
    expect(lab.indicator).to_be_hidden()


def test_a_setting_loads_it_into_every_kernel(lab):
    lab.server.configure({"jupyter-torchdevice:plugin": {"autoLoad": True}})
    lab.open("%torchdevice", kernel="plain")
    expect(lab.indicator).to_have_text("No tensors")
    lab.restart()
    lab.run(0)
    expect(lab.output(0)).to_contain_text("No tensors or models yet.")


def test_a_console_has_the_indicator_the_setting_and_the_card(lab):
    lab.server.configure({"jupyter-torchdevice:plugin": {"autoLoad": True}})
    lab.open("", kernel="other")
    lab.command("console:create", kernelPreference={"name": "torch"})
    expect(lab.indicator).to_have_text("No tensors")
    for code in (SETUP.replace(LOAD, ""), MODEL, CALL):
        lab.page.evaluate(f"code => {PANEL}.console.inject(code)", code)
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")
    lab.button().click()
    expect(lab.notebook).to_contain_text(RESULT)


@pytest.mark.skipif(bool(REAL), reason="only the host device can be shrunk")
def test_it_says_what_fills_the_accelerator_and_its_buttons_come_from_the_kernel(lab):
    hidden = "keep = (lambda kept: lambda: kept)(torch.zeros(2**22, device=device))\nhost_device.leave_free(2**20)"
    lab.open(SETUP, hidden, "model = nn.Linear(2, 2)")
    lab.run(0, 1)
    expect(lab.indicator).to_have_text(f"{DEVICE}:0 · 16 / 17 MB")
    lab.run(2)
    expect(lab.indicator).to_have_text(f"cpu · {DEVICE}:0 holds 16 / 17 MB")
    lab.indicator.click()
    lab.screenshot("full")
    lab.popup.get_by_role("button", name="Use the GPU").click()
    expect(lab.output(3).get_by_role("group", name="Device report")).to_be_visible()


def test_it_follows_tabs_reloads_and_restarts(lab):
    lab.open(SETUP, MODEL, CALL)
    first = lab.name
    lab.run_all()
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")
    lab.open_tab(lab.write([LOAD], kernel="plain"))
    expect(lab.indicator).to_have_text("Load torchdevice")
    lab.open_tab(first)
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")

    lab.reload()
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")
    lab.button().click()
    lab.expect_source(1, FIXED)
    expect(lab.output(2)).to_contain_text(RESULT)

    lab.restart()
    expect(lab.indicator).to_have_text("Load torchdevice")
    lab.run(0)
    expect(lab.indicator).to_have_text("No tensors")


def test_two_views_and_two_notebooks_share_a_kernel(lab):
    lab.open(SETUP, MODEL, COUNTED, "on_cpu = torch.ones(2)")
    first = lab.name
    lab.run(0, 1, 2)
    lab.command("docmanager:clone")
    expect(lab.page.locator(".jp-NotebookPanel:visible")).to_have_count(2)
    lab.button().click()
    expect(lab.output(2)).to_contain_text(RESULT)
    assert lab.value("runs") == "['MainThread']"
    lab.run(3)
    lab.page.evaluate(f"{PANEL}.close()")

    kernel = {"id": lab.page.evaluate(f"{KERNEL}.id")}
    lab.open_tab(lab.write(["(on_cpu + x[0, 0, :2]).shape", "model.cpu();"]), kernel=kernel)
    expect(lab.indicator).to_contain_text(f"{DEVICE}:0 · ")
    lab.run(0)
    lab.button().click()
    expect(lab.output(0)).to_contain_text("torch.Size([2])")
    lab.screenshot("second-notebook")
    lab.run(1)
    expect(lab.indicator).to_contain_text("cpu · ")
    lab.open_tab(first)
    expect(lab.indicator).to_contain_text("cpu · ")
    assert "device" in lab.source(3)


def test_it_warns_of_training_on_the_cpu_until_dismissed(lab):
    lab.open(SETUP, TRAIN)
    lab.command("notebook:run-all-cells")
    expect(lab.indicator).to_have_text("⚠ Training on the CPU")
    lab.indicator.click()
    expect(lab.popup).to_contain_text(f"while {DEVICE}:0 is free")
    lab.screenshot("warning")
    lab.page.get_by_role("button", name="Dismiss the warning").click()
    expect(lab.indicator).not_to_contain_text("Training")
    lab.let_go()
    expect(lab.indicator).to_contain_text("cpu · ")


def test_with_the_status_bar_hidden_the_warning_is_printed_and_a_long_map_keeps_its_buttons_in_view(lab):
    lab.open(SETUP, CROWDED, TRAIN_BRIEFLY)
    lab.command("statusbar:toggle")
    expect(lab.indicator).to_be_hidden()
    lab.run_all()
    expect(lab.output(2)).to_contain_text("has been training on the CPU")
    lab.command("statusbar:toggle")
    expect(lab.indicator).to_have_text("⚠ Training on the CPU")
    lab.indicator.click()
    expect(lab.popup.get_by_text("labels_17")).not_to_be_in_viewport()
    expect(lab.popup.get_by_role("button", name="Use the GPU")).to_be_in_viewport(ratio=1)


def test_the_warning_outlives_a_model_that_was_local_to_a_function(lab):
    local = f"def train():\n    cpu_classifier = nn.Linear(500, 500)\n{indent(TRAIN_BRIEFLY, '    ')}\ntrain()"
    lab.open(SETUP, local, "print('later')")
    lab.run(0, 1, 2)
    lab.indicator.click()
    expect(lab.popup).to_contain_text("has been training on the CPU")
    expect(lab.indicator).to_have_text("⚠ Training on the CPU")
    expect(lab.popup.get_by_role("button", name="Use the GPU")).to_be_visible()


def test_the_switch_takes_each_learner_along(lab):
    pytest.importorskip("fastai")
    lab.open(SETUP, LEARNER, "learn.fit(1)\nlearn.predict(rows.iloc[0]);")
    lab.run(0, 1)
    lab.indicator.click()
    expect(lab.popup).to_contain_text(f"fastai moves learn to {DEVICE}:0")
    expect(lab.indicator).to_have_text(re.compile(f"^{DEVICE}:0"))
    lab.page.keyboard.press("Escape")
    lab.run(2)
    for on_cpu, device in [(True, "cpu"), (False, f"{DEVICE}:0")]:
        lab.indicator.click()
        lab.popup.get_by_role("switch").set_checked(on_cpu)
        expect(lab.indicator).to_contain_text(f"{device} · ")
        lab.screenshot("switch")
        lab.page.keyboard.press("Escape")
        lab.run(2)
        expect(lab.output(2)).not_to_contain_text("Error")
        places = "{default_device().type, learn.dls.device.type, next(learn.parameters()).device.type}"
        assert lab.value(places) == repr({device.partition(":")[0]})


def test_the_switch_ends_as_it_was_left_while_a_cell_ran(lab):
    pytest.importorskip("fastai")
    lab.open(SETUP, LEARNER, BUSY)
    lab.run(0, 1)
    expect(lab.indicator).to_have_text(re.compile(f"^{DEVICE}:0"))
    lab.start(2)
    lab.indicator.click()
    for on_cpu in (True, False):
        lab.popup.get_by_role("switch").set_checked(on_cpu)
    lab.let_go()
    lab.page.wait_for_timeout(3000)
    expect(lab.popup.get_by_role("switch")).not_to_be_checked()
    assert lab.value("default_device().type") == repr(DEVICE)
