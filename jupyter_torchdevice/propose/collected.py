"""Results that a loop piles up on the device."""

import ast

import torch

from ..locate.holders import Holder
from ..runtime.live import read, tensors
from ..source import changes
from .plan import Inquiry, Remedy
from .reach import moving


def collect_on_cpu(inquiry: Inquiry, device: str, missing: int) -> Remedy | None:
    """For `features.append(model(x))`, when the list already holds more than the `missing` bytes."""
    for pile in (root for root in inquiry.roots if _bytes_in(root.value, device) >= missing):
        document = pile.site.document
        if edit := [change for node in _appended(pile) for change in changes.append(document, node, ".cpu()")]:
            label, culprits = "Collect {} on the CPU", [inquiry.culprit(pile.name, pile.value)]
            return Remedy("collect-on-cpu", label, edit, moving("cpu", pile), culprits=culprits)
    return None


def _bytes_in(pile: object, device: str) -> int:
    """0 unless it is a list of tensors that have no graph, which a copy would keep alive."""
    if type(pile) is not list or not all(read.is_a(one, torch.Tensor) for one in pile):
        return 0
    if any(tensors.fact(one, "requires_grad") for one in pile):
        return 0
    return sum(tensors.size_of(one) for one in pile if tensors.device_of(one) == device)


def _appended(pile: Holder) -> list[ast.expr]:
    """What the failed statement adds to it."""
    found = []
    for node in ast.walk(pile.site.outermost_statement()):
        match node:
            case ast.Call(ast.Attribute(ast.Name(pile.variable), "append"), [added]):
                found.append(added)
    return found
