import torch
from torch import nn
from torchsummary import summary


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)

    def forward(self, first, second):
        total = first + second
        return self.layer(total)


device = "cuda" if torch.cuda.is_available() else "cpu"
nothing = summary(Pair().to(device), [(3,), (3,)])
summary(nn.Sequential(nn.Linear(3, 2)), (3,), device="cpu")
