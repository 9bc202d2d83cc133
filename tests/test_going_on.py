"""A click does the work exactly once: generated programs fail in some iteration, and end as they do on the CPU."""

import os
import sys
from collections import Counter

import pytest

from tests.support.machine import DEVICE, unsuited
from tests.support.shell import fresh_runner
from tests.support.stopped_programs import OUTCOME, stopped_program

HEAD = f"import numpy as np, torch\nfrom torch import nn\ndevice = torch.device({DEVICE!r})"
CARD = "__import__('jupyter_torchdevice').last_diagnosis()"


def fate_of(seed):
    """One of: works, one click, more clicks, stops, wrong."""
    cells = stopped_program(seed)
    with fresh_runner(DEVICE, "", "") as shell:
        shell.check(f"names = {{}}; exec({HEAD.replace(DEVICE, 'cpu') + chr(10) + chr(10).join(cells)!r}, names)")
        expected = shell.value(f"eval({OUTCOME!r}, names)")
        for number, cell in enumerate(["%load_ext jupyter_torchdevice", HEAD, *cells]):
            error = shell.run(cell, f"cell-{number}").error
        clicks = 0
        while error:
            fixes = shell.value(f"{CARD} and {CARD}.to_dict()['fixes']")
            if not fixes or not fixes[0]["rerun"] or clicks == 3:
                return "stops"
            error, clicks = shell.run("%torchdevice fix", "click").error, clicks + 1
        is_right = shell.value(OUTCOME) == pytest.approx(expected, rel=1e-4, abs=1e-5)
    return ("works", "one click", "more clicks")[min(clicks, 2)] if is_right else "wrong"


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_a_run_that_goes_on_gives_the_numbers_of_one_that_never_stopped(first):
    fates = {seed: fate_of(seed) for seed in range(first, first + 20)}
    assert [seed for seed, fate in fates.items() if fate == "wrong"] == []
    assert [*fates.values()].count("one click") >= 12


TRAINING = """
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
X, Y = torch.randn(12, 3), torch.randn(12, 1)
model = nn.Linear(3, 1).to(device)
opt = torch.optim.Adam(model.parameters())
seen = []
def step(x=X, y=Y):
    opt.zero_grad()
    (model(x.to(device)) - y.to(device)).pow(2).mean().backward()
    opt.step()
def steps():
    return int(opt.state[model.bias]["step"])
def fit(epochs):
    for epoch in range(epochs):
        step()
    return model(X.to(device)).detach().numpy()
"""


def test_a_function_that_fails_in_its_last_line_does_not_train_again(nb):
    nb.ok(TRAINING)
    assert nb.fail("preds = fit(10)")["fixes"][0]["button"] == "Fix and go on"
    nb.fix()
    assert nb.value("[steps(), len(preds), '__go_on__' in globals()]") == [10, 12, False]
    nb.undo()
    assert nb.fail("fit(1)")["kind"] == "host-conversion"


def test_the_ninth_epoch_goes_on_with_its_plot_and_then_the_tenth(nb):
    nb.ok(f"{TRAINING}import matplotlib.pyplot as plt")
    nb.fail("""
        %%time
        for epoch in range(10):
            step()
            if epoch >= 8:
                plt.plot(Y)
                plt.plot(model(X.to(device)).detach())
                seen.append(len(plt.gca().lines))
                plt.show()
    """)
    nb.fix()
    assert nb.value("[steps(), seen]") == [10, [2, 2]]


def test_a_function_in_a_file_goes_on_with_its_own_variables_moved(nb):
    (nb.kernel.folder / "helper.py").write_text(
        "import torch\n@torch.no_grad()\ndef run(model, rows, into):\n    total = torch.zeros(1)\n"
        "    for row in rows:\n        into.append(torch.is_grad_enabled())\n"
        "        total += model(row)\n    return total\n"
    )
    nb.ok(f"{TRAINING}import helper")
    nb.fail("total = helper.run(model, X.to(device), seen)")
    nb.fix()
    nb.check("assert seen == [False] * 12 and torch.allclose(total, model(X.to(device)).sum())")


# No batch of this loader can be found among its data set's rows.
SCALED = """
collate = lambda rows: [torch.stack(column) * 2 for column in zip(*rows)]
loader = DataLoader(list(zip(X, Y)), 4, shuffle=True, collate_fn=collate)
"""


def test_an_evaluation_that_goes_on_leaves_later_shuffles_as_they_were(nb):
    nb.ok(f"{TRAINING}data = TensorDataset(X, Y)\nplain = DataLoader(data, 4)")
    nb.fail("""
        torch.manual_seed(1)
        for epoch in range(2):
            for x, y in DataLoader(data, 4, shuffle=True):
                step(x, y)
                seen.append(x[0, 0].item())
            for x, y in plain:
                model(x)
    """)
    nb.fix()
    nb.assert_lasting(f"assert seen == {nb.value('seen')}")


