# %%
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(3)
dev = torch.device("mps" if torch.backends.mps.is_available() else "cuda" if torch.cuda.is_available() else "cpu")

# %%
prototypes = (torch.rand(2, 16) > 0.5).float()
digits = torch.arange(48) % 2
pixels = (prototypes[digits] + 0.1 * torch.randn(48, 16)).clamp(0, 1)
batches = DataLoader(TensorDataset(pixels, digits), batch_size=16)


# %%
class ConditionalVAE(nn.Module):
    """A VAE whose decoder is told the class."""

    def __init__(self, latent: int = 2) -> None:
        super().__init__()
        self.latent = latent
        self.encoder = nn.Sequential(nn.Linear(16, 12), nn.Tanh())
        self.heads = nn.ModuleList([nn.Linear(12, latent), nn.Linear(12, latent)])
        self.decoder = nn.Sequential(nn.Linear(latent + 2, 12), nn.Tanh(), nn.Linear(12, 16), nn.Sigmoid())
        self.register_buffer("prior_mean", torch.zeros(latent))

    def encode(self, x: Tensor) -> list[Tensor]:
        hidden = self.encoder(x)
        return [head(hidden) for head in self.heads]

    def decode(self, z: Tensor, label: Tensor) -> Tensor:
        one_hot = torch.eye(2, device=z.device)[label]
        return self.decoder(torch.cat([z, one_hot], dim=1))

    def forward(self, x: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        mu, logvar = self.encode(x)
        noise = torch.randn(mu.size()).to(mu.device)
        z = mu + noise * torch.exp(0.5 * logvar)
        kl = 0.5 * (logvar.exp() + (mu - self.prior_mean) ** 2 - 1 - logvar).sum()
        return self.decode(z, label), kl

    def sample(self, n: int, label: int) -> Tensor:
        z = torch.randn(n, self.latent, device=next(self.parameters()).device)
        return self.decode(z, torch.full((n,), label))


# %%
def fit(model: nn.Module, data: DataLoader, epochs: int) -> list[float]:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    elbos = []
    for _ in range(epochs):
        for x, label in data:
            x = x.to(dev)
            reconstruction, kl = model(x, label)
            loss = F.binary_cross_entropy(reconstruction, x, reduction="sum") + kl
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            elbos.append(-loss.item() / len(x))
    return elbos


vae = ConditionalVAE().to(dev)
elbos = fit(vae, batches, epochs=2)

# %%
with torch.inference_mode():
    codes = np.concatenate([vae.encode(x.to(dev))[0].cpu() for x, _ in batches])

# %%
with torch.no_grad():
    samples = vae.sample(4, label=1).cpu()
distance = (samples - prototypes[1]).abs().mean()

# %%
# anomaly score: reconstruction error on pure noise
odd = torch.rand(3, 16)
rebuilt, _ = vae(odd.to(dev), torch.zeros(3, dtype=torch.long))
scores = F.mse_loss(rebuilt.cpu(), odd, reduction="none").mean(1)
result = {"elbo": elbos, "codes": codes.std(0).tolist(), "distance": distance.item(), "scores": scores.tolist()}
