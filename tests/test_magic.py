"""The public surface: loading, `%torchdevice`, undo, and the general fixes."""

import subprocess
import sys

import pytest

from tests.support.machine import DEVICE, unsuited

MODEL = """
model = nn.Linear(3, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
"""
STEP = """
optimizer.zero_grad()
model(torch.ones(3, device=device)).backward()
optimizer.step()
"""


def test_loading_prints_nothing_and_does_not_import_torch():
    code = "%load_ext jupyter_torchdevice\nimport sys\nassert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-m", "IPython", "--quick", "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout.rpartition("\a")[2], done.stderr) == (0, "", "")


def test_unloading_leaves_nothing_behind(kernel):
    state = """(lambda ip: [{name: len(calls) for name, calls in ip.events.callbacks.items()}, len(ip.configurables),
        len(ip.ast_transformers), len(ip.input_transformers_cleanup), sorted(ip.magics_manager.magics['line']),
        sorted(thread.name for thread in __import__('threading').enumerate())])(get_ipython())"""
    kernel.check("import ipywidgets\n%load_ext storemagic\n%config")
    before = kernel.value(state)
    kernel.check("%load_ext jupyter_torchdevice\n%reload_ext jupyter_torchdevice")
    assert kernel.run(f"torch.ones(2) + torch.ones(2, device='{DEVICE}')", "a").error
    assert kernel.diagnosis()
    assert not kernel.run("%unload_ext jupyter_torchdevice", "b").error
    assert kernel.value(state) == before
    assert kernel.diagnosis() is None


def test_settings_are_traitlets(nb):
    nb.ok("%config TorchDevice.walk_budget = 5\nmany = [torch.ones(1) for _ in range(50)]")
    assert nb.value("__import__('jupyter_torchdevice').device_map().to_dict()")["complete"] is False


def test_with_nothing_to_fix_it_says_so_and_passes(nb):
    assert "nothing to fix" in nb.ok("%torchdevice fix").text
    assert "nothing to undo" in nb.ok("%torchdevice undo").text
    assert "undo" in nb.ok("%torchdevice help").text


def test_a_mistyped_magic_lists_the_right_ones_and_keeps_the_diagnosis(nb):
    nb.ok(MODEL)
    found = nb.fail(STEP)
    assert "fix [N or id], undo, doctor, help" in nb.run("%torchdevice fxi").error
    assert "1 (move-module)" in nb.run("%torchdevice fix 9").error
    assert nb.kernel.diagnosis() == found


def test_another_error_clears_the_diagnosis(nb):
    nb.ok(MODEL)
    assert nb.fail(STEP)
    assert nb.fail("1 / 0") is None


def test_the_rerun_has_the_failed_cells_id(nb):
    nb.ok(MODEL)
    nb.fail(STEP, "training")
    nb.check("ids = []; get_ipython().events.register('pre_run_cell', lambda info: ids.append(info.cell_id))")
    nb.fix()
    assert nb.value("ids") == ["click", "training"]


def test_a_rerun_that_fails_again_fails_the_magic_with_a_new_diagnosis(nb):
    nb.ok(MODEL)
    nb.fail(STEP + "eval('model.weight').numpy(force=False)")
    assert nb.try_fix().error
    assert nb.kernel.diagnosis() is None or nb.kernel.diagnosis()["kind"] == "host-conversion"
    assert nb.value("str(model.weight.device.type)") == DEVICE


def test_undo_moves_the_current_values_back(nb):
    nb.ok(MODEL)
    nb.fail(STEP, "training")
    nb.fix()
    trained = nb.value("model.weight.tolist()")
    assert not nb.undo().error
    assert nb.value("[model.weight.is_cpu, optimizer.state[model.weight]['exp_avg'].is_cpu]") == [True, True]
    assert nb.value("model.weight.tolist()") == trained
    assert nb.fail(STEP, "training")["kind"] == "mismatch"


