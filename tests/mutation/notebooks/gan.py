# %%
import numpy as np
import torch
from torch import nn, optim

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")
Z_DIM = 4
BATCH_SIZE = 16
torch.manual_seed(999)

# %%
angles = torch.rand(48) * 6.283
ring = torch.stack([angles.cos(), angles.sin()], dim=1)
loader = torch.utils.data.DataLoader(ring, batch_size=BATCH_SIZE, shuffle=True)

# %%
G = nn.Sequential(nn.Linear(Z_DIM, 16), nn.ReLU(), nn.Linear(16, 2)).to(DEVICE)
D = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2), nn.Linear(16, 1)).to(DEVICE)
opt_G = optim.Adam(G.parameters(), lr=5e-3, betas=(0.5, 0.999))
opt_D = optim.Adam(D.parameters(), lr=5e-3, betas=(0.5, 0.999))
bce = nn.BCEWithLogitsLoss()
fixed_noise = torch.randn(32, Z_DIM, device=DEVICE)


# %%
def make_noise(n):
    return torch.randn(n, Z_DIM).to(DEVICE)


def gradient_penalty(critic, real, fake):
    eps = torch.rand(len(real), 1, device=real.device)
    blend = (eps * real + (1 - eps) * fake).requires_grad_(True)
    scores = critic(blend)
    (slope,) = torch.autograd.grad(scores, blend, torch.ones(scores.shape, device=DEVICE), create_graph=True)
    return ((slope.norm(dim=1) - 1) ** 2).mean()


# %%
G_losses, D_losses, snapshots = [], [], []
for _epoch in range(2):
    for real in loader:
        real = real.to(DEVICE)
        ones = torch.full((len(real), 1), 0.9, device=DEVICE)  # smoothed labels
        zeros = torch.zeros(len(real), 1).to(DEVICE)

        # ---- discriminator ----
        fake = G(make_noise(len(real)))
        loss_D = bce(D(real), ones) + bce(D(fake.detach()), zeros)
        loss_D += 0.1 * gradient_penalty(D, real, fake.detach())
        opt_D.zero_grad()
        loss_D.backward()
        opt_D.step()

        # ---- generator ----
        loss_G = bce(D(fake), ones)
        opt_G.zero_grad()
        loss_G.backward()
        opt_G.step()

        G_losses.append(loss_G.item())
        D_losses.append(loss_D.item())
    with torch.no_grad():
        snapshots.append(G(fixed_noise).cpu())

# %%
radii = [float(np.linalg.norm(points.numpy(), axis=1).mean()) for points in snapshots]

# %%
# walk through the latent space
steps = torch.linspace(0, 1, 5, device=DEVICE).unsqueeze(1)
path = G(fixed_noise[0] * (1 - steps) + fixed_noise[1] * steps)
path = path.detach().cpu().numpy()
result = {"G": G_losses, "D": D_losses, "radii": radii, "path": path.ravel().tolist()}
