"""Copy tensors to another device, keeping their ties, their gradients and the identity of those that train."""

from collections import defaultdict
from typing import Any

import torch

from .. import private
from ..observe import read, tensors
from .transaction import Journal, Refusal


def move_tensors(moving: list[tuple[torch.Tensor, str]], journal: Journal) -> dict[int, Any]:
    """Move trainable tensors in place, so that optimizers keep them. Return copies of the others, by their ids."""
    if any(tensors.device_of(tensor) == "meta" for tensor, _ in moving):
        raise Refusal("Some of these weights are on the meta device, where they have no values to move.")
    # Two names for one tensor stay so, even if different steps move them.
    earlier = (journal.copies.get((id(tensor), device)) for tensor, device in moving)
    replacements = {id(tensor): copy for tensor, copy in filter(None, earlier)}
    for tensor, moved in _copies([pair for pair in moving if id(pair[0]) not in replacements]):
        if tensors.is_trainable(tensor):
            _swap_data(tensor, moved, journal)
        else:
            if type(moved) is not type(tensor):
                moved = moved.as_subclass(type(tensor))
            read.fields(moved).update(read.fields(tensor))  # a subclass may carry metadata there
            replacements[id(tensor)] = moved
            journal.copies[id(tensor), tensors.device_of(moved)] = tensor, moved
    return replacements


def _copies(moving: list[tuple[torch.Tensor, str]]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Return each tensor with its copy on its device. Tensors that shared a storage share its copy."""
    groups = defaultdict(list)
    copies = []
    with private.no_torch_function():
        for tensor, device in moving:
            blocks = tensors.storages(tensor)
            plain = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
            shareable = plain and tensor.is_leaf and len(blocks) == 1 and blocks[0][0]
            memory = (blocks[0], tensor.device, tensor.dtype) if shareable else id(tensor)
            groups[memory, device].append(tensor)
        for (_, device), group in groups.items():
            sources = [tensor.detach() if tensors.is_trainable(tensor) else tensor for tensor in group]
            if len(group) == 1:
                copies.append((group[0], sources[0].to(device)))
                continue
            whole = sources[0].as_strided([tensors.size_of(group[0]) // group[0].element_size()], [1], 0).to(device)
            for view in group:
                copies.append((view, whole.as_strided(view.shape, view.stride(), view.storage_offset()).detach()))
    return copies


def _swap_data(tensor: torch.Tensor, data: torch.Tensor, journal: Journal) -> None:
    """Give a tensor new data in place, and move its gradient to the same device."""

    def put(data: torch.Tensor, gradient: torch.Tensor | None) -> None:
        with private.no_torch_function():
            tensor.grad = None
            tensor.data = data
            tensor.grad = gradient

    with private.no_torch_function():
        old_data, old_gradient = tensor.data, tensor.grad
        gradient = None if old_gradient is None else old_gradient.to(data.device)
    journal.on_rollback(lambda: put(old_data, old_gradient))
    put(data, gradient)
