# %%
import numpy as np
import torch
from torch import nn

torch.manual_seed(15)
device = torch.device("mps" if torch.backends.mps.is_available() else "cuda" if torch.cuda.is_available() else "cpu")

# %%
y = torch.randint(2, (24,))
X = torch.rand(24, 3, 4, 4) * 0.7 + 0.3 * y.view(-1, 1, 1, 1)
X, y = X.to(device), y.to(device)

mean = torch.tensor([0.5, 0.4, 0.45]).view(3, 1, 1).to(device)
std = torch.tensor([0.2, 0.25, 0.2], device=device).view(3, 1, 1)


def normalize(batch):
    return (batch - mean) / std


def make_model():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 2))


# %%
clf = make_model().to(device)
sgd = torch.optim.SGD(clf.parameters(), lr=0.1)
for _ in range(4):
    sgd.zero_grad()
    nn.functional.cross_entropy(clf(normalize(X)), y).backward()
    sgd.step()
torch.save(clf.state_dict(), "clf.pt")

# %%
# attack a copy loaded from the checkpoint
victim = make_model()
victim.load_state_dict(torch.load("clf.pt", map_location="cpu"))
victim.to(device)
victim.eval()


# %%
def pgd(model, X, y, epsilon, steps=2):
    delta = torch.zeros(X.shape, requires_grad=True, device=X.device)
    for _ in range(steps):
        nn.functional.cross_entropy(model(normalize(X + delta)), y).backward()
        delta.data = (delta + epsilon / 2 * delta.grad.sign()).clamp(-epsilon, epsilon)
        delta.grad.zero_()
    return delta.detach()


margins = {eps: victim(normalize(X + pgd(victim, X, y, eps))).gather(1, y[:, None]).mean().item() for eps in (0.1, 0.3)}

# %%
# a targeted attack on a new image
photo = torch.rand(1, 3, 4, 4).to(device)
target = torch.LongTensor([1]).to(device)
perturbation = pgd(victim, photo, target, -0.1)
picture = np.transpose((photo + perturbation)[0].cpu().numpy(), (1, 2, 0))

# %%
activations = {}
handle = victim[1].register_forward_hook(lambda module, inputs, output: activations.update(relu=output.detach().cpu()))
victim(normalize(X))
handle.remove()
dead = np.mean(np.asarray(activations["relu"]) == 0)
result = {"margins": list(margins.values()), "picture": picture.mean((0, 1)).tolist(), "dead": float(dead)}
