"""einops. Checked against 0.8. Its functions give a tensor for a tensor, and an array for an array."""

import torch
from tracing import is_known, meet, new_array, surely, unknown


def _family(module, name):
    return torch.nn.Flatten if name in ("Rearrange", "Reduce") else None


def rearrange(tensor, *_, **__):
    """The result may be a view, or else a copy."""
    if surely(isinstance(tensor, (list, tuple))):
        tensor = torch.stack(tensor) if surely(torch.is_tensor(tensor[0])) else tensor[0]
    if not is_known(tensor):
        return unknown()(tensor)
    return new_array(rank=0) if surely(not torch.is_tensor(tensor)) else tensor.squeeze()


repeat = reduce = rearrange


def einsum(*operands):
    return rearrange(meet(operands).clone() if surely(torch.is_tensor(operands[0])) else unknown()(*operands))
