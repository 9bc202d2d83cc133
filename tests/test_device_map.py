import pytest

from tests.support.machine import DEVICE, REAL

GPU = f"{DEVICE}:0"
MAP = "__import__('jupyter_torchdevice').device_map().to_dict()"


def rows(found):
    return {row["name"]: row for row in found["objects"]}


def test_bytes_are_exact_and_shared_storage_counts_once(nb):
    nb.ok("""
        model = nn.Linear(4, 2, bias=False).to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=1, momentum=0.9)
        model(torch.ones(4, device=device)).sum().backward()
        optimizer.step()
        x = torch.ones(100)
        view, alias = x[:5], model
    """)
    found = nb.value(MAP)
    assert found["totals"] == {"cpu": 400, GPU: 96} and found["complete"]
    assert [(row["name"], sum(row["bytes"].values())) for row in found["objects"][:3]] == [
        ("x", 400),
        ("model", 64),
        ("optimizer", 32),
    ]
    assert (rows(found)["view"]["shares"], rows(found)["alias"]["shares"]) == ("x", "model")


def test_an_optimizer_is_said_to_hold_the_weights_only_once_their_model_is_gone(nb):
    nb.ok("""
        model = nn.Linear(512, 512, bias=False).to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        ensemble = [nn.Linear(1, 1) for _ in range(20)]
        other = torch.optim.SGD(ensemble[0].parameters(), lr=1)
    """)
    assert "still holds" not in nb.ok("%torchdevice").text
    nb.ok("del model")
    [line] = [line for line in nb.ok("%torchdevice").text.splitlines() if "still holds the weights (1 MB)" in line]
    assert line.split()[0] == "optimizer"
    assert rows(nb.value(MAP))["optimizer"]["bytes"] == {GPU: 2**20}


def test_an_error_pays_for_a_map_only_if_its_frames_hold_a_model_that_no_variable_does(nb):
    nb.ok("""
        def make():
            return nn.Sequential(nn.Linear(1024, 1024)).to(device)
        model, models = make(), {"a": make()}
    """)
    nb.check("from jupyter_torchdevice.runtime.observe import device_map as _map")
    nb.check("_maps, _build = [], _map.build_map; _map.build_map = lambda *given: _maps.append(1) or _build(*given)")
    for callee, maps in (("model[0]", 0), ("models['a']", 0), ("make()", 1)):
        nb.fail(f"{callee}(torch.ones(1024))")
        assert nb.value("len(_maps)") == maps, callee


def test_objects_are_found_under_the_names_that_the_user_would_write(nb):
    nb.ok("""
        import dataclasses
        from torch.utils.data import DataLoader, TensorDataset
        @dataclasses.dataclass(slots=True)
        class Batch: pixels: torch.Tensor
        class Agent: pass
        agent = Agent(); agent.net = nn.Linear(1, 1); agent.me = agent
        batch, parts, many = Batch(torch.ones(1)), {"a": [torch.ones(1)]}, [torch.ones(1) for _ in range(99)]
        loader = DataLoader(TensorDataset(torch.ones(8)))
    """)
    nb.ok("torch.ones(3)")
    names = set(rows(nb.value(MAP)))
    assert {name for name in names if not name.startswith("Out[")} == {
        "agent.net",
        "batch.pixels",
        "parts['a'][0]",
        "many",
        "loader",
    }
    assert len(names) == 6


def test_a_model_opens_only_where_it_is_split(nb):
    nb.ok(
        "model = nn.Sequential(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))).to(device)\nmodel.fc = nn.Linear(2, 1)"
    )
    assert rows(nb.value(MAP))["model"]["split"] == {GPU: ["model[0]"], "cpu": ["model.fc"]}
    assert "model.fc" in nb.ok("%torchdevice").shown("text/html")


def test_memory_that_no_name_holds_has_its_own_figure(nb):
    nb.ok("hidden = (lambda kept: lambda: kept)(torch.ones(2**20, device=device))")
    assert nb.value(MAP)["memory"][GPU]["unnamed"] >= 4 * 2**20


def test_unusual_tensors_do_not_trip_it(nb):
    nb.ok("""
        sparse, rows_only = torch.eye(2).to_sparse(), torch.eye(2).to_sparse_csr()
        quantized = torch.quantize_per_tensor(torch.ones(4), 0.1, 0, torch.qint8)
        meta, lazy = torch.ones(9, device="meta"), nn.LazyLinear(3)
        scripted = torch.jit.trace(nn.Linear(2, 1), torch.ones(2))
        nested = torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])
    """)
    found = {name: row["bytes"] for name, row in rows(nb.value(MAP)).items()}
    assert found.pop("rows_only")["cpu"] >= 48
    sizes = {"sparse": 40, "quantized": 4, "lazy": 0, "scripted": 12, "nested": 12}
    assert found == {"meta": {"meta": 0}} | {name: {"cpu": size} for name, size in sizes.items()}


