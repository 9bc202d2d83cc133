# %%
import numpy as np
import torch
import torch.nn as nn

np.random.seed(1)
torch.manual_seed(1)

if torch.cuda.is_available():
    device = "cuda"
elif torch.backends.mps.is_available():
    device = "mps"
else:
    device = "cpu"

# %%
demand = 50 + 10 * np.sin(np.arange(60) / 3) + np.random.randn(60)
mu, sigma = demand.mean(), demand.std()
scaled = (demand - mu) / sigma

LOOKBACK = 4
X = np.array([scaled[i : i + LOOKBACK] for i in range(len(scaled) - LOOKBACK)])[..., None]
y = scaled[LOOKBACK:, None]

X_train = torch.from_numpy(X[:44]).float().to(device)
y_train = torch.from_numpy(y[:44]).float().to(device)
X_test = torch.tensor(X[44:], dtype=torch.float32, device=device)
y_test = torch.tensor(y[44:], dtype=torch.float32, device=device)


# %%
class DemandLSTM(nn.Module):
    def __init__(self, hidden_size):
        super().__init__()
        self.hidden_size = hidden_size
        self.lstm = nn.LSTM(1, hidden_size, batch_first=True)
        self.linear = nn.Linear(hidden_size, 1)

    def forward(self, x):
        # start every window from a blank state
        h0 = torch.zeros(1, x.size(0), self.hidden_size).to(x.device)
        c0 = torch.zeros(1, x.size(0), self.hidden_size).to(x.device)
        out, _ = self.lstm(x, (h0, c0))
        return self.linear(out[:, -1, :])


# %%
model = DemandLSTM(8)
model = model.to(device)
loss_fn = nn.MSELoss()
optimiser = torch.optim.Adam(model.parameters(), lr=0.05)

# %%
hist = np.zeros(4)
for t in range(4):
    loss = loss_fn(model(X_train), y_train)
    hist[t] = loss.item()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

# %%
model.eval()
with torch.no_grad():
    test_pred = model(X_test)
    test_loss = loss_fn(test_pred, y_test).item()
predicted = test_pred.cpu().numpy() * sigma + mu
actual = y_test.cpu().numpy() * sigma + mu
rmse = np.sqrt(np.mean((predicted - actual) ** 2))

# %%
# roll the forecast forward
window = list(scaled[-LOOKBACK:])
for _ in range(3):
    seq = torch.FloatTensor(window[-LOOKBACK:]).view(1, -1, 1)
    seq = seq.to(device)
    with torch.no_grad():
        window.append(model(seq).item())

result = {"hist": hist.tolist(), "test": test_loss, "rmse": float(rmse), "forecast": window[-3:]}
