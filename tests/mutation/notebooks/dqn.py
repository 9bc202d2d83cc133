# %%
import random
from collections import deque

import numpy as np
import torch
import torch.nn as nn

random.seed(5)
torch.manual_seed(5)


# %%
class Corridor:
    """Walk right to reach the goal."""

    def reset(self):
        self.position = 0
        return self.observe()

    def observe(self):
        return np.eye(4, dtype=np.float32)[self.position]

    def step(self, action):
        self.position = max(0, self.position + (1 if action else -1))
        done = self.position == 3
        return self.observe(), 1.0 if done else -0.1, done


# %%
def build_q_network():
    return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))


class Agent:
    def __init__(self, gamma=0.9, epsilon=0.4):
        backend = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        self.device = torch.device(backend)
        self.gamma, self.epsilon = gamma, epsilon
        self.memory = deque(maxlen=100)
        self.online = build_q_network().to(self.device)
        self.target = build_q_network().to(self.device)
        self.optimizer = torch.optim.RMSprop(self.online.parameters(), lr=0.01)
        self.sync()

    def sync(self):
        self.target.load_state_dict(self.online.state_dict())

    def act(self, state):
        if random.random() < self.epsilon:
            return random.randrange(2)
        state = torch.from_numpy(state).unsqueeze(0).to(self.device)
        with torch.no_grad():
            q_values = self.online(state)
        return int(np.argmax(q_values.cpu().data.numpy()))

    def replay(self, batch_size=4):
        s, a, r, s2, d = zip(*random.sample(self.memory, batch_size), strict=True)
        states = torch.FloatTensor(np.array(s)).to(self.device)
        actions = torch.LongTensor(a).unsqueeze(1).to(self.device)
        rewards = torch.tensor(r, device=self.device)
        next_states = torch.as_tensor(np.array(s2), device=self.device)
        dones = torch.tensor(d, device=self.device, dtype=torch.float32)

        q = self.online(states).gather(1, actions).squeeze(1)
        with torch.no_grad():
            goal = rewards + self.gamma * self.target(next_states).max(1).values * (1 - dones)
        loss = nn.functional.smooth_l1_loss(q, goal)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()


# %%
env, agent = Corridor(), Agent()
td_errors = []

# %%
for _episode in range(3):
    state = env.reset()
    for _ in range(6):
        action = agent.act(state)
        next_state, reward, done = env.step(action)
        agent.memory.append((state, action, reward, next_state, done))
        state = next_state
        if len(agent.memory) >= 4:
            td_errors.append(agent.replay())
        if done:
            break
    agent.sync()

# %%
q_table = agent.online(torch.eye(4, device=agent.device)).detach().cpu().numpy()
result = {"td": td_errors, "q": q_table.ravel().tolist()}