def test_a_loader_whose_order_is_lost_starts_again_and_its_first_iteration_counts_once(nb):
    nb.ok(f"{TRAINING}{SCALED}count = 0")
    nb.fail("""
        for epoch in range(2):
            for x, y in loader:
                count += 1
                firsts = x[:, 0].tolist()
                out = model(x)
                seen += firsts
    """)
    nb.fix()
    nb.check("assert count == 6 and sorted(seen) == sorted((X[:, 0] * 2).tolist() * 2)")


OWN_DATA = """
class Rows(torch.utils.data.Dataset):
    def __init__(self):
        self.pictures, self.targets = np.random.default_rng(0).random((40, 3)), list(range(8)) * 5
    def __len__(self):
        return 40
    def __getitem__(self, row):
        return torch.tensor(self.pictures[row]).float() * 2 + torch.rand(()), self.targets[row]
"""


@pytest.mark.parametrize("failing_step", [1, 5])
@pytest.mark.parametrize(
    "loader",
    [
        "DataLoader(TensorDataset(X, Y), 5, shuffle=True)",
        "DataLoader(TensorDataset(X, Y), 5, shuffle=True, drop_last=True)",
        "DataLoader(list(zip(X, Y)), 4, shuffle=True, generator=torch.Generator().manual_seed(3))",
        "DataLoader(torch.utils.data.Subset(Rows(), range(4, 36)), 8, shuffle=True)",
    ],
)
@pytest.mark.alternating
def test_a_shuffled_loader_goes_on_in_the_order_that_it_had(nb, loader, failing_step):
    nb.ok(f"{TRAINING}{OWN_DATA}from tqdm import tqdm\nloader = {loader}")
    nb.fail(f"""
        for epoch in range(4):
            bar = tqdm(loader)
            for x, y in bar:
                step(x, y.view(-1, 1))
                seen += x[:, 0].tolist()
                if steps() == {failing_step}: model(x)
    """)
    nb.fix()
    nb.assert_lasting(f"assert seen == {nb.value('seen')} and steps() == {nb.value('steps()')}")


NORMALISED = """
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
X, Y = torch.randn(12, 3), torch.randn(12, 1)
G, H = X.to(device), Y.to(device)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)) for _ in range(2)])
        self.first, self.last, self.head = nn.BatchNorm1d(3), nn.BatchNorm1d(1), nn.Linear(3, 1)
    def forward(self, x, shift=0):
        x = self.first(x) + shift
        for block in self.blocks:
            x = block(x)
        return self.last(self.head(x))
model = Net().to(device)
plain = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 1), nn.BatchNorm1d(1)).to(device)
opt = torch.optim.SGD([*model.parameters(), *plain.parameters()], 0.1)
model(G * 2), plain(G * 2)
def update(loss):
    opt.zero_grad(); loss.backward(); opt.step()
def learn(x, y):
    out = model(x.to(device))
    update(nn.MSELoss()(out, y))
"""
STATE = "[float(x) for net in (model, plain) for t in net.state_dict().values() for x in t.flatten()]"
COUNTS = "[int(t) for net in (model, plain) for key, t in net.state_dict().items() if 'tracked' in key]"


def outcomes(cells, expression):
    """The value of an expression after one click, and in a run on the CPU."""
    cells = [HEAD, *cells]
    with fresh_runner(DEVICE, "", "") as shell:
        shell.check(f"names = {{}}; exec({chr(10).join(cells).replace(DEVICE, 'cpu')!r}, names)")
        for number, cell in enumerate(["%load_ext jupyter_torchdevice", *cells]):
            error = shell.run(cell, f"cell-{number}").error
        assert error and (first := shell.value(f"{CARD}.to_dict()['fixes'][0]"))["rerun"], first
        assert not shell.run("%torchdevice fix", "click").error
        return shell.value(expression), shell.value(f"eval({expression!r}, names)")


