"""Transfers that would change a result, and are not written."""

import pytest

from tests.support.static import added


@pytest.mark.parametrize("write", ["np.add(obs, 1, out=obs)", "obs[0] = 1", "obs[:] += 1", "np.asarray(obs).fill(1)"])
def test_a_view_of_an_array_that_is_written_later_moves_at_its_use(write):
    assert added(f"""
        obs = np.zeros(2, np.float32)
        seen = torch.from_numpy(obs)
        def advance(): {write}
        policy = nn.Linear(2, 1).to(device)
        for _ in range(3):
            policy(seen)
            advance()
    """) == ["policy(seen.to(device))"]


@pytest.mark.parametrize("view", ["votes.numpy()", "votes.detach().numpy()[:2]", "np.asarray(votes)"])
def test_an_array_stays_a_view_of_a_tensor_that_is_written_later(view):
    assert added(f"""
        votes = torch.zeros(3)
        shown = {view}
        head = torch.ones(3, device=device)
        votes += head
    """) == ["votes += head.cpu()"]


def test_no_module_moves_in_the_middle_of_a_step():
    lines = added("""
        model = nn.Linear(2, 1)
        opt = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
        def step(x):
            loss = model(x).sum()
            print(model)
            loss.backward(); print(model); opt.step()
        step(torch.ones(2))
        step(torch.ones(2, device=device))
    """)
    assert "model = nn.Linear(2, 1).to(device)" in lines


@pytest.mark.parametrize("test", ["os.path.exists('a')", "os.getenv('A') is not None", "Path('a').exists()"])
def test_what_comes_from_outside_decides_no_branch(test):
    assert added(f"""
        import os
        from pathlib import Path
        if {test}:
            mean = torch.zeros(3, device=device)
        else:
            mean = torch.ones(3)
        torch.rand(3, device=device) - mean
    """) == ["mean = torch.ones(3, device=device)"]
