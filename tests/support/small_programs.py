"""Seeded programs over four tensors, full of views, aliases and writes. Each line of a table is one form."""

import random

from .static import HEAD

STARTS = """
torch.ones(4)
torch.arange(4.0)
torch.ones(4, device=device)
torch.arange(4.0).to(device)
torch.from_numpy(array)
torch.full((2, 4), 3.0)[1]
"""
BINDINGS = """
{a}
{a} + {b}
{a} * 2
{a}.clone()
{a}.view(4)
{a}[:]
{a}.detach()
{a}.data
{a}.float()
{a}.contiguous()
{a}.reshape(2, 2).flatten()
{a}.chunk(1)[0]
{a}[None][torch.tensor(0)]
{a}.__getitem__(slice(None))
+{a}
{a}.add_(1)
{a} if len(array) > 2 else {b}
[{a}, {b}][1]
next(iter([{a}]))
box['k']
box.get('k')
kept.t
same({a})
(lambda x: x)({a})
functools.partial(same, {a})()
copy.copy({a})
copy.deepcopy({a})
torch.as_tensor({a})
torch.einsum('i->i', {a})
torch.broadcast_tensors({a}, torch.ones(1))[0]
torch.relu({a})
F.dropout({a}, training=False)
F.relu({a}, True)
nn.Dropout().eval()({a})
nn.ReLU(inplace=True)({a})
nn.Sequential(nn.Identity())({a})
TensorDataset({a}[None])[0][0]
"""
WRITES = """
{a} += {b}
{a}.add_({b})
{a}.mul_(2)
{a}.copy_({b})
{a}.data.add_(1)
{a}[:2] = {b}[2:]
{a}[0] += 1
{a}[{a} > 1] += 1
{a}[0], {b}[1] = 7, 8
{a}.__iadd__(1)
{a}.__setitem__(0, 5)
operator.iadd({a}, 1)
bump({a}, {b})
array[1] += 1
box['k'] = {a}
box['k'] += {a}
kept.t = {a}
kept.t -= 1
for x in ({a}, {b}): x += 1
torch.add({a}, 1, out={b})
torch.sort(-{a}, out=({a}, {a}.long()))
torch._foreach_add_([{a}], 1)
nn.init.constant_({a}, 3)
F.hardtanh({a}, 0, 2, inplace=True)
nn.Hardtanh(0, 2, True)({a})
seen.append(({a} * {b}).sum().item())
seen.append(float({a}.numpy().sum()))
"""
PRELUDE = """
import copy, functools, operator, types
import torch.nn.functional as F
from torch.utils.data import TensorDataset
array, seen, box = np.zeros(4, dtype="float32"), [], {"k": torch.zeros(4)}
kept = types.SimpleNamespace(t=torch.zeros(4))
def same(x):
    return x
def bump(x, y):
    x += y
"""
OUTCOME = "[one.tolist() for one in (p, q, r, s, array, box['k'], kept.t)] + seen"


def small_program(seed):
    """Its cells, for mps."""
    draw = random.Random(seed)

    def one_of(table):
        a, b = draw.sample("pqrs", 2)
        return draw.choice(table.strip().splitlines()).format(a=a, b=b)

    def lines(fewest, most):
        count = draw.randint(fewest, most)
        return [
            one_of(WRITES) if draw.random() < 0.55 else f"{draw.choice('pqrs')} = {one_of(BINDINGS)}"
            for _ in range(count)
        ]

    starts = [f"{name} = {one_of(STARTS)}" for name in "pqrs"]
    loop = ["for _ in range(2):", *(f"    {line}" for line in lines(1, 3))] if draw.random() < 0.5 else []
    return [HEAD, PRELUDE, "\n".join([*starts, *lines(1, 4)]), "\n".join([*loop, *lines(2, 3)])]
