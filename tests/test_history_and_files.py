"""What the casebook's format cannot express: history, order, files, and what a re-run repeats."""

import pytest

from tests.conftest import Notebook
from tests.support.machine import DEVICE, REAL, unsuited

MODEL = "model = nn.Linear(3, 1).to(device)"


def test_cells_from_before_loading_are_found_in_the_history(kernel):
    nb = Notebook(kernel)
    nb.ok("import torch\ndevice = torch.device('DEVICE')")
    nb.ok("def make():\n    return torch.ones(2)\n")
    nb.run("y = make() + torch.ones(2, device=device)")
    nb.ok("%load_ext jupyter_torchdevice")
    assert "on cpu" in nb.ok("%torchdevice").text
    (edit,) = kernel.diagnosis()["fixes"][0]["edits"]
    assert edit == {"cell_id": None, "source": "def make():\n    return torch.ones(2, device=device)"}
    nb.fix()
    assert nb.value("y.tolist()") == [2, 2]


def test_the_binding_that_run_all_will_use_is_the_one_edited(nb):
    nb.ok(MODEL)
    nb.ok("x = torch.zeros(3)", "above")
    nb.ok("x = torch.ones(3)", "below")
    nb.ok("x = torch.zeros(3)", "above")
    assert [edit["cell_id"] for edit in nb.fail("model(x)")["fixes"][0]["edits"]] == ["below"]
    nb.fix()
    assert nb.value("x.tolist()") == [0, 0, 0]


def test_a_device_variable_from_further_down_is_not_used_above(nb):
    nb.ok("del device\nx = torch.ones(3)")
    nb.ok(f"device = torch.device('DEVICE')\n{MODEL}")
    nb.fail("y = model(x)")
    nb.fix()
    nb.assert_lasting()


@pytest.mark.parametrize("magic", ["%%capture", "%%time", "%%capture\n%%time"])
def test_training_under_a_cell_magic_is_not_repeated(nb, magic):
    nb.ok(f"{MODEL}\noptimizer = torch.optim.Adam(model.parameters())")
    nb.run(f"{magic}\n\nmodel(torch.ones(3, device=device)).backward()\noptimizer.step()\ny = model(torch.ones(3))")
    assert "re-run from line" in nb.kernel.diagnosis()["fixes"][0]["button"]
    nb.fix()
    assert nb.value("[optimizer.state[model.weight]['step'].item(), y.device.type]") == [1, DEVICE]


def test_a_function_defined_under_time_is_patched(nb):
    nb.ok("%%time\ndef shift(x):\n    return x + torch.ones(3)")
    nb.fail("y = shift(torch.ones(3, device=device))")
    nb.fix()
    assert nb.value("y.tolist()") == [2, 2, 2]


def test_a_second_fault_in_a_patched_cell_is_still_placed(nb):
    nb.ok("def one(x):\n    pad = torch.ones(3)\n    return x + pad\ndef two(x):\n    return x * torch.ones(3)")
    for name in ("one", "two"):
        nb.fail(f"{name}(torch.ones(3, device=device))")
        nb.fix()
    nb.assert_lasting()


def test_a_counter_with_no_name_shows_that_the_loop_has_gone_round(nb):
    nb.ok(f"{MODEL}\noptimizer = torch.optim.Adam(model.parameters())")
    nb.ok("draw = eval('[torch.ones(3), torch.ones(3, device=device)].pop')")
    found = nb.fail("""
        for _ in range(2):
            x = draw()
            model(x).backward()
            optimizer.step()
    """)
    assert found["fixes"][0]["button"] == "Fix and go on"
    nb.fix()
    assert nb.value("int(optimizer.state[model.bias]['step'])") == 2


def test_a_trainable_leaf_is_not_copied_on_its_way_into_a_function(nb):
    nb.ok("""
        del device
        X = torch.rand(8, 3).to("DEVICE")
        def init(): return (torch.rand(3) - 0.5).requires_grad_()
        def epoch(c):
            (X * c).sum().backward()
            with torch.no_grad(): c.sub_(c.grad * 0.1)
        def train():
            c = init()
            for i in range(2): epoch(c)
    """)
    nb.fail("train()")
    nb.fix()
    nb.assert_lasting()


def test_a_function_that_earlier_cells_gave_plain_numbers_is_left_alone(nb):
    nb.ok("x = torch.ones(4)\ndef error(params): return (params[0] * x).mean()\nerror([1.5])")
    nb.fail("abc = torch.ones(1, 1, device=device, requires_grad=True)\nloss = error(abc)")
    nb.fix()
    nb.assert_lasting("loss.backward(); assert abc.grad.item() == 1")


def test_a_widget_callback_gets_a_card_on_request_with_no_rerun(nb):
    nb.ok("import ipywidgets\n@ipywidgets.interact(n=1)\ndef show(n): torch.ones(3) + torch.ones(3, device=device)")
    nb.ok("%torchdevice")
    assert [fix["rerun"] for fix in nb.kernel.diagnosis()["fixes"]][:1] == [False]


