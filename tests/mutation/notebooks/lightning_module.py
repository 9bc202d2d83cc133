# %%
import lightning as L
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(7)

# %%
features = torch.randn(32, 6) * 3 + 1
targets = (features[:, 0] > features[:, 1]).long()
loader = DataLoader(TensorDataset(features, targets), batch_size=16)


# %%
class LitClassifier(L.LightningModule):
    def __init__(self, mean, lr=0.05):
        super().__init__()
        self.lr = lr
        self.register_buffer("mean", mean)
        self.hidden = nn.ModuleList(nn.Linear(6, 6) for _ in range(2))
        self.out = nn.Linear(6, 2)
        self.seen = []

    def forward(self, x):
        x = x - self.mean
        for layer in self.hidden:
            x = F.relu(layer(x))
        return self.out(x)

    def training_step(self, batch, batch_idx):
        x, y = batch
        jitter = 0.1 * torch.randn(x.shape, device=self.device)
        return F.cross_entropy(self(x + jitter), y, weight=torch.tensor([1.0, 1.5]).to(self.device))

    def validation_step(self, batch, batch_idx):
        self.seen.append(self(batch[0]).softmax(1)[:, 1].cpu())

    def on_validation_epoch_end(self):
        self.confidence = float(torch.cat(self.seen).numpy().mean())
        self.seen.clear()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.lr)


# %%
lit = LitClassifier(features.mean(0))
trainer = L.Trainer(
    max_epochs=2, accelerator="auto", devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False
)
trainer.fit(lit, loader, loader)

# %%
# the trainer leaves the model on the CPU
device = trainer.strategy.root_device
lit.to(device)
logits = lit(features[:4].to(device))
result = {"confidence": lit.confidence, "logits": logits.flatten().tolist()}
