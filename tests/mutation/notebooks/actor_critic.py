# %%
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.distributions import Normal

args = SimpleNamespace(seed=2, horizon=6, updates=3, gamma=0.95, lr=0.02)
args.device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
rng = np.random.default_rng(args.seed)
torch.manual_seed(args.seed)


# %%
def physics(obs, force):
    """Push a puck towards the origin."""
    moved = (obs + 0.2 * np.clip(force, -1, 1)).astype(np.float32)
    return moved, -float(np.square(moved).sum())


class ActorCritic(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.actor = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2))
        self.critic = nn.Linear(2, 1)
        self.std = torch.full((2,), 0.5).to(device)
        self.register_buffer("obs_scale", torch.tensor([0.5, 2.0]))

    def forward(self, obs):
        obs = obs * self.obs_scale
        return Normal(self.actor(obs), self.std), self.critic(obs).squeeze(-1)


policy = ActorCritic(args.device).to(args.device)
optim = torch.optim.Adam(policy.parameters(), args.lr)


# %%
def rollout():
    buffer = {
        "obs": torch.zeros((args.horizon, 2), device=args.device),
        "actions": torch.zeros((args.horizon, 2)).to(args.device),
    }
    obs, rewards = rng.normal(size=2).astype(np.float32), []
    for t in range(args.horizon):
        obs_t = torch.Tensor(obs).to(args.device)
        with torch.no_grad():
            action = policy(obs_t)[0].sample()
        buffer["obs"][t], buffer["actions"][t] = obs_t, action
        obs, reward = physics(obs, action.cpu().numpy())
        rewards.append(reward)
    return buffer, rewards


def discount(rewards):
    running, returns = 0.0, []
    for reward in reversed(rewards):
        running = reward + args.gamma * running
        returns.insert(0, running)
    return torch.tensor(returns, device=args.device)


# %%
log = {"reward": [], "explained": []}
for _ in range(args.updates):
    buffer, rewards = rollout()
    returns = discount(rewards)
    dist, values = policy(buffer["obs"])
    advantage = returns - values
    loss = -(dist.log_prob(buffer["actions"]).sum(-1) * advantage.detach()).mean() + advantage.pow(2).mean()
    optim.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
    optim.step()

    guess, truth = values.detach().cpu().numpy(), returns.cpu().numpy()
    log["explained"].append(float(1 - np.var(truth - guess) / np.var(truth)))
    log["reward"].append(sum(rewards))

# %%
result = log