LAYERS = "# -*- coding: {} -*-\nimport torch\n\ndef shift(x):  # décalage\n    return x + torch.ones(3)\n"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("latin-1", "\r\n"), ("utf-8-sig", "\r\n")])
def test_the_users_file_is_edited_in_its_own_encoding_and_can_be_undone(nb, encoding, newline):
    path = nb.kernel.folder / "layers.py"
    original = LAYERS.format(encoding.removesuffix("-sig")).replace("\n", newline).encode(encoding)
    path.write_bytes(original)
    nb.ok("from layers import shift")
    found = nb.fail("y = shift(torch.ones(3, device=device))")
    assert "layers.py, line 5" in found["culprits"][0]["detail"]
    assert found["fixes"][0]["button"] == "Edit layers.py and re-run"
    nb.fix()
    assert path.read_bytes() == original.replace(b"ones(3)", b"ones(3, device=x.device)")
    assert not nb.undo().error
    assert path.read_bytes() == original
    assert nb.fail("shift(torch.ones(3, device=device))")


def test_a_file_that_was_edited_after_the_error_is_not_overwritten(nb):
    path = nb.kernel.folder / "layers.py"
    path.write_text(LAYERS.format("utf-8"), encoding="utf-8")
    nb.ok("from layers import shift")
    nb.fail("y = shift(torch.ones(3, device=device))")
    path.write_text("# mine\n")
    assert "has been edited" in nb.try_fix().error
    assert path.read_text() == "# mine\n"


def test_a_stray_that_the_notebook_passes_to_a_file_is_fixed_in_the_notebook(nb):
    (nb.kernel.folder / "ops.py").write_text("def add(a, b):\n    return a + b\n")
    nb.ok("from ops import add")
    fix = nb.fail("y = add(torch.ones(2, device=device), torch.ones(2))")["fixes"][0]
    assert (len(fix["edits"]), fix["files"]) == (1, [])


@pytest.mark.skipif(bool(unsuited("mps", "host_device")), reason="needs the host mps device")
def test_the_fallback_variable_goes_before_the_first_import(nb):
    nb.check("host_device.drop_op('aten::_cummax_helper')")
    fixes = {fix["id"]: fix for fix in nb.fail("torch.ones(2, device=device).cummax(0)")["fixes"]}
    source = fixes["mps-fallback"]["edits"][0]["source"]
    assert source.index("PYTORCH_ENABLE_MPS_FALLBACK") < source.index("torch\n")
    assert "restart" in fixes["mps-fallback"]["notes"][0] and not fixes["mps-fallback"]["rerun"]


@pytest.mark.skipif(bool(REAL), reason="needs the host device's switches")
def test_memory_that_only_the_previous_traceback_held_is_named_and_released(nb):
    nb.check("host_device.leave_free(10 * 2**20)")
    nb.ok("def work(fail):\n    big = torch.empty(6 * 2**20, dtype=torch.uint8, device=device)\n    1 / (not fail)")
    nb.fail("work(True)")
    found = nb.fail("work(False)")
    assert (found["culprits"][0]["name"], found["fixes"][0]["id"]) == ("the previous traceback", "release-history")
    nb.fix()


@pytest.mark.skipif(bool(REAL), reason="needs the host device's switches")
def test_a_variable_is_deleted_only_by_a_button_that_names_it(nb):
    nb.check("host_device.leave_free(10 * 2**20)")
    nb.ok("big = torch.empty(6 * 2**20, dtype=torch.uint8, device=device)", "a")
    fix = nb.fail(nb.cells["a"], "a")["fixes"][0]
    assert fix["button"] == "Delete the old big and re-run" and "Undo cannot" in fix["notes"][-1]
    nb.fix()


@pytest.mark.skipif(DEVICE == "cuda", reason="needs a machine with no CUDA")
@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ("CUDA_VISIBLE_DEVICES", "hides any GPU"),
        ("COLAB_RELEASE_TAG", "runtime type"),
        ("KAGGLE_KERNEL_RUN_TYPE COLAB_RELEASE_TAG", "Kaggle"),
    ],
)
def test_the_card_says_why_there_is_no_gpu(nb, variables, reason):
    nb.check(f"import os; os.environ.update(dict.fromkeys({variables.split()}, ''))")
    assert reason in nb.fail("torch.ones(1).cuda()")["explanation"]


AS_ON_A_MAC = """
from torch.utils.data import DataLoader
start = DataLoader._get_iterator
def refuse(self):
    if self.num_workers and not self.dataset.tensors[0].is_cpu:
        raise RuntimeError("_share_filename_: only available on CPU")
    return start(self)
DataLoader._get_iterator = refuse
"""


def test_workers_can_be_kept_by_keeping_the_dataset_on_the_cpu(nb):
    nb.check(AS_ON_A_MAC)
    nb.ok("""
        from torch.utils.data import DataLoader, TensorDataset
        loader = DataLoader(TensorDataset(torch.ones(4, 3, device=device)), batch_size=2, num_workers=1)
    """)
    assert nb.fail("for (x,) in loader:\n    y = x + torch.ones(3, device=device)")["kind"] == "loader"
    nb.fix("dataset-on-cpu")
    nb.assert_lasting("assert loader.num_workers == 1 and y.sum() == 12", rig=AS_ON_A_MAC)
