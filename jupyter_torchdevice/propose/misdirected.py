"""A stray that the source itself has sent to the wrong device."""

import ast
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from ..locate.values import Operand, is_module
from ..runtime.live import devices
from ..source import changes, syntax
from .destination import passing_device
from .expressions import is_plain_move
from .plan import Remedy

if TYPE_CHECKING:
    from .relocate import Relocation


def by_a_move(to: "Relocation", stray: Operand, call: ast.Call, owner: ast.expr) -> Remedy | None:
    """It is the result of `.to()` or its like."""
    if not is_plain_move(call):
        given = (to.inquiry.value(stray.site, one) for one in syntax.arguments(call))
        only_casts = syntax.called_name(call) == "to" and all(type(one) is torch.dtype for one in given)
        return to.inputs(stray, [owner]) if only_casts else None
    if not all(map(devices.is_accelerator, to.inquiry.placement.devices(stray.value))):
        return _sent_to_the_cpu(to, stray, call)
    edit = changes.replace_method(stray.site.document, call, f"to({to.spell_anyhow(stray.site)})")
    label = f"Send {{}} to {to.device} instead"
    return to.made(stray, "move-at-source", label, edit, "It was sent to another GPU.")


def _sent_to_the_cpu(to: "Relocation", stray: Operand, call: ast.Call) -> Remedy | None:
    """That is on purpose, unless the device is a default that nobody has changed."""
    scope = stray.site.scope
    match call.args:
        case [ast.Name(name)] if scope.function and name in syntax.defaults(scope.function).keys() - scope.passed:
            remedy = passing_device(to.inquiry, scope.caller, name, to.device) if scope.caller else None
            return remedy and replace(remedy, culprits=[to.inquiry.row(stray, f"made in {stray.site.where}")])
        case [ast.Attribute(ast.Name(owner)) as given] if owner == scope.self_name and is_module(scope.real(owner)):
            edit = changes.replace_method(stray.site.document, call, f"to({to.spell_anyhow(stray.site)})")
            reason = f"{ast.unparse(given)} still says cpu: a module's .to() does not update such an attribute."
            return to.made(stray, "move-at-source", f"Send {{}} to {to.device} instead", edit, reason)
    return None


def by_a_cast(to: "Relocation", stray: Operand, call: ast.Call, owner: Operand, method: str) -> Remedy | None:
    """`x.type(torch.LongTensor)` also moves x, and `x.long()` does not."""
    cast = f"{method}()"
    if owner.value is stray.value:  # `x = x.type(...)`, so where it was before is no longer known
        cast += f".to({to.spell_anyhow(stray.site)})"
    elif to.inquiry.placement.devices(owner.value, scalars=True) != {to.device}:
        return None
    edit = changes.replace_method(stray.site.document, call, cast)
    reason = f"{ast.unparse(call.args[0])} is a type of CPU tensor, so a cast to it is also a move to the CPU."
    return to.made(stray, "cast-on-device", "Cast {} without moving it", edit, reason)
