"""Seeded programs that train, count and collect in loops and functions, and that fail in some iteration."""

import random
from textwrap import indent

SETUP = """
import itertools, math
from torch.utils.data import DataLoader, TensorDataset
from tqdm import tqdm, trange
torch.manual_seed(0)
X, Y = torch.randn(12, 3), torch.randn(12, 1)
model = nn.Linear(3, 1).to(device)
opt = torch.optim.{optimizer}
schedule = torch.optim.lr_scheduler.StepLR(opt, 2, 0.9)
good, stray = torch.ones(3).to(device), torch.full((3,), 2.0)
w, average = torch.zeros(3).to(device).requires_grad_(), torch.zeros(3).to(device)
log, table, ticks = [], {{"n": 0}}, [0]
norm, batch = nn.BatchNorm1d(3).to(device), X.to(device)
rows, names = list(X.split(4)), dict(a=1, b=2, c=3)
stream, counter = iter(range(10, 13)), (n * n for n in itertools.count())
loader, shuffled = DataLoader(TensorDataset(X, Y), 4), DataLoader(TensorDataset(X, Y), 4, shuffle=True)
samples = DataLoader(list(zip(X, Y)), 4, shuffle=True, generator=torch.Generator())
def is_due(tick):
    return len(log) >= tick
def train():
    opt.zero_grad()
    model(good).pow(2).sum().backward()
    opt.step()
"""
OPTIMIZERS = """
SGD(model.parameters(), 0.01, momentum=0.9)
AdamW(model.parameters(), 0.01, weight_decay=0.1)
"""
# Each binds `{v}` to a number, or to something that `{n}` makes one of.
LOOPS = """
for {v} in range(3): | {v}
for {v} in range(len(X) - 2, 0, -4): | {v}
for {v} in trange(2, disable=True): | {v}
for {v} in tqdm(range(1, 4), disable=True): | {v}
for {v} in [0.5, 0.25]: | {v}
for {v} in ("train", "valid"): | len({v})
for {v} in rows: | {v}.sum().item()
for {v} in X.split(5): | {v}.sum().item()
for {v}, {v}2 in names.items(): | {v}2
for {v}, {v}2 in enumerate(rows, 1): | {v} + {v}2.sum().item()
for {v}, {v}2 in zip(rows, range(9)): | {v}.sum().item() + {v}2
for {v}, {v}2 in loader: | {v}.sum().item()
for {v}, ({v}2, {v}3) in enumerate(tqdm(loader, disable=True)): | {v} + {v}3.sum().item()
for {v}, {v}2 in shuffled: | len({v})
for {v}, {v}2 in samples: | 1
for {v} in stream: | {v}
for {v}, {v}2 in enumerate(stream): | {v} * {v}2
for {v}, {v}2 in zip(range(2), counter): | {v}2
for {v} in [1, 1, 2]: | {v}
for _ in range(2): | 1
while len(log) < 7: | len(log)
"""
WORK = """
train()
train(); schedule.step()
opt.zero_grad(); loss = model(good * {n}).sum(); loss.backward(); opt.step()
model(good).sum().backward()
opt.step(); opt.zero_grad()
(w * good).sum().backward(); w.data -= 0.1 * w.grad; w.grad = None
average.mul_(0.5).add_(good)
table["n"] += {n}
ticks[0] += 1
norm(batch * {n})
total += {n}
total = total * 0.5 + 1
kept.append({n})
log.append(next(counter))
log.append(torch.rand(1).item())
if len(log) % 4 == 3: continue
if len(log) > 20: break
"""
FAULTS = """
log.append(model(stray).item())
log.append(model(good).detach().numpy().item())
total += (good * stray).sum().item()
out = model(torch.ones(3) * {n}); kept.append(out.item())
average *= 0.9; average += stray
average.mul_(0.9).add_(stray)
sums += good * {n}
kept.append(float(np.mean(np.array(average))))
extra = torch.randn(3); log.append((extra + good).sum().item())
opt.zero_grad(); out = model(good); loss = (out - Y[0]).pow(2).sum(); loss.backward(); opt.step()
log.append(model(torch.tensor([1.0, 2.0, next(counter)])).item())
log.append((norm(batch + {n}) - X).pow(2).sum().item())
"""
GUARDS = """
{line}
{line}
if is_due({tick}):\\    {line}
if len(log) < {tick}:\\    ticks[0] += 1\\else:\\    {line}
try:\\    {line}\\except KeyError:\\    pass
with torch.enable_grad():\\    ticks[0] += 2\\    {line}
"""
CALLS = """
result = {f}()
log.append({f}())
table["n"] += 2 * {f}()
print({f}())
"""
OUTCOME = """[
    *(x for t in (*model.parameters(), *norm.buffers(), w, average, sums) for x in t.detach().cpu().flatten().tolist()),
    *(float(x) for x in (*log, *kept, total, table["n"], ticks[0], schedule.last_epoch, next(counter), *stream)),
]"""


def stopped_program(seed):
    """The two cells of one program, of which the second fails."""
    draw = random.Random(seed)

    def line_of(table, **more):
        return draw.choice(table.strip().splitlines()).format(**more).replace("\\", "\n")

    def work(number, is_in_a_loop):
        lines = (line_of(WORK, n=number) for _ in range(draw.randint(0, 2)))
        return [line for line in lines if is_in_a_loop or not line.startswith("if")]

    def block(shapes, number="1", is_in_a_loop=False):
        shape, *inner = shapes or [None]
        if shape == "loop":
            header, own = line_of(LOOPS, v=f"v{len(inner)}").split(" | ")
            middle = [header, indent("\n".join([f"log.append({own})", *block(inner, own, True)]), "    ")]
        elif shape == "function":
            body = ["global average", "total, kept, sums = 0, [], torch.zeros(3)", *block(inner)]
            body += ["return total + sum(kept) + sums.sum().item()"]
            decorator = draw.choice(["", "", "@torch.enable_grad()\n"])
            definitions.append(f"{decorator}def f{len(inner)}():\n" + indent("\n".join(body), "    "))
            middle = [line_of(CALLS, f=f"f{len(inner)}")]
        else:
            middle = [line_of(GUARDS, line=line_of(FAULTS, n=number), tick=draw.randint(1, 5))]
        return [*work(number, is_in_a_loop), *middle, *work(number, is_in_a_loop)]

    definitions = []
    shapes = [draw.choice(["loop", "loop", "function"]) for _ in range(draw.randint(1, 3))]
    failing = "\n".join(block(shapes))
    starts = "total, kept, sums = 0, [], torch.zeros(3)"
    setup = SETUP.format(optimizer=line_of(OPTIMIZERS)) + "\n".join(definitions)
    return [f"{setup}\n{starts}", failing] if draw.random() < 0.7 else [setup, f"{starts}\n{failing}"]
