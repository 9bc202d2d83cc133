"""Looking changes nothing, a fix is all or nothing, and nothing is left behind."""

import pytest

from jupyter_torchdevice.hosts.jupyterlab.channel import NAME
from tests.benchmark import PEAK_MEMORY
from tests.support.machine import DEVICE, REAL, unsuited

SPIES = """
import random
calls = []
def spy(name, result=None):
    return lambda *args, **kwargs: (calls.append(name), result)[1]
class Meta(type):
    __getattr__ = spy("metaclass __getattr__")
    __repr__ = spy("metaclass __repr__", "")
class Nosy(metaclass=Meta):
    __getattr__, __repr__, __str__ = spy("__getattr__"), spy("__repr__", ""), spy("__str__", "")
    __iter__, __len__, __bool__ = spy("__iter__", iter(())), spy("__len__", 0), spy("__bool__", True)
    __eq__, __hash__, __getitem__ = spy("__eq__", False), spy("__hash__", 0), spy("__getitem__")
    __class__, __dict__, device = property(spy("__class__")), property(spy("__dict__", {})), property(spy("device"))
class NosyList(list):
    __iter__, __len__, __getitem__ = spy("list __iter__", iter(())), spy("list __len__", 0), spy("list __getitem__")
class NosyDict(dict):
    items, values, keys, get = spy("items", ()), spy("values", ()), spy("keys", ()), spy("get")
class NosyTensor(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        calls.append("__torch_function__")
        return super().__torch_function__(function, types, args, kwargs)
class NosyModule(nn.Linear):
    parameters, children, extra_repr = spy("parameters"), spy("children"), spy("extra_repr", "")
    size = property(spy("size", 1))
def fresh():
    calls.append("fresh")
    return torch.ones(3)
nosy, model, numbers = Nosy(), NosyModule(3, 3, device=device), iter(range(9))
things = [NosyList([torch.ones(1)]), NosyDict(a=torch.ones(1)), torch.ones(3).as_subclass(NosyTensor)]
listed, mapped, subclassed = things
"""
STATE = "hash((random.getstate(), torch.get_rng_state().numpy().tobytes(), np.random.get_state()[1].tobytes()))"


@pytest.mark.parametrize("stray", ["fresh()", "fresh() * len(things)"])
def test_looking_runs_none_of_the_users_code(nb, stray):
    nb.ok(SPIES)
    nb.ok("%xmode Minimal")
    nb.check("calls.clear()")
    before = nb.value(STATE)
    found = nb.fail(f"""
        y = model({stray})
        z = model(subclassed) + nosy.device + nosy[0] + model.size + next(numbers) + nosy(y) + nosy.to(device)
        for item in nosy: model(item if nosy else listed[0])
        model(mapped["a"]), [model(t) for t in listed], model(**mapped), np.array(nosy), torch.cat([nosy, y])
    """)
    nb.ok("%torchdevice")
    assert found["fixes"]
    assert (nb.value("calls"), nb.value("next(numbers)"), nb.value(STATE)) == (["fresh"], 0, before)


def test_no_tensor_is_kept_alive_by_a_card_or_by_undo(nb):
    nb.ok("import gc, weakref\nmodel, x = nn.Linear(3, 1), torch.ones(3, device=device)")
    nb.fail("y = model(x) + torch.ones(1)")
    nb.fix()
    nb.fail("y + torch.ones(2)")
    nb.check("references = [weakref.ref(tensor) for tensor in (model.weight, x, y)]")
    nb.check("""
import sys; del model, x, y
sys.last_traceback = sys.last_value = sys.last_exc = None
get_ipython().InteractiveTB.tb = get_ipython().last_execution_result = None
""")
    nb.check("gc.collect(); assert [reference() for reference in references] == [None] * 3")


@pytest.mark.parametrize("holder", ["[nn.Linear(3, 1)]", "{0: nn.Linear(3, 1)}"])
def test_undo_does_not_keep_a_list_or_a_dict_of_models_alive(nb, holder):
    nb.ok(f"import gc, weakref\nmodels = {holder}")
    nb.fail("y = models[0](torch.ones(3, device=device)).item()")
    nb.fix()
    nb.check("reference = weakref.ref(models[0].weight); del models")
    nb.fail("1 / 0")  # IPython lets go of the last error
    nb.check("gc.collect(); assert reference() is None")