def test_plain_data_does_not_use_up_the_budget(nb):
    nb.ok(
        "import pandas as pd\nnumbers = list(range(5_000_000))\nframe = pd.DataFrame({'a': numbers})\nx = torch.ones(1)"
    )
    nb.ok("%config TorchDevice.walk_budget = 1000")
    found = nb.value(MAP)
    assert (list(rows(found)), found["complete"]) == (["x"], True)


def test_past_its_budget_it_says_so_and_has_found_the_failing_cells_objects(nb):
    nb.ok("%config TorchDevice.walk_budget = 200")
    nb.ok("crowd = [nn.Linear(1, 1) for _ in range(500)]\nbatch = [torch.ones(3) for _ in range(20)]")
    nb.fail("batch[0] + torch.ones(3, device=device)")
    found = nb.value(MAP)
    assert not found["complete"] and rows(found)["batch"]["bytes"] == {"cpu": 240}
    assert "partial" in nb.ok("%torchdevice").shown("text/plain")


def test_a_list_of_losses_is_charged_for_its_graphs(nb):
    nb.ok("""
        model = nn.Linear(256, 256).to(device)
        losses = [model(torch.ones(1024, 256, device=device)).sum() for _ in range(20)]
    """)
    found = nb.value(MAP)
    assert rows(found)["losses"]["bytes"] == {GPU: 20 * (2**20 + 4)}
    assert rows(found)["model"]["bytes"] == {GPU: 257 * 256 * 4}
    assert "20 MB of it is the graph" in nb.ok("%torchdevice").text
    nb.ok("sum(losses).backward()")
    assert rows(nb.value(MAP))["losses"]["bytes"] == {GPU: 80}


def test_reading_a_graph_does_not_recompute_a_checkpoint(nb):
    nb.ok("""
        from torch.utils.checkpoint import checkpoint
        calls, x = [], torch.ones(3, requires_grad=True)
        y = checkpoint(lambda x: calls.append(1) or x.exp().exp(), x, use_reentrant=False)
    """)
    assert "y" in rows(nb.value(MAP)) and nb.value("calls") == [1]


def test_what_only_the_history_holds_is_named_and_can_be_released_as_the_map_says(nb):
    nb.ok("""
        kept = torch.ones(2**18, device=device)
        def work():
            scratch, view = torch.ones(2**19, device=device), kept[1:]
            1 / 0
    """)
    nb.ok("torch.ones(2**18, device=device)")
    nb.ok("_")
    nb.fail("work()")
    found = nb.value(MAP)
    assert rows(found)["the last traceback"]["bytes"] == {GPU: 2**21}
    assert found["memory"][GPU]["releasable"] == 3 * 2**20
    nb.ok(nb.ok("%torchdevice").text.split("`")[1])
    after = nb.value(MAP)
    assert list(rows(after)) == ["kept"]
    assert REAL or after["memory"][GPU]["used"] == 2**20


@pytest.mark.parametrize("local", ["1", "kept[1:]", "torch.ones(0, device=device)", "torch.ones(9, device='meta')"])
def test_a_traceback_that_holds_no_memory_of_its_own_is_not_listed(nb, local):
    nb.ok(f"kept = torch.ones(2**19, device=device)\ndef work():\n    held = {local}\n    1 / 0")
    nb.fail("work()")
    nb.fail("work()")
    assert list(rows(nb.value(MAP))) == ["kept"]
    shown = nb.ok("%torchdevice").text
    assert "kept" in shown and "traceback" not in shown


@pytest.mark.skipif(DEVICE != "mps", reason="only mps cannot say whether it has started")
def test_the_mps_allocator_is_asked_only_once_it_is_in_use_and_has_its_real_limit(nb):
    nb.ok("""
        asked, ask = [], torch.mps.driver_allocated_memory
        torch.mps.driver_allocated_memory = lambda: asked.append(1) or ask()
    """)
    nb.fail("1 / 0")
    assert GPU not in nb.value(MAP)["memory"] and not nb.value("asked")
    nb.ok("x = torch.ones(1, device=device)")
    assert nb.value(MAP)["memory"][GPU]["total"] == round(1.7 * nb.value("torch.mps.recommended_max_memory()"))
    nb.fail("raise RuntimeError('MPS backend out of memory (max allowed: 2.50 GiB).')")
    assert nb.value(MAP)["memory"][GPU]["total"] == 2.5 * 2**30
