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
    """Make a plain attribute one that `.to()` takes along: a buffer, or a ModuleList."""
    value = read.fields(owner).get(name)
    found = inquiry.trail.attribute_bindings(owner, name)
    if len(found) != 1 or getattr(found[0].scope.function, "name", "") != "__init__" or not found[0].value:
        return None
    site, statement = found[0].site.at(found[0].value), found[0].binder
    if read.is_a(value, torch.Tensor):
        alone = isinstance(statement, ast.Assign) and statement.targets == [found[0].target]
        if (
            not alone
            or tensors.fact(value, "requires_grad")
            or not _follows_a_move(inquiry, owner, use, found[0], device)
        ):
            return None
        assert isinstance(statement, ast.Assign)
        start, target_end = site.document.span(statement.targets[0])
        opening = site.document.text.index("=", target_end) + 1
        opening += len(rest := site.document.text[opening:]) - len(rest.lstrip(" "))
        edit = [changes.Change(site.document, start, opening, f'{site.scope.self_name}.register_buffer("{name}", ')]
        edit += changes.surround(site.document, statement, "", ", persistent=False)")
        id, label = "register-buffer", "Register {} as a buffer"
        reason = "A module's .to() moves its parameters and buffers, and skips a tensor that is a plain attribute."
        text = f"{site.scope.self_name}.{name}"
    else:
        layers = [layer for _, layer in read.entries(value)]
        kind = "ModuleDict" if type(value) is dict else "ModuleList"
        if layers and all(read.is_a(layer, torch.nn.Parameter) for layer in layers) and kind == "ModuleList":
            kind = "ParameterList"
        elif not all(read.is_a(layer, torch.nn.Module) for layer in layers) or not layers:
            return None
        wrapper, edit = spelling.qualified(site, f"torch.nn.{kind}")
        bare_tuple = isinstance(site.node, ast.Tuple) and not site.text.startswith("(")
        edit += changes.surround(site.document, site.node, f"{wrapper}({'(' * bare_tuple}", ")" * (1 + bare_tuple))
        id, label = "register-layers", f"Keep {{}} in an nn.{kind}"
        reason = (
            f"A module does not see into a plain {read.type_name(value)}: those layers are not moved, saved or trained."
        )
        text = holder.name if holder else f"{site.scope.self_name}.{name}"
    step = Register(weakref.ref(type(owner)), name, Place(owner, Field(name), text), device)
    culprit = inquiry.culprit(text, value, f"made in {site.where}")
    inquiry.moved.append(value)
    return Remedy(id, label, edit, [step], reason, [culprit])


def _follows_a_move(inquiry: Inquiry, owner: Any, use: Site, binding: Binding, device: str) -> bool:
    """Whether the module got to the device by a `.to()` on it or on a parent, which would take a buffer along."""
    assert binding.scope.function
    placed_by_hand = any(
        syntax.called_name(node) in ("to", "cuda") or (isinstance(node, ast.Call) and syntax.keyword(node, "device"))
        for node in ast.walk(binding.scope.function)
    )
    holder = holder_of(owner, use)
    around = [one for one in (holder.objects if holder else [owner]) if read.is_a(one, torch.nn.Module)]
    if not placed_by_hand and any(device in inquiry.placement.devices(one) for one in around):
        return True
    sent = holder and is_moved_in_source(inquiry.trail, holder)
    return bool(sent) and not any(map(devices.is_accelerator, inquiry.placement.devices(owner) - {device}))
