"""torchmetrics. Checked against 1.9. A metric is a module whose state has to be where its inputs are."""

import copy

import torch
from tracing import Model, effect, facts, harmless, meet, only_holds, surely


def _family(module, name):
    if module.startswith("utilities"):
        return None
    return meet if module.startswith("functional") else Metric


@facts(only_scores=True)
class Metric(Model):
    def __init__(self, *metrics, **_):
        super().__init__(*metrics)
        only_holds(self, metrics[0] if len(metrics) == 1 and surely(isinstance(metrics[0], list)) else metrics)

    def add_state(self, name, default, *_, **__):
        self.register_buffer(name, default)

    def update(self, *inputs, **named):
        effect("change", self)
        super().forward(*inputs, **named)

    def compute(self):
        with torch.no_grad():
            return meet(self)

    def forward(self, *inputs, **named):
        self.update(*inputs, **named)
        return self.compute()

    def clone(self, *_, **__):
        return copy.deepcopy(self)

    reset = plot = harmless
