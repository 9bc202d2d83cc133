# %%
from collections import defaultdict

import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(14)
DEVICE = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"

# %%
all_masks = (F.avg_pool2d(torch.randn(12, 1, 10, 10), 3, stride=1) > 0).float()
all_scans = all_masks + 0.3 * torch.randn_like(all_masks)
train_batches = list(zip(all_scans[:8].split(4), all_masks[:8].split(4), strict=True))


# %%
class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.downs = nn.ModuleList([nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 4, 3, stride=2, padding=1)])
        self.up = nn.ConvTranspose2d(4, 4, 2, stride=2)
        self.final_conv = nn.Conv2d(8, 1, 1)

    def forward(self, x):
        skips = []
        for down in self.downs:
            x = down(x).relu()
            skips.append(x)
        return self.final_conv(torch.cat((skips[0], self.up(x)), dim=1))


class EdgeLoss(nn.Module):
    def __init__(self):
        super().__init__()
        laplacian = torch.tensor([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
        self.register_buffer("kernel", laplacian.view(1, 1, 3, 3))

    def forward(self, logits, mask):
        edges = F.l1_loss(F.conv2d(logits.sigmoid(), self.kernel), F.conv2d(mask, self.kernel))
        return F.binary_cross_entropy_with_logits(logits, mask) + 0.1 * edges


# %%
class Trainer:
    def __init__(self, model, criterion, device):
        self.device = device
        self.model = model.to(device)
        self.criterion = criterion.to(device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=0.05)
        self.history = defaultdict(list)

    def step(self, scan, mask):
        scan = scan.to(self.device)
        mask = mask.to(self.device)
        loss = self.criterion(self.model(scan), mask)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss

    def fit(self, batches, epochs):
        for _ in range(epochs):
            for scan, mask in batches:
                self.history["loss"].append(self.step(scan, mask).detach().cpu().numpy())

    @torch.no_grad()
    def predict(self, scan):
        return self.model(scan.to(self.device)).sigmoid().cpu()


trainer = Trainer(UNet(), EdgeLoss(), DEVICE)

# %%
trainer.fit(train_batches, epochs=2)


# %%
def dice(pred, truth):
    return 2 * (pred * truth).sum() / (pred.sum() + truth.sum())


score = dice(trainer.predict(all_scans[8:]), all_masks[8:])
result = {"loss": [float(value) for value in trainer.history["loss"]], "dice": score.item()}
