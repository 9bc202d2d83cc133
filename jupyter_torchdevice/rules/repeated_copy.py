"""`repeated-copy`: a tensor that never changes is copied to the accelerator in every iteration of a loop."""

import ast
from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import ExistingTransfer
from ..flow.values import Object, Slot, Tensor
from ..model.machine import is_accelerator, kind_of
from ..model.problem import Problem, quoted
from ..source.site import Site
from .rule import Rule
from .shared.context import around, caller_of, is_in_a_loop


def check(analysis: Analysis) -> Iterator[Problem]:
    moves = [move for move in analysis.flow.transfers if move.loops and is_accelerator(move.device)]
    # `x = x.to(device)` is of a constant in its first iteration only.
    changing = {move.site for move in moves if not _is_of_a_constant(move)}
    for move in moves:
        if move.site not in changing and move.source and move.source.site and move.device:
            summary = f"{quoted(move.source.site.text)} is constant, and copied to {kind_of(move.device)} every time"
            is_attribute = isinstance(move.source.site.node, ast.Attribute)
            advice = "Register it as a buffer" if is_attribute else "Move it once, before the loop"
            yield Problem("repeated-copy", "warning", move.site, summary, advice, caller_of(move.site, move.frame))


def _is_of_a_constant(move: ExistingTransfer) -> bool:
    tensor, slot = move.source and move.source.value, _slot(move)
    if type(tensor) is not Tensor or tensor.device != "cpu" or not slot or not slot.site:
        return False
    is_steady = not (tensor.storage.is_written or tensor.has_grad or tensor.storage.loops)
    # A row of a data set shares its storage, so the name too has to be bound just once.
    is_local = slot.time > move.frame.started > 0 and not is_in_a_loop(move.site)
    return is_steady and not is_local and not _is_rebound(slot.site, move) and is_in_a_loop(move.site, move.frame)


def _is_rebound(target: Site, move: ExistingTransfer) -> bool:
    is_passed = target in move.frame.passed.values()
    return is_passed or is_in_a_loop(target) or any(isinstance(node, ast.comprehension) for node in around(target))


def _slot(move: ExistingTransfer) -> Slot | None:
    """Return where the variable or the attribute that is moved got its value."""
    match move.source and move.source.site and move.source.site.node:
        case ast.Name(name):
            return move.frame.find(name, move.time)
        case ast.Attribute(ast.Name(name), attribute):
            owner = move.frame.find(name, move.time)
            if owner and type(owner.value) is Object and owner.value.role == "module":
                return owner.value.attributes.get(attribute)
    return None


RULE = Rule("repeated-copy", check=check, is_silent=True)
