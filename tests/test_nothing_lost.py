"""Between the error and the click, and after it: a card lasts while it is true, and Undo strands nothing."""

import re

import pytest

from tests.support.machine import DEVICE, REAL, unsuited

BUILDING = """
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
y = model(torch.ones(3, device=device))
"""
OUTLINE = "from jupyter_torchdevice.hosts.ipython.extension import TorchDevice; TorchDevice.active.notebook.set_outline"


def show(nb, **changed):
    """What a front end tells the kernel after the user has typed."""
    nb.cells |= changed
    nb.check(f"{OUTLINE}({nb.cells!r})")


def undo(nb):
    """Return the edits that a front end is asked to make."""
    nb.check("from jupyter_torchdevice.hosts.ipython.extension import TorchDevice")
    nb.check("repair = TorchDevice.active.ledger.made[-1]")
    run = nb.undo()
    assert not run.error, run.error
    return nb.value("[[edit.before.text, edit.after.text] for edit in repair.undo_edits]")


def homes(nb, names):
    return {name: nb.value(f"{name}.device.type") for name in names.split()}


def test_a_card_outlives_typos_and_looks_at_its_objects(nb):
    nb.fail(BUILDING)
    nb.ok("print(model, next(model.parameters()).device, model.weight.shape); width = model.in_features")
    nb.ok("display(model)\nfor name, weight in model.named_parameters(): print(name, weight.device)")
    nb.ok("other = nn.Linear(3, 1); other(torch.ones(3)).backward(); y = other.weight.grad")
    for typo in ("modle.train()", "model.trian()", "model.fit(", "1 / 0"):
        assert nb.fail(typo) is None
    assert not nb.kernel.run("%torchdevice fix").error
    assert nb.value("y.device.type") == DEVICE


def test_a_card_outlives_a_later_one_until_a_fix_is_taken(nb):
    nb.check("from jupyter_torchdevice.hosts.ipython.extension import TorchDevice; ledger = TorchDevice.active.ledger")
    nb.fail(BUILDING)
    nb.check("first = ledger.diagnosis")
    nb.fail("torch.ones(2) + torch.ones(2, device=device)")
    nb.check("ledger.apply(first, first.fixes[0])")
    assert not nb.value("ledger.has_offer")


@pytest.mark.parametrize(
    "work",
    [
        "model(torch.ones(3)).backward(); optimizer.step()",
        "for p in model.parameters(): p.data -= 1",
        "train()",
        "nn.init.zeros_(model.weight)",
        "model.weight.requires_grad = False",
        "%timeit -n1 -r1 train()",
        "Coach().run()",
        "model = nn.Linear(3, 1)",
    ],
)
def test_an_old_card_does_not_rebuild_what_another_cell_has_trained(nb, work):
    nb.ok("def train(): model.weight.data.add_(1)\nclass Coach:\n    def run(self): train()")
    nb.fail("torch.manual_seed(1)" + BUILDING)  # being seeded, it would be re-run from the top
    nb.ok(work)
    trained = nb.value("model.weight.tolist()")
    assert re.search(r"`model` (may have been changed by cell \[5\]|has been replaced)", nb.try_fix().error)
    assert nb.value("model.weight.tolist()") == trained


def test_training_is_no_obstacle_if_the_rerun_keeps_the_model(nb):
    nb.ok("model = nn.Linear(3, 1)")
    nb.fail("y = model(torch.ones(3, device=device))")
    nb.ok("y = model(torch.ones(3)); model.weight.data.add_(1)")
    trained = nb.value("model.weight.tolist()")
    nb.fix()
    assert nb.value("model.weight.tolist()") == trained


def test_a_card_is_refused_once_its_device_variable_has_changed(nb):
    nb.ok("model = nn.Linear(3, 1).to(device)\nx = torch.ones(3)")
    nb.fail("y = model(x)")
    nb.ok("device = torch.device('cpu'); model.to(device)")
    assert "`device` has changed" in nb.try_fix().error


SINCE = """
head = nn.Linear(2, 1).to(device)
later = nn.Linear(2, 1)
later.to(device)
tuner = torch.optim.Adam(head.parameters())
head(torch.ones(2, device=device)).backward(); tuner.step()
def make(size): return torch.zeros(size, device=device)
made, plain = make(2), torch.ones(model.in_features)
mixed = {"there": torch.ones(1).to(device), "here": torch.ones(1)}
out, alias, target = model(x) * 2, x, device
fetched, layer = out.cpu(), nn.Linear(x.shape[0], 1)
"""


