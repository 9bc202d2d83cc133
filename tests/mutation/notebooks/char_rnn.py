# %%
import string

import numpy as np
import torch
import torch.nn as nn

np.random.seed(17)
torch.manual_seed(17)
device = torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")

# %%
letters = string.ascii_lowercase
names = {"anna": 0, "otto": 1, "ada": 0, "bruno": 1}


def name_to_tensor(name):
    tensor = torch.zeros(len(name), 1, len(letters), device=device)
    for position, letter in enumerate(name):
        tensor[position][0][letters.find(letter)] = 1
    return tensor


# %%
class RNN(nn.Module):
    def __init__(self, n_hidden):
        super().__init__()
        self.n_hidden = n_hidden
        self.i2h = nn.Linear(len(letters) + n_hidden, n_hidden)
        self.h2o = nn.Linear(n_hidden, 2)

    def forward(self, letter, hidden):
        hidden = torch.tanh(self.i2h(torch.cat((letter, hidden), 1)))
        return self.h2o(hidden).log_softmax(1), hidden

    def blank_state(self):
        return torch.zeros(1, self.n_hidden)


rnn = RNN(8).to(device)


# %%
def read(name):
    hidden = rnn.blank_state()
    hidden = hidden.to(device)
    for letter in name_to_tensor(name):
        output, hidden = rnn(letter, hidden)
    return output, hidden


# %%
all_losses = []
for name, category in names.items():
    category_tensor = torch.tensor([category], dtype=torch.long).to(device)
    rnn.zero_grad()
    loss = nn.NLLLoss()(read(name)[0], category_tensor)
    loss.backward()
    for p in rnn.parameters():  # plain gradient descent
        p.data.add_(p.grad.data, alpha=-0.2)
    all_losses.append(loss.item())

# %%
confusion = torch.zeros(2, 2)
for name, category in names.items():
    confusion[category] += read(name)[0].exp()[0].detach().cpu()

# %%
states = np.stack([read(name)[1].cpu().detach().numpy()[0] for name in names])
result = {"losses": all_losses, "confusion": confusion.flatten().tolist(), "spread": float(states.std())}
