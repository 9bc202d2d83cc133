"""A stand-in for the libraries that the analysis does not know."""

from types import SimpleNamespace

import numpy as np
import torch
from torch import nn


class Painter:
    """It has a `.to()` and is no module, and what it gives holds no tensor."""

    def __init__(self):
        self.net = nn.Linear(2, 4)

    def to(self, device):
        self.net.to(device)
        return self

    def __call__(self, count):
        pixels = self.net(torch.ones(count, 2, device=self.net.weight.device)).detach().cpu().numpy()
        return SimpleNamespace(images=list(pixels.reshape(count, 2, 2)), steps=3)

    def paint(self, count):
        return self(count).images


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(3, 3)

    def forward(self, x):
        return self.inner(x)


class Neighbours(nn.Linear):
    def forward(self, x, links):
        return links @ super().forward(x)


def graphs():
    return [SimpleNamespace(x=torch.randn(4, 3), links=torch.eye(4), y=torch.arange(4) % 2) for _ in range(2)]


def batches():
    return [(torch.randn(4, 3), torch.randn(4, 1)) for _ in range(2)]


def blend(first, second):
    return first + second.detach()


def distance(first, second):
    return (first - second).square().mean()


def summarise(scores):
    return float(np.mean(scores.numpy()))


def width():
    return 3


def centre(array):
    array -= array.mean()
    return array.std()


def fit(model, loader):
    for x, _ in loader:
        model(x).sum().backward()


def encode():
    return {"input": torch.ones(2, 3)}


@torch.no_grad()
def agreement(scores, labels, weights=None):
    hits = scores.argmax(1) == labels
    return (hits if weights is None else hits * weights).float().mean()


class Meter:
    def update(self, scores, labels):
        self.error = (scores - labels).abs().mean()

    def __call__(self, batch, scores):
        return (scores - batch["target"]).abs().mean()
