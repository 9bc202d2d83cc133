"""torchinfo. Checked against 1.8."""

import torch
from tracing import effect, facts, new_tensor, plain, sent_to, surely


@facts(device_keyword="device")
def summary(model, input_size=None, input_data=None, *_, device=None, **__):
    effect("random")
    if device is None and input_data is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if input_data is None and input_size is None:
        return plain()
    if device is not None:
        if not surely(next(model.parameters()).device == torch.device(device)):
            model.to(device)
        input_data = new_tensor(device, rank=2) if input_data is None else sent_to(device, input_data)
    if surely(torch.is_tensor(input_data)):
        with torch.no_grad():
            model(input_data)
    return plain()
