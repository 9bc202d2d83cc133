# %%
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import accuracy_score, roc_auc_score
from torch import nn

np.random.seed(12)
torch.manual_seed(12)
device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"

# %%
df = pd.DataFrame({"tenure": np.random.randn(60), "spend": np.random.randn(60), "plan": np.random.randint(3, size=60)})
df["churn"] = (df.spend - df.tenure + 0.5 * df.plan > 0.5).astype(int)
train_df, test_df = df.iloc[:40], df.iloc[40:].copy()


def to_tensors(frame):
    numeric = torch.tensor(frame[["tenure", "spend"]].values, dtype=torch.float32)
    plan = torch.tensor(frame["plan"].values)
    churn = torch.tensor(frame["churn"].values, dtype=torch.float32)
    return numeric.to(device), plan.to(device), churn.to(device)


num_train, plan_train, y_train = to_tensors(train_df)
num_test, plan_test, y_test = to_tensors(test_df)


# %%
class ChurnModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.plan_embedding = nn.Embedding(3, 2)
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 1))

    def forward(self, numeric, plan):
        return self.layers(torch.cat([numeric, self.plan_embedding(plan)], 1)).squeeze(1)


model_0 = ChurnModel().to(device)
loss_fn = nn.BCEWithLogitsLoss(pos_weight=torch.tensor([1.3], device=device))
optimizer = torch.optim.Adam(params=model_0.parameters(), lr=0.05)

# %%
train_acc = []
for _ in range(5):
    y_logits = model_0(num_train, plan_train)
    loss = loss_fn(y_logits, y_train)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    train_acc.append(accuracy_score(train_df.churn, (y_logits > 0).cpu()))

# %%
model_0.eval()
with torch.inference_mode():
    y_probs = torch.sigmoid(model_0(num_test, plan_test))
auc = roc_auc_score(y_test.cpu(), y_probs.cpu())

# %%
test_df["risk"] = y_probs.cpu()
by_plan = test_df.groupby("plan").risk.mean()
result = {"accuracy": train_acc, "auc": auc, "risk": by_plan.tolist()}
