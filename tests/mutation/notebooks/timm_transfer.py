# %%
import numpy as np
import timm
import torch
from torch import nn


class CFG:
    seed = 21
    n_classes = 3
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


torch.manual_seed(CFG.seed)


# %%
class LeafDataset(torch.utils.data.Dataset):
    def __init__(self, n):
        self.images, self.targets = torch.rand(n, 3, 16, 16), torch.randint(CFG.n_classes, (n,))

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        return {"image": self.images[i], "target": self.targets[i]}


loaders = {split: torch.utils.data.DataLoader(LeafDataset(8), batch_size=4) for split in ("train", "valid")}

# %%
model = timm.create_model("vit_tiny_patch16_224", img_size=16, patch_size=8, embed_dim=12, depth=1).to(CFG.device)
for param in model.parameters():
    param.requires_grad = False

# %%
model.head = nn.Linear(model.num_features, CFG.n_classes).to(CFG.device)
optimizer = torch.optim.Adam(model.head.parameters(), lr=0.01)


# %%
def train_fn(model, loader, optimizer, device):
    model.train()
    total = 0
    for data in loader:
        images = data["image"].to(device, non_blocking=True)
        targets = data["target"].to(device, non_blocking=True)
        loss = nn.CrossEntropyLoss()(model(images), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total += loss.item()
    return total / len(loader)


@torch.no_grad()
def valid_fn(model, loader, device):
    model.eval()
    preds = []
    for data in loader:
        images = data["image"].to(device)
        tta = (model(images) + model(images.flip(-1))) / 2
        preds.append(tta.softmax(1).cpu().numpy())
    return np.concatenate(preds)


# %%
# %%time
train_loss = []
for _ in range(2):
    train_loss.append(train_fn(model, loaders["train"], optimizer, CFG.device))
    oof = valid_fn(model, loaders["valid"], CFG.device)

# %%
result = {"train": train_loss, "oof": oof.mean(0).tolist()}