def test_undo_leaves_the_kernel_as_the_restored_source_would_have_it(nb):
    nb.ok("model, x = nn.Linear(3, 1).to(device), torch.ones(3, device=device)")
    nb.fail("y = model(x + torch.ones(3))")
    nb.fix("move-to-cpu")
    nb.ok(SINCE)
    trained = nb.value("head.weight.tolist()")
    undo(nb)
    following = "head.weight later.weight made mixed['there'] out tuner.state[head.weight]['exp_avg']"
    assert homes(nb, following) == dict.fromkeys(following.split(), DEVICE)
    assert set(homes(nb, "plain mixed['here'] fetched layer.weight").values()) == {"cpu"}
    assert nb.value("[alias is x, target.type, head.weight.tolist()]") == [True, DEVICE, trained]
    nb.ok("head(made).backward(); tuner.step()")


def test_undo_keeps_what_the_user_has_chosen_since(nb):
    nb.ok("model = nn.Linear(3, 1).to(device)")
    nb.fail("y = model(torch.ones(3))")
    nb.fix("move-to-cpu")
    nb.ok("device = torch.device('cpu'); model = nn.Linear(3, 2).to(device)")
    undo(nb)
    assert nb.value("[device.type, model.weight.device.type]") == ["cpu", "cpu"]


SHIFT = "def shift(x):\n    scale = 1\n    return x * scale + torch.ones(2)"


@pytest.mark.parametrize("has_run", [False, True])
def test_undo_works_around_later_edits_to_other_lines(nb, has_run):
    nb.ok(SHIFT, "shift")
    nb.fail("y = shift(torch.ones(2, device=device))")
    nb.fix()
    typed = "# mine\n" + nb.cells["shift"].replace("scale = 1", "scale = 2")
    show(nb, shift=typed)
    if has_run:
        nb.ok(typed, "shift")
    assert undo(nb) == [[typed, "# mine\n" + SHIFT.replace("scale = 1", "scale = 2")]]
    assert nb.value("shift(torch.ones(2)).tolist()") == [2 + has_run] * 2


def test_undo_is_refused_once_the_fixs_own_line_has_changed(nb):
    nb.ok(SHIFT, "shift")
    nb.fail("y = shift(torch.ones(2, device=device))")
    nb.fix()
    show(nb, shift=nb.cells["shift"].replace("ones", "zeros"))
    assert "the fix's own lines" in nb.undo().error
    nb.check("shift(torch.ones(2, device=device))")


def test_undo_works_around_later_edits_to_a_file(nb):
    (file := nb.kernel.folder / "helper.py").write_text(f"import torch\n{SHIFT}\n")
    nb.ok("from helper import shift")
    nb.fail("y = shift(torch.ones(2, device=device))")
    nb.fix()
    file.write_text(file.read_text().replace("scale = 1", "scale = 2"))
    undo(nb)
    assert file.read_text() == f"import torch\n{SHIFT}\n".replace("scale = 1", "scale = 2")
    assert nb.value("shift(torch.ones(2)).tolist()") == [2, 2], "the user's edit has not been imported"


WHOLE_NOTEBOOK = """
from jupyter_torchdevice.model.program import Edit, Program
from jupyter_torchdevice.model.diagnosis import Diagnosis, Fix
cells = [cell for cell in TorchDevice.active.notebook.cells() if cell.cell_id in ("second", "third")]
edits = {cell: Edit(cell, cell.with_text(cell.text.replace("(2)", "(2, device=device)"))) for cell in cells}
fix = Fix("all", "All", Program(cells, revisions=edits), rerun=None)
TorchDevice.active.ledger.offer(Diagnosis("mismatch", "", fixes=(fix,)))
"""


def test_a_card_with_no_failed_cell_may_edit_cells_that_have_not_run(nb):
    show(nb, second=(second := "def make(): return torch.ones(2)"), third="a, b = make(), torch.ones(2)")
    nb.check(WHOLE_NOTEBOOK)
    nb.fix()
    for key in ("second", "third"):
        nb.ok(nb.cells[key], key)
    assert homes(nb, "a b") == {"a": DEVICE, "b": DEVICE}
    edits = undo(nb)
    assert set(homes(nb, "a b make()").values()) == {"cpu"}
    assert [after for _, after in edits] == [second, "a, b = make(), torch.ones(2)"]


