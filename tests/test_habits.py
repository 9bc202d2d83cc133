"""A new transfer looks like those that the notebook has, and goes where its author would put it."""

import pytest

from tests.support.static import added, diff, fixed

LOADER = """
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(4, 2, 2), torch.ones(4, 1)), 2)
        model = nn.Linear(4, 1).to(device)
"""


def test_a_line_ends_in_a_move_as_its_neighbour_does():
    assert added(f"""{LOADER}
        for x, y in loader:
            x = x.view(-1, 4)
            y = y.to(device)
            model(x) - y
    """) == ["x = x.view(-1, 4).to(device)"]


@pytest.mark.parametrize(
    ("habit", "expected"),
    [
        ("torch.ones(1).to(device)", "z = torch.zeros(4).to(device)"),
        ("torch.ones(1, device=device)", "z = torch.zeros(4, device=device)"),
    ],
)
def test_a_new_tensor_is_placed_as_the_others_are(habit, expected):
    assert added(f"""{LOADER}
        a, b = {habit}, {habit}
        z = torch.zeros(4)
        model(z)
    """) == [expected]


def test_of_two_names_for_the_device_the_nearest_in_use_is_taken():
    assert added(f"""{LOADER}
        DEV = "mps"
        for x, y in loader:
            y = y.to(DEV)
            print(device)
            model(x.flatten(1)) - y
    """) == ["x = x.to(DEV)"]


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("if on_gpu:\n        x, y = x, y.to('mps')", "+ x, y = x.to('mps'), y.to('mps')"),
        ("if on_gpu:\n        y = y.to('mps')", "+ x = x.to(next(model.parameters()).device)"),
    ],
)
def test_a_device_is_hard_coded_only_under_the_test_that_guards_the_others(loop, expected):
    setup = "import torch\non_gpu = torch.backends.mps.is_available()\nmodel = torch.nn.Linear(1, 1)"
    setup += "\nif on_gpu:\n    model.to('mps')"
    data = "loader = torch.utils.data.DataLoader([(torch.ones(1), torch.ones(1))])"
    cells = [setup, data, f"for x, y in loader:\n    {loop}\n    model(x) - y"]
    assert [line for line in diff(cells, fixed(cells)) if line[0] == "+"] == [expected]


def test_an_accuracy_is_copied_as_it_is_added_up():
    assert added(f"""{LOADER}
        import matplotlib.pyplot as plt
        history = [0] * 3
        for epoch in range(3):
            right = (model(torch.ones(2, 4, device=device)) > 0).float()
            history[epoch] += right.mean()
            history[epoch] /= 2
        plt.plot(history)
    """) == ["history[epoch] += right.mean().cpu()"]


@pytest.mark.parametrize("test", ["torch.is_tensor(t)", "isinstance(t, torch.Tensor)", "hasattr(t, 'cpu')"])
@pytest.mark.parametrize("use", ["np.sqrt(t.cpu() if {} else t)", "if not {}: np.sqrt(t)"])
def test_a_test_for_a_tensor_is_believed(test, use):
    assert not added(f"""
        t = torch.ones(2, device=device) if input() else 1.0
        {use.format(test)}
    """)


def test_a_model_that_may_have_been_loaded_gets_its_batch_from_the_loop():
    assert added(f"""{LOADER}
        try:
            model = torch.load("model.pt")
        except OSError:
            pass
        for x, y in loader:
            model(x.flatten(1))
    """) == ["x = x.to(device)"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.Tensor.numpy(x)", "torch.Tensor.numpy(x.cpu())"),
        ("Round.apply(x).numpy()", "Round.apply(x).cpu().numpy()"),
        ("prior.base_dist.sample().numpy()", "prior.base_dist.sample().cpu().numpy()"),
        (
            "T.Compose([T.Lambda(lambda v: v + x)])(x).numpy()",
            "T.Compose([T.Lambda(lambda v: v + x)])(x).cpu().numpy()",
        ),
    ],
)
def test_a_tensor_is_followed_through_a_roundabout_call(before, after):
    assert added(f"""
        import torchvision.transforms as T
        class Round(torch.autograd.Function):
            @staticmethod
            def forward(ctx, given):
                return given.round()
        x = torch.ones(2, device=device)
        prior = torch.distributions.Independent(torch.distributions.Normal(x, x), 1)
        {before}
    """) == [after]


def test_a_move_to_the_wrong_device_is_redirected_and_not_doubled():
    assert added(f"""{LOADER}
        OLD = torch.device("cpu")
        for x, y in loader:
            x, y = x.flatten(1).to(OLD), y.to(OLD)
            model(x) - y
    """) == ["x, y = x.flatten(1).to(device), y.to(device)"]


def test_a_function_follows_its_input_though_one_call_cannot_be_seen_into():
    assert added("""
        import corpus
        def one_hot(x):
            return torch.zeros(len(x), 3).scatter_(1, x[:, None], 1)
        one_hot(torch.tensor([0]))
        one_hot(torch.tensor([0], device=device))
        one_hot(corpus.first())
    """) == ["return torch.zeros(len(x), 3, device=x.device).scatter_(1, x[:, None], 1)"]
