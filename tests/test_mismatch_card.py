"""What the card for a mismatch says about a model, and the order of its edits."""

import pytest

from tests.support.machine import DEVICE

SEQUENTIAL = "model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1))"
NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(2, 3), nn.Linear(3, 1)
    def forward(self, x):
        return self.head(self.body(x))
model = Net()
"""


def bystander(nb, name):
    """Return the description and the detail of one of the card's other objects."""
    nb.check("import jupyter_torchdevice; rows = jupyter_torchdevice.last_diagnosis().bystanders")
    return nb.value(f"next([row.description, row.detail] for row in rows if row.name == {name!r})")


def test_the_edit_of_the_faulty_line_comes_first(nb):
    nb.ok("offset = torch.ones(2)", "harmless so far")
    nb.ok("weights = torch.ones(2, device=device)")
    nb.ok("x = torch.ones(2)", "faulty")
    found = nb.fail("y = weights * x\nz = y + offset")
    assert [edit["cell_id"] for edit in found["fixes"][0]["edits"]] == ["faulty", "harmless so far"]


def test_a_sequential_is_listed_as_one_with_the_call_that_moved_it(nb):
    nb.ok(f"{SEQUENTIAL}\nmodel.to(device)")
    nb.fail("model(torch.ones(2))")
    description, detail = bystander(nb, "model")
    assert description == "Sequential"
    assert detail.startswith("moved by model.to(device) in cell") and detail.endswith("line 2")


@pytest.mark.parametrize(
    ("setup", "part", "why"),
    [
        (f"{NET}model.body.to(device)", "model.head", "Only a part of it was moved, by model.body.to(device) in"),
        (f"{SEQUENTIAL}.to(device)\nmodel[2] = nn.Linear(3, 5)", "model[2]", "The model was moved by .to() in"),
        (
            "body = nn.Linear(2, 3).to(device)\nmodel = nn.Sequential(body, nn.Linear(3, 5))",
            "model[1]",
            "Only a part of it was moved, by nn.Linear(2, 3).to(device) in",
        ),
    ],
)
def test_a_model_with_only_its_head_behind_is_not_said_to_be_on_the_cpu(nb, setup, part, why):
    nb.ok(f"{setup}\nx = torch.ones(2, device=device)")
    found = nb.fail("model(x)")
    assert found["summary"].startswith(f"{part} is on cpu") and found["explanation"].startswith(why)
    assert [row["device"] for row in found["culprits"] if row["name"] == "model"] == [f"cpu and {DEVICE}:0"]


def test_the_call_that_took_a_model_back_to_the_cpu_is_named(nb):
    nb.ok(f"{SEQUENTIAL}.to(device)\nx = torch.ones(2, device=device)")
    nb.ok("def save(net):\n    net.cpu()\nsave(model)")
    assert "to the CPU, by net.cpu() in save, cell" in nb.fail("model(x)")["explanation"]


def test_a_move_that_came_too_late_is_named(nb):
    nb.ok("model = nn.Linear(2, 1)\nvelocity = [torch.zeros_like(p) for p in model.parameters()]\nmodel.to(device)")
    found = nb.fail("for p, v in zip(model.parameters(), velocity):\n    v.add_(p.data)")
    assert found["explanation"].startswith("It was moved only later, by model.to(device) in")
    assert found["summary"].startswith("v is on cpu")
    assert [row["device"] for row in found["culprits"] if row["name"] == "model"] == [f"{DEVICE}:0"]
