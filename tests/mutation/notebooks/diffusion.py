# %%
import copy

import torch
import torch.nn as nn


def get_device():
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


device = get_device()
torch.manual_seed(8)

# %%
T = 6
betas = torch.linspace(0.01, 0.3, T).to(device)
alphas = 1.0 - betas
alpha_bar = torch.cumprod(alphas, dim=0)


def add_noise(x0, t, noise):
    a = alpha_bar[t].unsqueeze(1)
    return a.sqrt() * x0 + (1 - a).sqrt() * noise


# %%
def time_features(t, dim=4):
    freqs = torch.exp(-torch.arange(dim // 2, device=t.device).float())
    phase = t[:, None].float() * freqs[None]
    return torch.cat([phase.sin(), phase.cos()], dim=-1)


class Denoiser(nn.Module):
    def __init__(self, widths=(6, 16, 16)):
        super().__init__()
        self.layers = nn.ModuleList()
        for i in range(len(widths) - 1):
            self.layers.append(nn.Linear(widths[i], widths[i + 1]))
        self.final = nn.Linear(widths[-1], 2)

    def forward(self, x, t):
        h = torch.cat([x, time_features(t)], dim=1)
        for layer in self.layers:
            h = nn.functional.silu(layer(h))
        return self.final(h)


eps_model = Denoiser().to(device)
ema_model = copy.deepcopy(eps_model).requires_grad_(False)
opt = torch.optim.Adam(eps_model.parameters(), lr=1e-2)

# %%
blobs = torch.randn(64, 2) * 0.1 + torch.tensor([1.0, -1.0])
curve = []
for x0 in blobs.split(16):
    x0 = x0.to(device)
    t = torch.randint(0, T, (x0.shape[0],), device=device)
    noise = torch.randn(*x0.shape, device=device)
    loss = (eps_model(add_noise(x0, t, noise), t) - noise).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    for slow, fast in zip(ema_model.parameters(), eps_model.parameters(), strict=True):
        slow.lerp_(fast.detach(), 0.5)
    curve.append(loss.detach().cpu())
curve = torch.stack(curve).numpy()


# %%
@torch.no_grad()
def generate(model, n):
    x = torch.randn(n, 2).to(device)
    for step in reversed(range(T)):
        t = torch.full((n,), step, device=device, dtype=torch.long)
        x = (x - betas[step] / (1 - alpha_bar[step]).sqrt() * model(x, t)) / alphas[step].sqrt()
        if step > 0:
            x += betas[step].sqrt() * torch.randn(n, 2, device=x.device)
    return x.cpu()


generated = generate(ema_model, 8)

# %%
gap = torch.cdist(generated, blobs).min(dim=1).values
result = {"curve": curve.tolist(), "gap": gap.tolist()}
