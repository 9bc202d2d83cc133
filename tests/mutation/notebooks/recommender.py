# %%
import numpy as np
import torch
from torch import nn

rng = np.random.default_rng(16)
torch.manual_seed(16)
compute_device = torch.device("cpu")
if torch.backends.mps.is_available():
    compute_device = torch.device("mps")
if torch.cuda.is_available():
    compute_device = torch.device("cuda")

# %%
n_users, n_items = 6, 9
ratings = np.column_stack([rng.integers(n_users, size=40), rng.integers(n_items, size=40), rng.integers(1, 6, size=40)])
titles = np.array([f"film {i}" for i in range(n_items)])


def minibatches(rows, size):
    for start in range(0, len(rows), size):
        chunk = torch.from_numpy(rows[start : start + size])
        yield chunk[:, 0].to(compute_device), chunk[:, 1].to(compute_device), chunk[:, 2].float().to(compute_device)


# %%
class MatrixFactorization(nn.Module):
    def __init__(self, popularity, factors=3):
        super().__init__()
        self.users = nn.Embedding(n_users, factors)
        self.items = nn.Embedding(n_items, factors)
        self.register_buffer("popularity", popularity)

    def forward(self, user, item):
        return 3 + (self.users(user) * self.items(item)).sum(-1) + 0.1 * self.popularity[item]


counts = torch.from_numpy(np.bincount(ratings[:, 1], minlength=n_items)).float()
mf = MatrixFactorization(counts.log1p())
mf = mf.to(compute_device)
optimizer = torch.optim.Adagrad(mf.parameters(), lr=0.2)

# %%
mse = []
for user, item, stars in minibatches(ratings[:32], 8):
    unseen = torch.randint(n_items, item.shape, device=item.device)
    loss = (mf(user, item) - stars).pow(2).mean() + 0.05 * mf(user, unseen).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    mse.append(loss.item())

# %%
errors = torch.empty(0, device=compute_device)
with torch.no_grad():
    for user, item, stars in minibatches(ratings[32:], 4):
        errors = torch.cat([errors, (mf(user, item) - stars).abs()])
median_error = np.median(errors.cpu())


# %%
def recommend(user_id, k=3):
    candidates = torch.arange(n_items).to(compute_device)
    who = torch.tensor([user_id] * n_items, device=compute_device)
    return mf(who, candidates).topk(k).indices.cpu().numpy()


top = recommend(2)
print(titles[top])
result = {"mse": mse, "median": float(median_error), "top": top.tolist()}