def test_a_card_does_not_need_the_collector_to_let_go_of_an_errors_frames(nb):
    nb.ok("""
        import gc, traceback, weakref
        def add(size):
            local = torch.ones(size, device=device)
            return local + torch.ones(size)
    """)
    nb.fail("add(2)")  # the first card's imports make garbage of their own
    nb.ok("%xmode Minimal\ngc.disable()")
    assert nb.fail("add(77)")["fixes"]
    tensors = "(x for x in gc.get_objects() if type(x) is torch.Tensor)"
    nb.check(f"[reference] = [weakref.ref(x) for x in {tensors} if x.shape == (77,)]")
    nb.ok("%torchdevice")
    nb.check("traceback.clear_frames(sys.last_traceback); assert reference() is None")


def test_the_watch_for_cpu_training_adds_nothing_to_peak_memory(nb):
    nb.check(f"get_ipython().meta[{NAME!r}] = {{'a status bar'}}")
    nb.ok(PEAK_MEMORY.replace("CALLS", "8"))
    assert nb.value("'torchdevice-training' in [thread.name for thread in __import__('threading').enumerate()]")
    assert len(set(nb.value("peaks[1:]"))) == 1


def test_the_debugger_still_has_the_frames_after_a_card_and_a_refusal(nb):
    nb.ok("def add(a):\n    secret = 42\n    return a + torch.ones(2)")
    nb.fail("add(torch.ones(2, device=device))")
    nb.run("%torchdevice fix 9")
    nb.check(
        "import traceback; *_, (frame, _) = traceback.walk_tb(sys.last_traceback)\n"
        "assert frame.f_locals['secret'] == 42"
    )


def test_a_bug_of_ours_hides_no_traceback_and_breaks_no_cell(nb):
    nb.check("import jupyter_torchdevice.runtime.session.diagnose as d; d.diagnose = lambda *args: 1 / 0")
    run = nb.run("torch.ones(2) + torch.ones(2, device=device)")
    assert [error["ename"] for error in run.of_type("error")] == ["RuntimeError"] and "ZeroDivision" not in run.text
    nb.ok("x = 1")
    (nb.kernel.folder / "failures.log").unlink()


@pytest.mark.parametrize(
    ("meanwhile", "cell_id", "reason"),
    [("del model", None, "is gone"), ("model = nn.Linear(3, 1)", None, "replaced"), ("pass", "model", "edited")],
)
def test_a_fix_is_refused_once_its_objects_or_cells_have_changed(nb, meanwhile, cell_id, reason):
    nb.ok("model = nn.Linear(3, 1)", "model")
    found = nb.fail("model(torch.ones(3, device=device))")
    nb.ok(meanwhile, cell_id)
    assert reason in nb.try_fix().error
    assert nb.kernel.diagnosis() == found


def test_a_fix_acts_once(nb):
    nb.ok("model, runs = nn.Linear(3, 1), []")
    nb.fail("runs.append(model(torch.ones(3, device=device)))")
    nb.fix()
    assert "nothing to fix" in nb.ok("%torchdevice fix").text
    assert nb.value("len(runs)") == 1


@pytest.mark.skipif(bool(REAL), reason="needs the host device's switches")
def test_with_no_room_on_the_device_nothing_moves(nb):
    nb.ok("model = nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 512))\nx = torch.ones(512, device=device)")
    found = nb.fail("model(x)")
    nb.check("used = torch.ops.host_device.allocated(0); host_device.leave_free(3 * 2**19)")
    assert "no room" in nb.try_fix().error
    assert nb.value("[all(p.is_cpu for p in model.parameters()), torch.ops.host_device.allocated(0) - used]") == [
        True,
        0,
    ]
    assert nb.kernel.diagnosis() == found


