"""A move and its undo keep every value and every tie. These run in a kernel, which has the accelerator."""

from pathlib import Path

import pytest

from tests.support.machine import DEVICE


def test_random_object_graphs_survive_a_move_and_its_undo(kernel):
    kernel.check(f"sys.path.append({str(Path(__file__).parents[1])!r})")
    kernel.check(f"from tests.support.graphs import check_moves; check_moves('{DEVICE}:0')")


def test_layers_in_many_nested_blocks_are_registered_with_a_few_searches_of_the_heap(nb):
    nb.ok("""
        class Block(nn.Module):
            def __init__(self, *inner):
                super().__init__()
                self.first = nn.Linear(2, 2)
                self.rest = [nn.Linear(2, 2), *inner]

            def forward(self, x):
                x = self.first(x)
                for layer in self.rest:
                    x = layer(x)
                return x

        model = nn.Sequential(*[Block(Block()) for _ in range(20)]).to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
    """)
    nb.fail("y = model(torch.ones(2, device=device))")
    nb.check("import gc; _searches, _get = [], gc.get_objects; gc.get_objects = lambda: _searches.append(1) or _get()")
    nb.fix()
    assert nb.value("len(_searches)") <= 3
    assert nb.value("[weight.device.type for weight in model.parameters()]") == [DEVICE] * 160
    trained = "optimizer.param_groups[0]['params']"
    assert nb.value(f"sorted(map(id, {trained})) == sorted(map(id, model.parameters()))")
    assert not nb.undo().error
    assert nb.value(f"[len({trained}), type(model[0].rest[1].rest).__name__]") == [40, "list"]
    assert nb.value("model[0].rest[1].rest[0].weight.device.type") == "cpu"


def test_every_tensor_of_a_long_list_is_made_a_leaf(nb):
    nb.ok("weights = [torch.ones(2, requires_grad=True).to(device) for _ in range(40)]")
    nb.fail("optimizer = torch.optim.SGD(weights, lr=0.1)")
    nb.fix()
    nb.check("assert all(weight.is_leaf and not weight.is_cpu for weight in weights)")


@pytest.mark.skipif(DEVICE != "mps", reason="only mps lacks float64")
def test_every_tensor_of_a_long_list_is_narrowed_and_widened_again(nb):
    nb.ok("torch.set_default_dtype(torch.float64)\nrows = [torch.ones(2) for _ in range(40)]")
    nb.fail("moved = [row.to(device) for row in rows]")
    nb.fix()
    nb.check("assert all(row.dtype == torch.float32 for row in rows)")
    assert not nb.undo().error
    nb.check("assert all(row.dtype == torch.float64 for row in rows)")
