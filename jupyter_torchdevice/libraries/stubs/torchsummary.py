"""torchsummary. Checked against 1.5."""

import torch
from tracing import effect, facts, meet, new_tensor, surely


@facts(knows_only_cuda=True)
def summary(model, input_size=None, batch_size=-1, device="cuda", **_):
    effect("random")
    is_on_cuda = torch.cuda.is_available() and not surely(device == "cpu")
    sample = new_tensor("cuda" if is_on_cuda else "cpu", dtype="float32", rank=2)
    meet(model, sample)
    sizes = input_size if surely(isinstance(input_size, list)) else [input_size]
    model(*[sample for _ in sizes])
