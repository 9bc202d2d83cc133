"""Follow a stray in an attribute to where that was set, and register it or move it there."""

import ast
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING

import torch

from ..locate import readers, uses
from ..locate.bindings import Binding
from ..locate.holders import holder_of
from ..locate.reads import attribute_reads
from ..locate.values import Operand
from ..runtime.apply.move import Move
from ..runtime.apply.places import Place
from ..runtime.live import read, tensors
from . import registering
from .names import at_binding, carried, discarded_move
from .plan import Remedy, all_of
from .reach import moving, moving_siblings

if TYPE_CHECKING:
    from .relocate import Relocation


def attribute(to: "Relocation", stray: Operand, node: ast.Attribute) -> Remedy | None:
    trail, owner = to.inquiry.trail, to.inquiry.value(stray.site, node.value)
    if read.attribute(owner, node.attr) is not stray.value or read.is_a(owner, ModuleType):
        return None
    found = [one for one in trail.attribute_bindings(owner, node.attr) if not isinstance(one.value, ast.Constant)]
    reads = [one for one in attribute_reads(trail, node.attr, stray.site) if one.node is not node]
    if not found or any(uses.needs_host(trail, one) for one in reads):
        return None
    if not (remedy := discarded_move(to, stray, found[0])):
        is_in_module = read.is_a(owner, torch.nn.Module)
        if is_in_module and (registered := registering.register(to.inquiry, stray.site, owner, node.attr, to.device)):
            return registered
        setters = {one.scope.function for one in found}
        is_free = all(uses.is_indifferent(trail, one) for one in reads if one.scope.function in setters)
        if is_free and not _class_has_served(to, owner, found):
            remedy = all_of(at_binding(replace(to, anchors=()), stray, one) if one.value else None for one in found)
    if not remedy:
        return None
    field, holder = read.Field(node.attr), holder_of(owner, stray.site)
    by_name = moving(to.device, holder.step_to(field, stray.value)) if holder else []
    remedy.steps += by_name or [Move((Place(owner, field, stray.site.text),), to.device)]
    remedy.steps += moving_siblings(to.device, owner, node.attr, found)
    to.inquiry.moved.append(stray)
    return carried(to, remedy, stray)


def _class_has_served(to: "Relocation", owner: object, setters: list[Binding]) -> bool:
    """Whether the class itself sets the attribute, and earlier cells have put an instance of it to work."""

    def has_instance(value: object) -> bool:
        parts = (part for _, part in tensors.submodules(value)) if read.is_a(value, torch.nn.Module) else [value]
        return any(type(part) is type(owner) for part in parts)

    return any(one.scope.self_name for one in setters) and readers.has_served(to.inquiry.trail, has_instance)