def test_undo_takes_back_a_patched_method_and_a_registered_list(nb):
    nb.ok("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.stem, self.blocks = nn.Linear(2, 2), [nn.Linear(2, 2)]
            def forward(self, x):
                return self.blocks[0](self.stem(x)) + torch.ones(2)
        net = Net().to(device)
        optimizer = torch.optim.SGD(net.parameters(), lr=1)
    """)
    nb.fail("net(torch.ones(2, device=device))")
    nb.fix()
    assert nb.value("len(optimizer.param_groups[0]['params'])") == 4
    assert not nb.undo().error
    assert nb.value("[type(net.blocks).__name__, type(Net().blocks).__name__]") == ["list", "list"]
    assert nb.value("[len(optimizer.param_groups[0]['params']), net.blocks[0].weight.is_cpu]") == [2, True]


def test_move_to_cpu_takes_the_computation_and_leaves_the_rest(nb):
    nb.ok("bystander = torch.ones(2, device='DEVICE')")
    nb.ok(MODEL + "model.to(device)" + STEP)
    nb.fail("y = model(torch.ones(3))")
    nb.fix("move-to-cpu")
    nb.ok(STEP)
    assert nb.value("[str(device), y.is_cpu, bystander.is_cpu]") == ["cpu", True, False]
    nb.assert_lasting("assert y.is_cpu")
    assert not nb.undo().error
    assert nb.value("[device.type, optimizer.state[model.weight]['exp_avg'].device.type]") == [DEVICE, DEVICE]


def test_export_state_dict_is_a_rescue_under_a_free_name(nb):
    (nb.kernel.folder / "model-weights.pt").write_text("taken")
    nb.ok(MODEL + "model.to(device)")
    fix = nb.fail("model(torch.ones(3))")["fixes"][-1]
    assert (fix["id"], fix["edits"], fix["rerun"]) == ("export-state-dict", [], False)
    assert 'model.load_state_dict(torch.load("model-weights-2.pt"))' in fix["notes"][0]
    nb.fix("export-state-dict")
    nb.check("saved = torch.load('model-weights-2.pt'); assert saved['weight'].is_cpu")
    nb.check("assert torch.equal(saved['weight'], model.weight.cpu())")
    assert (nb.kernel.folder / "model-weights.pt").read_text() == "taken"
    nb.fix()  # the card's other fixes still work


LEARNER = """
from fastai.vision.all import *
for label in "ab":
    Path(f"pics/{label}").mkdir(parents=True)
    for i in range(6):
        Image.fromarray(np.random.randint(0, 255, (8, 8, 3), dtype="uint8")).save(f"pics/{label}/{i}.png")
tfms = [Flip(), Normalize.from_stats(*imagenet_stats)]
dls = ImageDataLoaders.from_folder("pics", valid_pct=0.25, bs=3, num_workers=0, batch_tfms=tfms)
learn = Learner(dls, nn.Sequential(nn.Flatten(), nn.Linear(192, 2)))
learn.fit(1)
"""
OLD_TORCH = "host_device.forget_how_to_save()"


@pytest.mark.skipif(bool(unsuited("mps", LEARNER + OLD_TORCH)), reason="needs fastai on the host mps device")
@pytest.mark.parametrize("choice", ["", "export-state-dict", "default-device-cpu"])
@pytest.mark.alternating
def test_every_fix_of_a_failed_export_gives_the_learner_its_data_and_optimizer_back(nb, choice):
    nb.check(OLD_TORCH)
    nb.ok(LEARNER)
    trained = nb.value("learn.model[1].bias.tolist()")
    for _ in range(2):
        found = nb.fail("learn.export()", "export")
    assert "without its data and optimizer" in found["explanation"]
    assert (exported := nb.kernel.folder / "pics/export.pkl").exists()
    assert nb.kernel.run("lern.summary()", "typo").error and nb.kernel.diagnosis() is None
    assert not nb.kernel.run(f"%torchdevice fix {choice}").error
    nb.take_edits(found["fixes"], choice)
    assert nb.value("learn.model[1].bias.tolist()") == trained
    nb.check("assert len(learn.dls.train_ds) == 9 and 'grad_avg' in learn.opt.state_dict()['state'][0]")
    nb.check("learn.fit(1); learn.predict('pics/a/0.png')")
    if choice == "export-state-dict":
        assert (nb.kernel.folder / "learn-model-weights.pt").exists() and not exported.exists()
    else:
        nb.check("load_learner('pics/export.pkl').predict('pics/a/0.png')")
    nb.assert_lasting(rig=OLD_TORCH)
    assert not nb.undo().error
    nb.check("learn.fit(1); assert default_device().type == learn.model[1].bias.device.type == 'mps'")


@pytest.mark.parametrize(
    ("layers", "first"),
    [
        ("[(nn.Linear(2, 2), nn.ReLU())]", "[0][0]"),
        ("{'a': [nn.Linear(2, 2)]}", "['a'][0]"),
        ("{7: nn.Linear(2, 2)}", "[7]"),
        ("(nn.Linear(2, 2), torch.relu)", "[0]"),
    ],
)
def test_layers_in_any_plain_container_train_after_the_fix_and_are_plain_again_after_undo(nb, layers, first):
    nb.ok(f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.stem = nn.Linear(2, 2)
                self.layers = {layers}
            def forward(self, x): return self.layers{first}(self.stem(x))
        model = Net().to(device)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        before, weights = repr(model) + repr(model.layers), model.layers{first}.weight.tolist()
    """)
    nb.fail("model(torch.ones(2, device=device)).sum().backward(); optimizer.step()")
    nb.fix("register-layers")
    nb.check(check := f"assert model.layers{first}.weight.tolist() != weights")
    nb.assert_lasting(check)
    assert not nb.undo().error
    nb.check(f"{check} and repr(model) + repr(model.layers) == before and model.layers{first}.weight.is_cpu")


