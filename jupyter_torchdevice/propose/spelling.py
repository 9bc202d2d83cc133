"""How to write things in the user's own words: their `device`, their name for `torch.nn`."""

import ast
import sys
from collections.abc import Iterator
from typing import Any

import torch

from ..live import devices, read, tensors
from ..locate import readers
from ..locate.bindings import bindings_in
from ..locate.scopes import Site
from ..locate.values import Operand, is_module, is_tensor
from ..source import changes, syntax
from ..source.changes import Change
from . import hardware
from .plan import Inquiry


def module_name(namespace: dict[str, Any], dotted: str) -> str | None:
    """How the user's code can refer to a module such as `torch.nn`."""
    parts = dotted.split(".")
    for depth in range(len(parts), 0, -1):
        module = sys.modules.get(".".join(parts[:depth]))
        aliases = (name for name, value in namespace.items() if value is module and not name.startswith("_"))
        name = parts[depth - 1] if namespace.get(parts[depth - 1]) is module else next(aliases, None)
        if module and name:
            return ".".join([name, *parts[depth:]])
    return None


def qualified(site: Site, dotted: str) -> tuple[str, list[Change]]:
    """How to write a name such as `torch.nn.ModuleList` at `site`, and the import that it needs, if any."""
    module, _, name = dotted.rpartition(".")
    if prefix := module_name(site.scope.namespace, module):
        return f"{prefix}.{name}", []
    return dotted, changes.insert_before(site.document, site.statement, f"import {module.partition('.')[0]}")


def literal(device: str) -> str:
    return (
        f'"{device if devices.count(devices.kind_of(device)) > 1 and device[-2:] != ":0" else devices.kind_of(device)}"'
    )


def device_at(
    inquiry: Inquiry, site: Site, device: str, anchors: tuple[Operand, ...] = (), last_resort: bool = False
) -> str | None:
    """An expression for `device` that holds at `site`, now and after a restart. `anchors` are known to be there."""
    in_module = site.scope.self_name and is_module(site.scope.real(site.scope.self_name))
    ways = [_variables(inquiry, site, device), _neighbours(inquiry, site, device, anchors)]
    # A module's code should follow its input, so that it works wherever the module is put.
    # TorchScript cannot read a global device.
    scripted = any("script" in ast.unparse(one) for one in getattr(site.scope.function, "decorator_list", ()))
    # A function that has served the CPU must go on doing so.
    shared = readers.has_been_called(inquiry.trail, site)
    for way in ways[::-1] if in_module or scripted or shared else ways:
        if found := next(way, None):
            return found
    if site.scope.real("default_device") is read.library("fastai.torch_core.default_device") is not read.UNKNOWN:
        on_accelerator = read.attribute(read.library("fastai.torch_core.defaults"), "use_cuda") is not False
        if on_accelerator and device == devices.best() and inquiry.failure.top and _is_imported_before(inquiry, site):
            return "default_device()"
    return literal(device) if last_resort or (not shared and _is_hard_coded(inquiry, site, device)) else None


def _is_hard_coded(inquiry: Inquiry, site: Site, device: str) -> bool:
    """Whether the notebook has no device variable and names this device outright, so that one more does no harm."""
    values = inquiry.failure.namespace.items()
    if site.document.path or any(
        devices.device_named(value) == device for name, value in values if "dev" in name.lower()
    ):
        return False
    found = (mention for cell in inquiry.trail.cells for mention in hardware.mentions_in(cell))
    named = (name for mention in found if not mention.guarded for name in mention.devices)
    return device in map(devices.device_named, named)


def _is_imported_before(inquiry: Inquiry, site: Site) -> bool:
    cells = inquiry.trail.cells
    earlier = cells[: cells.index(site.document) + 1] if site.document in cells else []
    return any(cell.mentioning("from fastai") for cell in earlier)


def _variables(inquiry: Inquiry, site: Site, device: str) -> Iterator[str]:
    scope, lookup = site.scope, inquiry.forecast.lookup
    names = [*scope.variables, *(name for name in scope.namespace if name not in scope.variables and name[:1] != "_")]
    plain = [name for name in names if devices.device_named(lookup(scope, name)) == device]
    # A string such as "cuda" may be there for another purpose.
    plain = [name for name in plain if type(lookup(scope, name)) is torch.device or "dev" in name.lower()]
    plain.sort(key=lambda name: (name not in scope.variables, name.lower() != "device"))
    yield from (name for name in plain if is_bound_before(inquiry, name, site))
    for name in sorted(names, key=lambda name: read.is_a(lookup(scope, name), type)):
        owner = lookup(scope, name)
        if type(owner) in read.ATOMS or is_tensor(owner) or type(owner).__name__ in ("function", "module"):
            continue
        own = vars(owner) if read.is_a(owner, type) else read.fields(owner)
        for key in ("device", "DEVICE"):
            in_fields = key in own or (
                not read.is_a(owner, type) and type(read.class_attribute(type(owner), key)) in (str, torch.device)
            )
            if in_fields and devices.device_named(read.attribute(owner, key)) == device:
                if is_bound_before(inquiry, name, site) and _is_set_before(site, name, key):
                    yield f"{name}.{key}"
            elif (
                type(owner) is dict
                and devices.device_named(owner.get(key)) == device
                and is_bound_before(inquiry, name, site)
            ):
                yield f'{name}["{key}"]'


