import torch
import torchmetrics
from torchmetrics.classification import BinaryAUROC
from torchmetrics.functional import accuracy

device = torch.accelerator.current_accelerator()
scores, labels = torch.tensor([0.2, 0.9], device=device), torch.tensor([0, 1], device=device)
metric = torchmetrics.Accuracy(task="binary").to(device)
now = metric(scores, labels)
metric.update(scores, labels)
total = metric.compute()
metric.reset()
several = torchmetrics.MetricCollection([BinaryAUROC(), metric.clone()]).to(device)
by_name = several(scores, labels)
once = accuracy(scores, labels, task="binary")


class Count(torchmetrics.Metric):
    def __init__(self):
        super().__init__()
        self.add_state("total", default=torch.tensor(0))

    def update(self, labels):
        self.total += labels.sum()

    def compute(self):
        return self.total


counted = Count().to(device)(labels)