def test_an_edit_to_init_reaches_every_instance_and_so_does_its_undo(nb):
    nb.ok("""
        class Shift:
            def __init__(self): self.by = torch.ones(2)
            def apply(self, x): return x + self.by
        shifts = [Shift(), Shift()]
    """)
    nb.fail("shifts[0].apply(torch.ones(2, device=device))")
    nb.fix("create-on-device")
    assert nb.value("[shift.by.is_cpu for shift in shifts]") == [False, False]
    assert not nb.undo().error
    assert nb.value("[shift.by.is_cpu for shift in shifts]") == [True, True]


def test_a_fault_that_ran_well_under_an_undone_fix_gets_that_fix_again(nb):
    nb.ok("model = nn.Linear(3, 1).to(device)\ndef predict(x): return model(x + torch.zeros(3))")
    first = nb.fail("predict(torch.ones(3, device=device))")["fixes"][0]
    nb.fix()
    nb.ok("y = predict(torch.ones(3, device=device))")
    assert not nb.undo().error
    assert nb.fail("z = predict(torch.ones(3, device=device))")["fixes"][0]["edits"] == first["edits"]


def test_a_cell_that_ran_well_under_an_undone_fix_is_mended_again(nb):
    nb.ok("model = nn.Linear(3, 1).to(device)")
    nb.ok("x = torch.ones(3)")
    nb.fail("out = model(x)", "first")
    assert not nb.fix().error
    nb.ok("again = model(x) + 1", "second")
    assert not nb.undo().error
    found = nb.fail("y = model(torch.ones(3))", "third")
    assert "x = torch.ones(3, device=device)" in [edit["source"] for edit in found["fixes"][0]["edits"]]


def test_a_fix_that_has_failed_is_not_offered_again(nb):
    nb.check("""
class Stuck(nn.Linear):
    def _apply(self, *_, **__):
        raise RuntimeError("it will not move")
""")
    nb.ok("net = Stuck(2, 1)")
    failing = "y = net(torch.ones(2, device=device))"
    first, *others = (fix["id"] for fix in nb.fail(failing, "call")["fixes"])
    assert "it will not move" in nb.try_fix().error
    assert [fix["id"] for fix in nb.kernel.diagnosis()["fixes"]] == others
    assert "has failed already" in nb.kernel.run(f"%torchdevice fix {first}", "click").error
    assert [fix["id"] for fix in nb.fail(failing, "call")["fixes"]] == others


def test_a_complaint_is_one_line_with_no_traceback(nb):
    (error,) = nb.run("%torchdevice mend").of_type("error")
    (line,) = error["traceback"]
    assert line.startswith("There is no `%torchdevice mend`.")
