# %%
import matplotlib.pyplot as plt
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset, random_split

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")
print("Using", device)

# %%
# three classes: a bright stripe at the top, in the middle or at the bottom
all_labels = torch.randint(0, 3, (80,))
all_images = torch.randn(80, 1, 8, 8)
for i in range(80):
    all_images[i, 0, 3 * all_labels[i]] += 2
trainset, testset = random_split(TensorDataset(all_images, all_labels), [64, 16])
trainloader = DataLoader(trainset, batch_size=16, shuffle=True)
testloader = DataLoader(testset, batch_size=8)


# %%
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 4, 3, padding=1)
        self.bn1 = nn.BatchNorm2d(4)
        self.fc = nn.Linear(4 * 4 * 4, 3)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 2)
        return self.fc(torch.flatten(x, 1))


net = Net()
net.to(device)

# %%
class_weights = torch.tensor([1.0, 2.0, 1.0]).to(device)
criterion = nn.CrossEntropyLoss(weight=class_weights)
optimizer = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)

# %%
# %%time
losses = []
for epoch in range(2):
    running_loss = 0.0
    for data in trainloader:
        inputs, labels = data[0].to(device), data[1].to(device)
        optimizer.zero_grad()
        loss = criterion(net(inputs), labels)
        loss.backward()
        optimizer.step()
        running_loss += loss.item()
    losses.append(running_loss / len(trainloader))
    print(f"epoch {epoch + 1}: {losses[-1]:.3f}")

# %%
net.eval()
correct = 0
with torch.no_grad():
    for images, labels in testloader:
        images = images.to(device)
        labels = labels.to(device)
        _, predicted = torch.max(net(images), 1)
        correct += (predicted == labels).sum().item()

# %%
# what does the first filter respond to?
img, label = testset[0]
feature_maps = net.conv1(img.unsqueeze(0).to(device))
plt.imshow(feature_maps[0, 0].detach().cpu())
plt.title(f"class {label}")
plt.close()

# %%
kernels = net.conv1.weight.detach().cpu().numpy()
result = {"losses": losses, "correct": correct, "kernels": float(kernels.std()), "maps": feature_maps.mean().item()}