def test_a_card_is_refused_once_a_cell_that_it_took_for_unrun_has_run(nb):
    show(nb, second="a = torch.ones(2)")
    nb.check(WHOLE_NOTEBOOK)
    nb.ok("a = torch.ones(2)", "second")
    assert "which this fix edits, has run since this card was made" in nb.try_fix().error


@pytest.mark.skipif(DEVICE != "cuda", reason="DataParallel and capturable are for cuda")
def test_data_parallel_and_a_capturable_optimizer_run_after_move_to_cpu_and_after_its_undo(nb):
    if not REAL:  # DataParallel compares the GPUs' sizes, which the host device does not report
        nb.check("sys.modules['torch.nn.parallel.data_parallel']._check_balance = lambda ids: None")
    nb.ok("""
        model = nn.DataParallel(nn.Linear(3, 1).to(device), device_ids=[0])
        optimizer = torch.optim.Adam(model.parameters(), capturable=True, foreach=False)
        def step(): model.module(torch.ones(2, 3, device=device)).sum().backward(); optimizer.step()
        step()
    """)
    nb.fail("y = model.module(torch.ones(2, 3))")
    nb.fix("move-to-cpu")
    nb.ok("step(); assert model(torch.ones(2, 3)).is_cpu")
    undo(nb)
    nb.ok("step()")
    state = "[model.device_ids, str(model.src_device_obj), optimizer.param_groups[0]['capturable']]"
    assert nb.value(state) == [[0], "cuda:0", True]
    assert nb.value("optimizer.state[model.module.bias]['step'].item()") == 3


LEARNERS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.scale = nn.Linear(3, 2), torch.ones(3, device=default_device())
    def forward(self, x): return self.fc(x * self.scale)
def learner(loss):
    rows = [(torch.randn(3), torch.tensor(n % 2)) for n in range(8)]
    dls = DataLoaders.from_dsets(rows, rows, bs=4, num_workers=0, device=default_device())
    return Learner(dls, Net(), loss_func=loss)
def class_weights(): return torch.tensor([1.0, 2.0], device=default_device())
def enclosing(weights): return lambda out, y: F.cross_entropy(out, y, weight=weights)
weights = class_weights()
learners = {
    "flat": learner(CrossEntropyLossFlat(weight=class_weights())),
    "partial": learner(partial(F.cross_entropy, weight=class_weights())),
    "closure": learner(enclosing(class_weights())),
    "global": learner(lambda out, y: F.cross_entropy(out, y, weight=weights)),
}
def use():
    for learn in learners.values():
        learn.fit(1), learn.validate()
    return sorted({part.device.type for learn in learners.values() for part in (learn.dls, learn.model.fc.bias)})
"""
SWITCH = """
from jupyter_torchdevice.runtime.libraries.fastai import switch_default_device
def switch(cpu):
    def values(): return [learn.model.fc.weight.tolist() for learn in learners.values()]
    before = values()
    switch_default_device(cpu)
    assert values() == before
    for learn in learners.values(): learn.validate()  # which, unlike a fit, moves nothing itself
    return use()
"""


@pytest.mark.skipif(bool(unsuited("any", "fastai")), reason="needs fastai")
def test_every_learner_follows_fastais_default_device_both_ways_and_keeps_its_training(nb):
    nb.ok("from fastai.basics import *")
    nb.ok(LEARNERS + SWITCH)
    assert nb.value("use()") == [DEVICE]
    assert nb.value("switch(True)") == ["cpu"]
    nb.ok("learners['newcomer'] = learner(enclosing(class_weights())); use()")
    assert nb.value("switch(False)") == [DEVICE]
    nb.ok("learn = learners['flat']")
    nb.fail("y = learn.model(torch.ones(3))")
    nb.fix("default-device-cpu")
    assert nb.value("use()") == ["cpu"]
    undo(nb)
    assert nb.value("use()") == [DEVICE]

    nb.fail("fresh = learner(CrossEntropyLossFlat())\ny = torch.ones(3) + torch.ones(3, device=device)")
    nb.ok("fresh.fit(1)")
    trained = nb.value("fresh.model.fc.weight.tolist()")
    nb.fix()
    assert nb.value("fresh.model.fc.weight.tolist()") == trained


HELPED = """
from torch.utils.data import DataLoader as PlainLoader
rows = [(torch.rand(3), torch.rand(1)) for _ in range(8)]
class Distil(Callback):
    def __init__(self): self.teacher = nn.Linear(3, 1).to(default_device())
    def after_pred(self): self.teacher(self.x) + self.pred + tutor(self.x) + tables["shift"]