# One fix with a step of every sort: a move with optimizer state, a buffer, a list of layers, a method and a file.
EVERY_STEP = """
from helper import shift
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.blocks = nn.Linear(2, 2), [nn.Linear(2, 2)]
        self.scale = torch.ones(2)
    def forward(self, x):
        return shift(self.blocks[0](self.stem(x)) * self.scale)
net, head = Net().to(device), nn.Linear(2, 1)
optimizer = torch.optim.Adam([*net.parameters(), *head.parameters()])
head(torch.ones(2)).backward(); optimizer.step()
bias = torch.ones(1)
"""
SNAPSHOT = """
def snapshot():
    tensors = [*net.parameters(), *head.parameters(), *net.blocks[0].parameters(), net.scale, bias, head.bias.grad]
    tensors += optimizer.state[head.bias].values()
    state = [(id(t), str(t.device), t.tolist()) for t in tensors]
    names = [sorted(vars(net)), list(net._modules), list(net._buffers), len(optimizer.param_groups[0]["params"])]
    code = [id(Net.__init__.__code__), id(shift.__code__), open("helper.py").read(), sorted(os.listdir())]
    return [state, names, code]
"""
# Raises at the nth call of a function of the package's `change` folder, or of os.fsync.
SABOTAGE = """
import sys, os
def sabotage(nth, error):
    seen = 0
    def trace(frame, event, arg):
        nonlocal seen
        name, path = frame.f_code.co_name, frame.f_code.co_filename
        is_step = name in ("apply", "assign", "put", "on_rollback") and "/change/" in path
        if (event == "c_call" and arg is os.fsync) or (event == "call" and is_step):
            if (seen := seen + 1) == nth:
                raise error
    from jupyter_torchdevice.hosts.ipython.extension import TorchDevice
    ledger = TorchDevice.active.ledger
    sys.setprofile(trace)
    try:
        ledger.apply(ledger.diagnosis, ledger.diagnosis.fixes[0])
    except BaseException:
        return True
    finally:
        sys.setprofile(None)
    return False
"""


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "OSError(28, 'No space left on device')"])
def test_a_failure_at_any_step_leaves_objects_cells_and_files_as_they_were(nb, error):
    (nb.kernel.folder / "helper.py").write_text("import torch\ndef shift(x):\n    return x + torch.ones(2)\n")
    nb.check("import gc; gc.freeze()")  # so that each attempt does not search all of torch for optimizers
    nb.ok(EVERY_STEP)
    nb.check(SNAPSHOT + SABOTAGE)
    fix = nb.fail("y = head(net(torch.ones(2, device=device))) + bias")["fixes"][0]
    assert fix["files"] and fix["edits"]
    before, nth = nb.value("snapshot()"), 1
    while nb.value(f"sabotage({nth}, {error})"):
        assert nth < 1000, "the fix is refused for good"
        assert nb.value("snapshot()") == before, f"after a failure at step {nth}"
        nth += 3
    assert nth > 20
    nb.ok("head(net(torch.ones(2, device=device))) + bias")


def test_a_full_disk_leaves_no_half_written_weights(nb):
    nb.ok("model = nn.Linear(3, 1).to(device)")
    nb.fail("model(torch.ones(3))")
    nb.check("import os\ndef full(descriptor): raise OSError(28, 'No space left on device')\nos.fsync = full")
    assert "No space left" in nb.try_fix("export-state-dict").error
    assert not list(nb.kernel.folder.iterdir())


def test_a_hostile_key_stays_text_in_generated_code(nb):
    nb.ok("""models = {"'] + exit() + ['<b>\\n": nn.Linear(3, 1)}""")
    nb.fail("for net in models.values(): y = net(torch.ones(3, device=device))")
    nb.fix()
    nb.assert_lasting("assert not y.is_cpu")


MISMATCH = "torch.ones(2) + torch.ones(2, device=device)"
EXTREMES = {
    "cycle": ("loop = [torch.ones(2)]; loop.append(loop)", "torch.cat([torch.ones(2, device=device), loop[0]]), loop"),
    "deep nesting": ("deep = [torch.ones(2)]\nfor _ in range(100_000): deep = [deep]", f"{MISMATCH}, deep"),
    "huge message": (
        "text = 'Expected all tensors to be on the same device ' + 'x ' * 5_000_000",
        "raise RuntimeError(text)",
    ),
    "long cell": ("pass", "".join(f"v{n} = {n}\n" for n in range(10_000)) + MISMATCH),
    "deep traceback": (
        f"sys.setrecursionlimit(3000)\ndef down(n):\n    return down(n - 1) if n else {MISMATCH}",
        "down(1000)",
    ),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_extremes_get_a_card_and_a_map(nb, name):
    setup, failing = EXTREMES[name]
    nb.ok("%xmode Minimal")
    nb.ok(setup)
    assert nb.fail(failing)["kind"] == "mismatch"
    assert nb.ok("%torchdevice").text


NEIGHBOURS = {
    "autoreload": "%load_ext autoreload\n%autoreload 2",
    "lovely_tensors": "import lovely_tensors; lovely_tensors.monkey_patch()",
    "rich": "import rich.traceback; rich.traceback.install()",
    "handler": "get_ipython().set_custom_exc((Exception,), lambda shell, *info, **_: shell.showtraceback(info))",
}


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_it_lives_beside(nb, name):
    if why := unsuited("any", NEIGHBOURS[name]):
        pytest.skip(why)
    nb.ok(NEIGHBOURS[name])
    nb.ok("model, x = nn.Linear(3, 1).to(device), torch.ones(3)")
    assert nb.fail("y = model(x)")["culprits"][0]["name"] == "x"
    nb.fix()
    assert nb.value("y.device.type") == DEVICE