@pytest.mark.parametrize(
    "failing",
    [
        "update(F.mse_loss(model(G), Y))",
        "update((model(G) - Y).pow(2).mean())",
        "update(nn.MSELoss()(model(G) + model(G + 1), Y) + plain(G).sum())",
        "out = model(G)\nupdate((out - Y).pow(2).mean())",
        "update(model(G, X).pow(2).mean())",
        "update(plain(X).pow(2).mean())",
        "plain[1].cpu()\nupdate(plain(G).pow(2).mean())",
        "for x, y in zip(X.split(4), Y.split(4)):\n    learn(x, y)",
        "for x, y in DataLoader(TensorDataset(X, Y), 4):\n    update(F.mse_loss(model(x.to(device)), y))",
        "total = 0\nfor i in range(3):\n    total += (model(G) - (Y if i == 2 else H)).sum().item()",
    ],
)
def test_running_statistics_see_each_batch_once(failing):
    found, expected = outcomes([NORMALISED, failing], STATE)
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("data", ["TensorDataset(X, Y)", "list(zip(X, Y))"])
@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("", "learn(x, y)"),
        ("", "out = model(x.to(device))\n    update(F.mse_loss(out, y))"),
        ("", "update(model(x.to(device), x).sum())"),
        ("model.head.cpu()", "update(model(x.to(device)).sum())"),
    ],
)
@pytest.mark.alternating
def test_running_statistics_count_the_first_batch_of_a_shuffled_loader_once(data, before, body):
    cells = [f"{NORMALISED}loader = DataLoader({data}, 4, shuffle=True)\n{before}", f"for x, y in loader:\n    {body}"]
    found, expected = outcomes(cells, COUNTS)
    assert found == expected


@pytest.mark.skipif(bool(unsuited("any", "fastai")), reason="needs fastai")
def test_running_statistics_count_a_batch_once_that_failed_in_a_librarys_loop(nb):
    nb.ok("""
        from fastai.basics import DataLoaders, Learner, partial
        rows = [(torch.randn(3), torch.tensor(n % 2)) for n in range(8)]
        net, weights = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 2)), torch.ones(2)
        loaders = DataLoaders.from_dsets(rows, rows, bs=4, num_workers=0, device=device)
        learn = Learner(loaders, net, loss_func=partial(nn.functional.cross_entropy, weight=weights))
    """)
    nb.fail("learn.fit(1)")
    nb.fix()
    assert nb.value("net[0].num_batches_tracked.item()") == 2


def test_a_forward_pass_that_ran_an_unknown_number_of_times_is_not_repeated(nb):
    nb.ok(NORMALISED)
    first, second, *_ = nb.fail("total = sum(model(x).sum() for x in G.split(4)) + Y")["fixes"]
    assert first["id"] == "fix-only" and "running statistics" in second["notes"][0]


LIBRARY = "draw = eval('lambda rows=iter(torch.arange(9.0).split(3)): next(rows)')\nmodel = nn.Linear(3, 3).to(device)"


@pytest.mark.parametrize("call", ["model(draw())", "nn.functional.mse_loss(draw(), model.bias.detach())"])
def test_what_an_unread_function_gave_the_failed_call_is_used_again(call):
    found, expected = outcomes([LIBRARY, f"y = {call}"], "draw().tolist()")
    assert found == expected


def test_an_unread_function_whose_result_is_gone_is_not_called_again(nb):
    nb.ok(LIBRARY)
    first, second, *_ = nb.fail("y = draw() * model.bias")["fixes"]
    assert first["id"] == "fix-only" and "called `draw()`" in second["notes"][0]


def test_a_call_that_is_at_fault_keeps_its_own_argument_and_not_that_of_a_module_under_it(nb):
    (nb.kernel.folder / "helper.py").write_text(
        "from torch import nn\nclass Doubled(nn.Module):\n    def __init__(self):\n"
        "        super().__init__()\n        self.fc = nn.Linear(3, 1)\n"
        "    def forward(self, x):\n        return self.fc(x * 2)\n"
    )
    nb.ok("model = __import__('helper').Doubled().to(device)\nrows = torch.rand(2, 3)\nstream = iter(rows)")
    nb.fail("y = model(next(stream))")
    nb.fix()
    nb.check("assert y.equal(model(rows[0].to(device))) and next(stream).cpu().equal(rows[1].cpu())")


def test_a_second_error_in_a_run_that_went_on_goes_on_too(nb):
    nb.ok(f"{TRAINING}hidden = eval('lambda: torch.ones(3)')")
    nb.ok("""
        def loop():
            for epoch in range(4):
                step()
                if epoch == 1: model(torch.ones(3))
                if epoch == 2: model(hidden())
    """)
    nb.fail("loop()")
    assert nb.try_fix().error
    nb.fix()
    assert nb.value("steps()") == 4