class Batches:  # it names no device, so a fit takes the model to the default one
    def __init__(self): self.train = self.valid = PlainLoader(rows, 4)
    def __getitem__(self, index): return self.train
class ToModel(Callback):
    def before_batch(self): self.learn.xb, self.learn.yb = to_device((self.xb, self.yb), self.model.weight.device)
def scaled(out, y): return (out * scale).mean()
def make():
    global scale, tutor, tables
    scale, tutor = torch.ones(1, device=default_device()), nn.Linear(3, 1).to(default_device())
    tables = {"shift": torch.ones(1, device=default_device())}
    def own(**more):
        return Learner(DataLoaders.from_dsets(rows, rows, bs=4, device=default_device()), nn.Linear(3, 1), mse, **more)
    plain = Learner(Batches(), nn.Linear(3, 1), mse, cbs=ToModel())
    return [own(opt_func=ranger), own(metrics=scaled), own(cbs=Distil()), plain]
def use():
    for learn in learners:
        learn.fit(4)
    return sorted({learn.model.weight.device.type for learn in learners})
"""


@pytest.mark.skipif(bool(unsuited("any", "fastai")), reason="needs fastai")
@pytest.mark.parametrize("starts_on_cpu", [False, True])
@pytest.mark.alternating
def test_what_an_optimizer_a_metric_or_a_callback_uses_follows_the_switch(nb, starts_on_cpu):
    nb.ok("from fastai.basics import *")
    nb.check("from jupyter_torchdevice.runtime.libraries.fastai import switch_default_device")
    nb.ok(f"{HELPED}switch_default_device({starts_on_cpu})\nlearners = make(); use()")
    for on_cpu in (not starts_on_cpu, starts_on_cpu):
        nb.check(f"switch_default_device({on_cpu})")
        assert nb.value("use()") == ["cpu" if on_cpu else DEVICE]


@pytest.mark.parametrize(
    ("made", "held"),
    [
        ("for _ in range(20):\n    old.append(model(x).detach())", "old"),
        ("new = []\nfor _ in range(20):\n    new.append(model(x).detach())", "new"),
        ("new = {}\nfor n in range(3):\n    new[n] = model(x).detach()", "new.values()"),
        ("new = Holder(device)", "[new.net.weight, torch.ones(1, device=new.dev)]"),
        ("new = Layer(device)", "[new.net.weight, torch.ones(1, device=new.dev)]"),
        ("pass", "[tensor for own in (holder, layer) for tensor in (own.net.weight, torch.ones(1, device=own.dev))]"),
    ],
)
def test_undo_takes_back_all_of_what_was_made_since(nb, made, held):
    nb.ok("""
        class Holder:
            def __init__(self, dev):
                super().__init__()
                self.dev, self.net = dev, nn.Linear(3, 1).to(dev)
        class Layer(Holder, nn.Module):
            pass
        model, x = nn.Linear(3, 1).to(device), torch.ones(3, device=device)
        old, holder, layer = [model(x).detach()], Holder(device), Layer(device)
    """)
    nb.fail("model(torch.ones(3))")
    nb.fix("move-to-cpu")
    nb.ok(made)
    assert nb.value(f"sorted({{tensor.device.type for tensor in {held}}})") == ["cpu"]
    undo(nb)
    assert nb.value(f"sorted({{tensor.device.type for tensor in {held}}})") == [DEVICE]


def test_rounds_of_error_fix_and_undo_leave_nothing_behind(nb):
    nb.ok("import comm, gc\nmodel = nn.Linear(3, 1).to(device)")
    counts = []
    for _ in range(20):
        nb.fail("y = model(torch.ones(3))", "again")
        nb.fix()
        undo(nb)
        counts.append(nb.value("[gc.collect(), len(gc.get_objects()), len(comm.get_comm_manager().comms)][1:]"))
    (objects, comms), (more_objects, more_comms) = counts[11], counts[-1]
    assert more_comms == comms and more_objects - objects < 8 * 40
