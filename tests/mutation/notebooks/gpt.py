# %%
import math
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional as F


@dataclass
class Config:
    context: int = 8
    width: int = 16
    depth: int = 2
    device: str = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


cfg = Config()
torch.manual_seed(11)

# %%
text = "the tide comes in and the tide goes out and the boats rise and fall " * 4
alphabet = sorted(set(text))
corpus = torch.tensor([alphabet.index(ch) for ch in text])


def sample_batch(n=8):
    starts = torch.randint(len(corpus) - cfg.context - 1, (n,))
    windows = torch.stack([corpus[s : s + cfg.context + 1] for s in starts])
    x, y = windows[:, :-1], windows[:, 1:]
    x, y = x.to(cfg.device), y.to(cfg.device)
    return x, y


# %%
class Attention(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.qkv = nn.Linear(cfg.width, 3 * cfg.width)
        self.register_buffer("future", torch.ones(cfg.context, cfg.context).triu(1).bool())

    def forward(self, x):
        T = x.size(1)
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        scores = q @ k.transpose(1, 2) / math.sqrt(k.size(-1))
        self.pattern = scores.masked_fill(self.future[:T, :T], -1e9).softmax(-1)
        return self.pattern @ v


class Block(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.norm, self.attn = nn.LayerNorm(cfg.width), Attention(cfg)
        self.mlp = nn.Sequential(nn.Linear(cfg.width, 32), nn.GELU(), nn.Linear(32, cfg.width))

    def forward(self, x):
        x = x + self.attn(self.norm(x))
        return x + self.mlp(x)


# %%
class TinyGPT(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.tok = nn.Embedding(len(alphabet), cfg.width)
        self.pos = nn.Embedding(cfg.context, cfg.width)
        self.blocks = nn.ModuleList([Block(cfg) for _ in range(cfg.depth)])
        self.head = nn.Linear(cfg.width, len(alphabet))

    def forward(self, idx):
        h = self.tok(idx) + self.pos(torch.arange(idx.size(1), device=idx.device))
        for block in self.blocks:
            h = block(h)
        return self.head(h)


gpt = TinyGPT(cfg).to(cfg.device)
opt = torch.optim.AdamW(gpt.parameters(), lr=1e-2)

# %%
history = []
for _ in range(5):
    xb, yb = sample_batch()
    loss = F.cross_entropy(gpt(xb).flatten(0, 1), yb.flatten())
    opt.zero_grad(set_to_none=True)
    loss.backward()
    opt.step()
    history.append(loss.item())


# %%
@torch.no_grad()
def complete(prompt, n):
    ids = torch.tensor([[alphabet.index(ch) for ch in prompt]], dtype=torch.long, device=cfg.device)
    for _ in range(n):
        best = gpt(ids[:, -cfg.context :])[:, -1].argmax(-1, keepdim=True)
        ids = torch.cat((ids, best), dim=1)
    return ids[0].tolist()


completion = complete("the ", 4)
print("".join(alphabet[i] for i in completion))

# %%
held_out = corpus[:9].unsqueeze(0)
held_out = held_out.to(cfg.device)
perplexity = F.cross_entropy(gpt(held_out[:, :-1])[0], held_out[0, 1:]).exp().item()
patterns = [block.attn.pattern[0].detach().cpu().numpy() for block in gpt.blocks]
result = {"loss": history, "ids": completion, "ppl": perplexity, "self": [float(p.trace()) for p in patterns]}
