"""Make an attribute one that `.to()` takes along: a buffer, or a ModuleList."""

import ast
import weakref
from collections import OrderedDict
from dataclasses import replace
from typing import Any

import torch

from ..locate.bindings import Binding
from ..locate.holders import Holder, holder_of
from ..locate.moves import is_moved_in_source
from ..locate.reads import attribute_reads
from ..locate.scopes import Site
from ..runtime.apply.places import Place
from ..runtime.apply.register import Register
from ..runtime.live import devices, read, tensors
from ..runtime.live.read import Field
from ..source import changes, syntax
from ..source.changes import Change
from . import spelling
from .plan import Inquiry, Remedy


def register(
    inquiry: Inquiry, use: Site, owner: Any, name: str, device: str, holder: Holder | None = None
) -> Remedy | None:
    """Edit the one line of `__init__` that sets `owner`'s attribute."""
    value = read.fields(owner).get(name)
    found = [one for one in inquiry.trail.attribute_bindings(owner, name) if not _is_an_update(one, value)]
    if len(found) != 1 or found[0].scope.name != "__init__" or not found[0].value:
        return None
    site, beside = found[0].site.at(found[0].value), ""
    if not read.is_a(value, torch.Tensor):
        must_stay_plain = _needs_plain_methods(inquiry, use, name, value)
        remedy = None if must_stay_plain else _as_container(site, value) or _as_nested_containers(found[0], name, value)
        if not remedy and read.attribute(owner, beside := f"{name}_list") is read.UNKNOWN:
            remedy = _listed_beside(found[0], name, beside, value)
    elif not tensors.fact(value, "requires_grad") and _follows_a_move(inquiry, owner, use, found[0], device):
        remedy = _as_buffer(found[0], name)
    else:
        return None
    if remedy:
        text = holder.name if holder else f"{site.scope.self_name}.{name}"
        remedy.steps.append(Register(weakref.ref(type(owner)), name, Place(owner, Field(name), text), device, beside))
        remedy.culprits.append(inquiry.culprit(text, value, f"made in {site.where}"))
        inquiry.moved.append(value)
    return remedy


def _is_an_update(binding: Binding, value: object) -> bool:
    """Such as `self.mean = 0.9 * self.mean + ...` in `forward`, which works for a buffer too."""
    if binding.scope.name == "__init__" or not read.is_a(value, torch.Tensor):
        return False
    is_from_itself = binding.value and binding.site.text in ast.unparse(binding.value)
    return bool(is_from_itself) or isinstance(binding.binder, ast.AugAssign)


def _needs_plain_methods(inquiry: Inquiry, use: Site, name: str, layers: object) -> bool:
    """Such as `get`, which a ModuleDict lacks."""
    registered = torch.nn.ModuleDict if read.is_a(layers, dict) else torch.nn.ModuleList
    parents = (one.parent for one in attribute_reads(inquiry.trail, name, use))
    methods = (parent.attr for parent in parents if isinstance(parent, ast.Attribute))
    return any(hasattr(type(layers), method) and not hasattr(registered, method) for method in methods)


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
    if not (kind := _container_for(layers)):
        return None
    wrapper, edit = spelling.qualified(site, f"torch.nn.{kind}")
    is_bare_tuple = isinstance(site.node, ast.Tuple) and not site.text.startswith("(")
    opening, closing = ("((", "))") if is_bare_tuple else ("(", ")")
    edit += changes.surround(site.document, site.node, wrapper + opening, closing)
    return _registering(layers, kind, edit)


def _as_nested_containers(binding: Binding, name: str, groups: object) -> Remedy | None:
    """For a list or a dict of plain groups of layers. It is converted once `__init__` has filled it."""
    kinds = {_container_for(group) for _, group in read.entries(groups)}
    if len(kinds) != 1 or None in kinds or not _has_usable_keys(groups):
        return None
    scope, outer = binding.scope, "ModuleDict" if type(groups) is dict else "ModuleList"
    target = f"{scope.self_name}.{name}"
    wrapper, edit = spelling.qualified(binding.site, f"torch.nn.{outer}")
    inner = f"{wrapper.removesuffix(outer)}{kinds.pop()}(group)"
    items = f"{inner} for group in {target}"
    if outer == "ModuleDict":
        items = f"{{k: {inner} for k, group in {target}.items()}}"
    edit += _once_filled(binding, target, f"{target} = {wrapper}({items})")
    return _registering(groups, outer, edit)


def _listed_beside(binding: Binding, name: str, beside: str, layers: object) -> Remedy | None:
    """For a container that has to stay as it is: a dict with numbers as keys, say, or a list with functions in it."""
    are_modules = [read.is_a(item, torch.nn.Module) for _, item in read.entries(layers)]
    if not any(are_modules):
        return None
    owner = binding.scope.self_name
    wrapper, edit = spelling.qualified(binding.site, "torch.nn.ModuleList")
    items = f"{owner}.{name}" + (".values()" if read.is_a(layers, dict) else "")
    if not all(are_modules):
        items = f"m for m in {items} if isinstance(m, {wrapper.removesuffix('List')})"
    edit += _once_filled(binding, f"{owner}.{name}", f"{owner}.{beside} = {wrapper}({items})")
    return replace(_registering(layers, "ModuleList", edit), label="List the layers of {} in an nn.ModuleList too")


def _once_filled(binding: Binding, target: str, line: str) -> list[Change]:
    document = binding.scope.document
    mentions = [one for one in binding.scope.body if isinstance(one, ast.stmt) and target in document.text_of(one)]
    return changes.insert_after(document, mentions[-1], line)


def _container_for(layers: object) -> str | None:
    """The class of torch.nn that can take the place of a plain list, tuple or dict."""
    items = [item for _, item in read.entries(layers)] if type(layers) in (list, tuple, dict, OrderedDict) else []
    is_dict = read.is_a(layers, dict)
    if not items or not _has_usable_keys(layers):
        return None
    if all(read.is_a(item, torch.nn.Module) for item in items):
        return "ModuleDict" if is_dict else "ModuleList"
    if all(read.is_a(item, torch.nn.Parameter) for item in items):
        return "ParameterDict" if is_dict else "ParameterList"
    return None


def _has_usable_keys(layers: object) -> bool:
    keys = dict.keys(layers) if read.is_a(layers, dict) else ()
    return all(type(key) is str and "." not in key and not hasattr(torch.nn.ModuleDict, key) for key in keys)


def _registering(layers: object, kind: str, edit: list[Change]) -> Remedy:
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
