# ruff: noqa: F403, F405
# %%
from fastai.basics import *
from fastai.callback.progress import *

set_seed(4)

# %%
xs = torch.randn(48, 5)
ys = (xs[:, 0] + xs[:, 1] > 0).long()
items = list(zip(xs, ys, strict=True))
dls = DataLoaders.from_dsets(items[:32], items[32:], bs=16, num_workers=0, device=default_device())


# %%
class Gated(Module):
    def __init__(self, n):
        self.register_buffer("scale", torch.linspace(0.5, 1.5, n))
        self.experts = nn.ModuleList([nn.Linear(n, 8) for _ in range(2)])
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        acc = torch.zeros(len(x), 8, device=x.device)
        for expert in self.experts:
            acc = acc + expert(x * self.scale).relu()
        return self.head(acc)


def hit_rate(inp, targ):
    return np.mean(inp.argmax(1).cpu().numpy() == targ.tolist())


# %%
wgts = tensor([1.0, 2.0]).to(dls.device)
learn = Learner(dls, Gated(5), loss_func=nn.CrossEntropyLoss(weight=wgts), metrics=hit_rate)
with learn.no_bar():
    learn.fit(2, 0.05)

# %%
learn.model.eval()
probs = learn.model(xs[:3].to(dls.device)).softmax(1)
result = {"last": [float(o) for o in learn.recorder.values[-1]], "probs": probs[:, 1].tolist()}