def _is_set_before(site: Site, name: str, attribute: str) -> bool:
    """In `__init__`, `self.device` may not be there yet."""
    if name != site.scope.self_name or not site.scope.function:
        return True
    stores = list(bindings_in(site.scope, ast.walk(site.scope.function), f".{attribute}"))
    return not stores or syntax.start(stores[0].site.node) < syntax.start(site.statement)


def is_bound_before(inquiry: Inquiry, name: str, site: Site) -> bool:
    """Whether `name` has its present value whenever `site` runs, also under Restart & Run All."""
    trail = inquiry.trail
    if name in site.scope.variables:
        found = trail.bindings(name, site)
        return bool(found) and (all(one.is_parameter for one in found) or trail.is_current(name, site))
    if read.is_a(site.scope.real(name), type):  # a configuration class
        cells = trail.cells[: trail.cells.index(site.document) + 1] if site.document in trail.cells else []
        return any(cell.mentioning(f"class {name}") for cell in cells)
    if not (found := trail.bindings(name, site if site.document.path or not trail.now else trail.now)):
        return False
    if site.document.path:
        return True
    uses = [site]
    if site.scope.function:
        owner = site.document.top_statement_of(site.node)
        uses = list(readers.mentions(trail, getattr(owner, "name", ""))) or [site]
    order = {cell: index for index, cell in enumerate(trail.cells)}
    bound = max((order.get(one.scope.document, -1), syntax.start(one.site.node)) for one in found)
    # An earlier cell may set the same variable; then it is at least defined, but perhaps to something else.
    return all(bound < (order.get(use.document, len(order)), syntax.start(use.node)) for use in uses)


def _neighbours(inquiry: Inquiry, site: Site, device: str, anchors: tuple[Operand, ...]) -> Iterator[str]:
    scope = site.scope
    near = [anchor.site.text for anchor in anchors if anchor.site.scope is scope and syntax.is_path(anchor.node)]
    names = syntax.parameters(scope.function) if scope.function else []
    roots = [syntax.root_name(anchor.node) for anchor in anchors if anchor.site.scope is scope]
    inside = [
        part.id
        for anchor in anchors
        if anchor.site.scope is scope
        for part in ast.walk(anchor.node)
        if isinstance(part, ast.Name)
    ]
    texts = [*(name for name in names if name != scope.self_name), *near, *roots, *inside, *scope.variables]
    for text in dict.fromkeys(filter(None, texts)):
        if not text.replace(".", "").isidentifier():
            continue
        node = ast.parse(text, mode="eval").body
        value = inquiry.forecast.peek(site.at(node))
        if inquiry.placement.devices(value, scalars=True) == {device} and _stays_put(
            inquiry, syntax.root_name(node), site
        ):
            if is_tensor(value):
                yield f"{text}.device"
            elif read.is_a(value, torch.nn.Module) and any(
                tensors.is_trainable(one) for _, one in tensors.weights(value)
            ):
                yield f"next({text}.parameters()).device"


def _stays_put(inquiry: Inquiry, name: str, site: Site) -> bool:
    """Whether `name` was, at `site`, already a thing on the device where it is now."""
    scope = site.scope
    if not scope.statement or (scope.function and getattr(scope.function, "name", "") == "__init__"):
        return False
    if scope.function and name not in scope.variables:
        return is_bound_before(inquiry, name, site)
    if site.statement is scope.statement:
        return True
    code = syntax.body_of(scope.function) if scope.function else scope.document.mentioning(name)
    span = syntax.start(site.statement), syntax.start(scope.statement)
    between = [
        node
        for node in syntax.own_nodes(code)
        if isinstance(node, syntax.Node) and span[0] <= syntax.start(node) < span[1]
    ]
    if any(syntax.called_name(node) in (*syntax.MOVES, "fit") and name in syntax.names_in(node) for node in between):
        return False
    if not any(bindings_in(scope, between, name)):
        return bool(inquiry.trail.bindings(name, site))
    # It has been given a new value since. It was a tensor already if its shape is asked for right here.
    asked = (
        node for node in ast.walk(site.statement) if isinstance(node, ast.Attribute) and node.attr in ("shape", "size")
    )
    return (
        name in syntax.parameters(scope.function) and any(syntax.root_name(node) == name for node in asked)
        if scope.function
        else False
    )
