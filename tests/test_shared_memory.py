"""Transfers that would change a result, and are not written."""

import numpy as np
import pytest
import torch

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


SHARED_ORDER = """
        import cv2, mylib, random
        order = np.arange(3)
        index = torch.from_numpy(order)
        for _ in range(3):
            {}
            torch.ones(3, device=device).index_select(0, index)
"""


@pytest.mark.parametrize(
    "call",
    [
        "np.random.default_rng().shuffle(order)",
        "random.shuffle(order)",
        "np.add.at(order, 0, 1)",
        "cv2.circle(order, (0, 0), 1, 1)",
        "mylib.refill(into=order[:2])",
        "top = mylib.largest(order)",
    ],
)
def test_a_call_that_no_table_has_may_write_to_its_arrays(call):
    assert added(SHARED_ORDER.format(call)) == ["torch.ones(3, device=device).index_select(0, index.to(device))"]


@pytest.mark.parametrize("call", ["np.save('order', order)", "mylib.model.fit(order)"])
def test_a_call_that_only_reads_an_array_lets_its_tensor_move(call):
    assert added(SHARED_ORDER.format(call)) == ["index = torch.from_numpy(order).to(device)"]


def test_a_call_that_no_table_has_may_write_to_its_tensors():
    assert added("""
        import mylib
        values = np.zeros((4, 3), np.float32)
        table = torch.from_numpy(values)
        row = table[0]
        for _ in range(3):
            count = mylib.refill(table)
            row @ torch.ones(3, device=device)
        print(values)
    """) == ["row.to(device) @ torch.ones(3, device=device)"]


def operators_that_give_views():
    """By PyTorch's own schemas, less those for sparse tensors and those that may move or copy."""
    others = "to cpu cuda pin_memory as_tensor coalesce values slice_inverse".split()
    for schema in torch._C._jit_get_all_schemas():
        name, first = schema.name.removeprefix("aten::"), schema.arguments[:1]
        is_view = first and first[0].alias_info and not first[0].alias_info.is_write and str(first[0].type) == "Tensor"
        if is_view and not name.startswith("_") and name not in others and not name.endswith("indices"):
            yield from [f"torch.{name}(whole)"] if hasattr(torch, name) else []
            yield from [f"whole.{name}()"] if callable(getattr(torch.Tensor, name, None)) else []


def test_no_view_that_pytorch_has_is_copied_before_a_write():
    source = """
        whole = torch.ones(2, 2)
        for _ in range(2):
            np.array(whole), np.array(whole)
        part = {}[0]
        part += torch.ones(2, device=device)
    """
    views = sorted(set(operators_that_give_views()))
    copied = [view for view in views if any(line.startswith("part = ") for line in added(source.format(view)))]
    assert len(views) > 50 and copied == []


@pytest.mark.parametrize(
    "made",
    [
        *(
            f"torch.from_numpy(np.{call})"
            for call in "ravel(a) expand_dims(a,0) split(a,2)[0] array(a) copy(a)".split()
        ),
        *(f"torch.from_numpy(a.astype({given}))" for given in ("np.float32", "np.float32, copy=False", "np.int8")),
        *(f"torch.{name}(a)" for name in ("tensor", "as_tensor", "Tensor", "FloatTensor")),
        "torch.as_tensor(a, dtype=torch.float16)",
        "torch.as_tensor(torch.from_numpy(a))",
        "torch.nn.Flatten()(torch.from_numpy(a))",
    ],
)
def test_a_tensor_moves_at_its_source_only_if_it_really_is_a_copy(made):
    a = np.zeros((2, 2), np.float32)
    is_view = np.shares_memory(eval(made).numpy(), a)
    [line] = added(f"""
        a = np.zeros((2, 2), np.float32)
        seen = {made}
        for k in range(2):
            a[0] = k
            seen * torch.ones(2, device=device)
    """)
    assert line.startswith("seen.to(device) *" if is_view else "seen = ")


def test_a_buffer_that_is_assigned_moves_with_its_module():
    assert added("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.table = nn.Buffer(torch.ones(4))
            def forward(self, x):
                return x + self.table[:2]
        x = torch.ones(2)
        Net().to(device)(x)
    """) == ["x = torch.ones(2, device=device)"]


@pytest.mark.parametrize("write", ["getattr(whole, 'mul_')(2)", "scale = whole.mul_; scale(2)"])
def test_a_method_writes_under_any_name(write):
    assert added(f"""
        whole = torch.ones(2)
        for _ in range(2):
            np.array(whole), np.array(whole)
        part = whole[:]
        {write}
        nn.Linear(2, 1).to(device)(part)
    """) == ["nn.Linear(2, 1).to(device)(part.to(device))"]
