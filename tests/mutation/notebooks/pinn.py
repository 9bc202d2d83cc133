# %%
import matplotlib.pyplot as plt
import numpy as np
import torch

torch.manual_seed(10)
torch_device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


# %%
# Solve u' = -k u with u(0) = 1, and learn k from three measurements.
class FourierNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("B", torch.randn(1, 4), persistent=False)
        self.mlp = torch.nn.Sequential(torch.nn.Linear(8, 12), torch.nn.Tanh(), torch.nn.Linear(12, 1))

    def forward(self, t):
        proj = t @ self.B
        return self.mlp(torch.hstack([torch.sin(proj), torch.cos(proj)]))


u = FourierNet()
u.to(torch_device)
k = torch.tensor([0.5], device=torch_device, requires_grad=True)

# %%
t_col = torch.linspace(0, 2, 16, device=torch_device).view(-1, 1).requires_grad_()
t_0 = torch.zeros(1, 1).to(torch_device)
u_0 = torch.ones(1, 1).to(torch_device)

t_np = np.array([[0.5], [1.0], [1.5]])
t_obs = torch.tensor(t_np).float()
u_obs = torch.exp(-1.5 * t_obs)
t_obs = t_obs.to(torch_device)
u_obs = u_obs.to(torch_device)


# %%
def residual(t):
    value = u(t)
    du = torch.autograd.grad(value.sum(), t, create_graph=True)[0]
    return du + k * value


def total_loss():
    physics = torch.mean(residual(t_col) ** 2)
    return physics + torch.mean((u(t_0) - u_0) ** 2) + torch.mean((u(t_obs) - u_obs) ** 2)


# %%
adam = torch.optim.Adam([{"params": u.parameters()}, {"params": [k], "lr": 0.1}], lr=0.01)
trace = []
for _ in range(6):
    adam.zero_grad()
    loss = total_loss()
    loss.backward()
    adam.step()
    trace.append(loss.item())

# %%
grid = torch.linspace(0, 2, 9).view(-1, 1)
with torch.no_grad():
    u_hat = u(grid.to(torch_device)).cpu()
error = torch.linalg.norm(u_hat - torch.exp(-1.5 * grid))

# %%
fig, ax = plt.subplots()
ax.plot(grid, u_hat, label="network")
ax.scatter(t_obs.cpu(), u_obs.cpu(), label="measured")
plt.close(fig)
result = {"trace": trace, "k": k.item(), "error": error.item()}
