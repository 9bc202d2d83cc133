"""Make an attribute one that `.to()` takes along: a buffer, or a ModuleList."""

import ast
import weakref
from typing import Any

import torch

from ..apply.places import Place
from ..apply.register import Register
from ..live import devices, read, tensors
from ..live.read import Field
from ..locate.bindings import Binding
from ..locate.holders import Holder, holder_of
from ..locate.moves import is_moved_in_source
from ..locate.scopes import Site
from ..source import changes, syntax
from . import spelling
from .plan import Inquiry, Remedy


def register(
    inquiry: Inquiry, use: Site, owner: Any, name: str, device: str, holder: Holder | None = None
) -> Remedy | None:
    """Edit the one line of `__init__` that sets `owner`'s attribute."""
    value = read.fields(owner).get(name)
    found = inquiry.trail.attribute_bindings(owner, name)
    if len(found) != 1 or found[0].scope.name != "__init__" or not found[0].value:
        return None
    site = found[0].site.at(found[0].value)
    if not read.is_a(value, torch.Tensor):
        remedy = _as_container(site, value)
    elif not tensors.fact(value, "requires_grad") and _follows_a_move(inquiry, owner, use, found[0], device):
        remedy = _as_buffer(found[0], name)
    else:
        return None
    if remedy:
        text = holder.name if holder else f"{site.scope.self_name}.{name}"
        remedy.steps.append(Register(weakref.ref(type(owner)), name, Place(owner, Field(name), text), device))
        remedy.culprits.append(inquiry.culprit(text, value, f"made in {site.where}"))
        inquiry.moved.append(value)
    return remedy


def _as_buffer(binding: Binding, name: str) -> Remedy | None:
    """It is not persistent, so that checkpoints from before the edit still load."""
    statement, scope = binding.binder, binding.scope
    if not isinstance(statement, ast.Assign) or statement.targets != [binding.target]:
        return None
    edit = changes.replace_target(scope.document, statement, f'{scope.self_name}.register_buffer("{name}", ')
    edit += changes.surround(scope.document, statement, "", ", persistent=False)")
    reason = "A module's .to() moves its parameters and buffers, and skips a tensor that is a plain attribute."
    return Remedy("register-buffer", "Register {} as a buffer", edit, reason=reason)


def _as_container(site: Site, layers: object) -> Remedy | None:
    items = [item for _, item in read.entries(layers)]
    if items and all(read.is_a(item, torch.nn.Module) for item in items):
        kind = "ModuleDict" if type(layers) is dict else "ModuleList"
    elif items and all(read.is_a(item, torch.nn.Parameter) for item in items) and type(layers) is not dict:
        kind = "ParameterList"
    else:
        return None
    wrapper, edit = spelling.qualified(site, f"torch.nn.{kind}")
    is_bare_tuple = isinstance(site.node, ast.Tuple) and not site.text.startswith("(")
    opening, closing = ("((", "))") if is_bare_tuple else ("(", ")")
    edit += changes.surround(site.document, site.node, wrapper + opening, closing)
    plain = read.type_name(layers)
    reason = f"A module does not see into a plain {plain}: those layers are not moved, saved or trained."
    return Remedy("register-layers", f"Keep {{}} in an nn.{kind}", edit, reason=reason)


def _follows_a_move(inquiry: Inquiry, owner: Any, use: Site, binding: Binding, device: str) -> bool:
    """Whether the module got to the device by a `.to()` on it or on a parent, which would take a buffer along."""
    placed_by_hand = any(map(syntax.places_anything, binding.scope.body))
    holder = holder_of(owner, use)
    around = [one for one in (holder.objects if holder else [owner]) if read.is_a(one, torch.nn.Module)]
    if not placed_by_hand and any(device in inquiry.placement.devices(one) for one in around):
        return True
    sent = holder and is_moved_in_source(inquiry.trail, holder)
    return bool(sent) and not any(map(devices.is_accelerator, inquiry.placement.devices(owner) - {device}))