@pytest.mark.parametrize(
    "loop",
    [
        f"{SCALED}for x, y in loader:\n    step(x, y)\n    model(x)",
        f"{SCALED}for x, y in loader:\n    step(x, y)\n    if steps() == 2: model(x)",
        f"{SCALED}for x, y in loader:\n    out = model(x.to(device))\n    step()\n    out - y",
        f"def predict(): return model(x.to(device))\n{SCALED}"
        "for x, y in loader:\n    step()\n    out = predict()\n    out - y",
        "rows = [1, 1, 1]\nfor x in rows:\n    step()\n    if steps() == 2: model(X)",
        "n = 3\nfor i in range(n):\n    step(); n += 1\n    model(X)",
        "for i in range(3):\n    for i in range(2):\n        if seen: model(X)\n    step(); seen.append(i)",
        "from sklearn.model_selection import KFold\nfolds = KFold(3, shuffle=True)\n"
        "for rows, _ in folds.split(X):\n    step()\n    model(X)",
        "def iteration(i):\n    step()\n    model(X)\nlist(map(iteration, range(3)))",
    ],
)
@pytest.mark.alternating
def test_where_the_rest_is_not_known_the_first_button_runs_nothing(nb, loop):
    nb.ok(TRAINING)
    first, second, *_ = nb.fail(loop)["fixes"]
    assert (first["id"], first["rerun"], first["edits"]) == ("fix-only", False, second["edits"])
    assert "optimizer steps" in second["notes"][0]
    taken = nb.value("steps()")
    nb.fix()
    assert nb.value("steps()") == taken


def test_two_buttons_with_the_same_edits_show_them_once(nb):
    nb.ok(TRAINING)
    run = nb.run("rows = [1, 1, 1]\nfor x in rows:\n    step()\n    if steps() == 2: model(X)")
    first, second, *others = nb.kernel.diagnosis()["fixes"]
    assert first["edits"] and first["edits"] == second["edits"]
    plain, html = run.shown("text/plain"), run.shown("text/html")
    assert "Makes the same edits." in plain and "Makes the same edits." in html
    about_second = plain[plain.index("  2. ") : plain.index("  3. ") if others else None]
    assert "model(X" not in about_second.partition("\n")[2]


@pytest.mark.parametrize("meddling", ["i = 0", "next(stream)"])
def test_a_loop_does_not_go_on_once_another_cell_has_changed_its_place(nb, meddling):
    nb.ok(f"{TRAINING}stream = iter(X)")
    nb.fail("for i, row in enumerate(stream):\n    seen.append(model(row))")
    nb.ok(meddling)
    assert "cannot go on" in nb.try_fix().error


def test_a_call_goes_on_after_another_cells_error_but_not_after_a_release(nb):
    nb.ok(TRAINING)
    nb.fail("fit(2)")
    nb.run("1 / 0")
    assert not nb.kernel.run("%torchdevice fix", "click").error
    nb.undo()
    nb.fail("fit(2)")
    nb.ok("%torchdevice release")
    assert "have been freed" in nb.try_fix().error
    assert nb.value("steps()") == 4


@pytest.mark.parametrize("late", [0, 1])
@pytest.mark.parametrize(
    "optimizer",
    [
        "AdamW(groups, 0.1, weight_decay=0.5)",
        "Adam(groups, 0.1, weight_decay=0.5, amsgrad=True)",
        "SGD(groups, 0.1, momentum=0.5, nesterov=True)",
        "RMSprop(groups, 0.1, alpha=0.5, momentum=0.5)",
        "Adagrad(groups, 0.1, lr_decay=0.5)",
        "NAdam(groups, 0.1)",
    ],
)
def test_an_optimizers_step_that_failed_half_way_is_finished_exactly(optimizer, late):
    cells = [
        "torch.manual_seed(0)\nlayers = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)])",
        f"layers[{1 - late}].to(device)",
        f"groups = [dict(params=layer.parameters()) for layer in layers]\nopt = torch.optim.{optimizer}",
        "def loss(): return sum(p.pow(2).sum().cpu() for p in layers.parameters())\nloss().backward(); opt.step()",
        "layers.to(device)",
        "for _ in range(2):\n    opt.zero_grad(); loss().backward()\n    opt.step()",
    ]
    weights = "torch.cat([p.flatten() for p in layers.parameters()]).tolist()"
    found, expected = outcomes(cells, weights)
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("above", "below"), [("", ", device=device"), (", device=device", "")])
def test_a_fix_for_cells_that_ran_out_of_order_holds_after_a_restart(nb, above, below):
    nb.ok(f"model = nn.Linear(3, 1).to(device)\nx = torch.ones(3{above})")
    nb.ok("pass", "middle")
    nb.ok(f"x = torch.zeros(3{below})")
    nb.fail("y = model(x)\nz = x.numpy()", "middle")
    nb.fix()
    nb.assert_lasting()


if __name__ == "__main__":  # python -m tests.test_going_on FIRST LAST
    from concurrent.futures import ThreadPoolExecutor

    seeds = range(int(sys.argv[1]), int(sys.argv[2]))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = dict(zip(seeds, pool.map(fate_of, seeds), strict=True))
    for fate, count in Counter(found.values()).most_common():
        print(count, fate, *(seed for seed in seeds if found[seed] == fate and fate not in ("works", "one click")))
