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
{a} - {b}
lin({a}).detach()
lin.bias.data
lin.weight.detach()[0]
lin.state_dict()['bias']
dict(lin.named_parameters())['bias'].data
list(lin.parameters())[1].detach()
meter.total
meter.get()
meter.view
meter.buf
Pair({a}, {b}).left
Rec({a}).t
queue[0]
queue[-1]
table['x']
table.setdefault('y', {a})
getattr(kept, 't')
vars(kept)['t']
max([{a}], key=lambda t: t.sum())
sorted([{a}], key=len)[0]
list(reversed([{a}, {b}]))[0]
list(zip([{a}], [{b}]))[0][1]
next(gen({a}))
closure({a})()
{{**box}}['k']
dict(box)['k']
list(box.values())[0]
list(map(same, [{a}]))[0]
next(itertools.chain([{a}], [{b}]))
functools.reduce(lambda x, y: x, [{a}, {b}])
{a}.type(torch.float32)
{a}.expand(4)
{a}.real
{a}.requires_grad_(False)
nn.Parameter({a}, requires_grad=False)
nn.Parameter({a}).data
torch.autograd.Variable({a})
torch.where({a} > 1, {a}, {b})
torch.stack([{a}, {b}])[1]
torch.cat([{a}])
(w := {a})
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
{a}.lerp_({b}, 0.5)
{a}.addcmul_({b}, {b}, value=0.5)
{a}.zero_()
{a}.clamp_(max=2)
{a}.masked_fill_({b} > 1, 5)
{a}.index_add_(0, torch.tensor([0]), {b}[:1])
{a}.scatter_(0, torch.tensor([1]), 9)
{a}[...] = {b}
{a}.data = {a}.data + 1
{a}.data[1] = 4
{a}.data -= {b}
meter.add({a})
meter.total += {a}
meter.buf.add_({a})
meter.keep({a})
queue.append({a})
queue[0] += 1
table['x'] += {a}
table.update(x={a})
setattr(kept, 't', {a})
kept.t.add_(1)
kept.__dict__['t'] += 1
[t.add_(1) for t in ({a}, {b})]
list(map(torch.Tensor.neg_, [{a}]))
torch.Tensor.add_({a}, 1)
getattr({a}, 'mul_')(2)
torch.clamp_({a}, 1, 2)
with torch.no_grad(): lin.bias.add_({a})
lin.bias.data.copy_({a})
lin.load_state_dict({{'bias': {a}}}, strict=False)
opt.zero_grad(); lin({a}).sum().backward(); opt.step()
array *= 2
seen.append(lin({a}).sum().item())
"""
PRELUDE = """
import collections, copy, dataclasses, functools, itertools, operator, types
import torch.nn.functional as F
from torch.utils.data import TensorDataset
array, seen, box = np.zeros(4, dtype="float32"), [], {"k": torch.zeros(4)}
kept = types.SimpleNamespace(t=torch.zeros(4))
def same(x):
    return x
def bump(x, y):
    x += y
Pair = collections.namedtuple('Pair', 'left right')
@dataclasses.dataclass
class Rec:
    t: torch.Tensor
class Meter(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.zeros(4)
        self.register_buffer('buf', torch.ones(4))
    def add(self, x):
        self.total += x
    def keep(self, x):
        self.total = x
    def get(self):
        return self.total
    @property
    def view(self):
        return self.total[:]
def gen(x):
    yield x
def closure(x):
    return lambda: x
meter = Meter().to(device)
lin = nn.Linear(4, 4)
nn.init.eye_(lin.weight); nn.init.ones_(lin.bias)
lin.to(device)
opt = torch.optim.SGD(lin.parameters(), lr=0.5)
queue = collections.deque([torch.ones(4)], maxlen=3)
table = {'x': torch.ones(4)}
"""
_TENSORS = "p, q, r, s, array, box['k'], kept.t, meter.total, meter.buf, lin.bias, lin.weight, table['x'], *queue"
OUTCOME = f"[one.tolist() for one in ({_TENSORS})] + seen"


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
