"""How to write a device, so that it is right wherever and whenever the edited code runs."""

import ast
from collections.abc import Iterator

from ..locate import reads
from ..locate.bindings import bindings_in
from ..locate.loops import device_of_the_lap
from ..locate.scopes import Site
from ..locate.values import Operand, is_module, is_tensor
from ..runtime.libraries import fastai
from ..runtime.live import devices, read
from ..source import changes, syntax
from ..source.changes import CannotEdit
from . import hardware
from .neighbours import is_bound_before, neighbours
from .plan import Inquiry, Remedy


def device_at(inquiry: Inquiry, site: Site, device: str, anchors: tuple[Operand, ...] = ()) -> str | None:
    """An expression for `device` that holds at `site`, now and after a restart. `anchors` are known to be there."""
    return next(_ways(inquiry, site, device, anchors), None)


def device_or_literal(inquiry: Inquiry, site: Site, device: str, anchors: tuple[Operand, ...] = ()) -> str:
    """For an edit that is worth naming the device outright, if there is no better way."""
    if found := device_at(inquiry, site, device, anchors):
        return found
    if serves_the_cpu(inquiry, site):
        raise CannotEdit("a fixed device would break the function's earlier calls")
    return _literal(device)


def passing_device(inquiry: Inquiry, call: Site, parameter: str, device: str) -> Remedy | None:
    """For a function that has a parameter for the device, and was left to its default."""
    if not call.call or any(given.arg in (parameter, None) for given in call.call.keywords):
        return None
    name, spelled = call.document.brief(call.call.func), device_or_literal(inquiry, call, device)
    edit = changes.set_keyword(call.document, call.call, parameter, spelled)
    reason = f"{name}() takes the device as `{parameter}`, and without it leaves the data on the CPU."
    return Remedy("pass-device", f"Tell {name}() to use {device}", edit, reason=reason)


def serves_the_cpu(inquiry: Inquiry, site: Site) -> bool:
    """Whether `site` is in a function that has worked before, and says nothing of devices.

    Those calls may have had everything on the CPU. They will again under Restart & Run All, so an edit here has
    to take its device from what the function is working on.
    """
    function = site.scope.function
    return bool(function and not syntax.places_anything(function) and reads.has_been_called(inquiry.trail, site))


def _ways(inquiry: Inquiry, site: Site, device: str, anchors: tuple[Operand, ...]) -> Iterator[str]:
    """Best first."""
    scope = site.scope
    if (name := device_of_the_lap(site)) and devices.device_named(scope.real(name)) == device:
        yield name
    if serves_the_cpu(inquiry, site):
        yield from neighbours(inquiry, site, device, anchors, anchors_first=True)
        yield from _variables(inquiry, site, device, list(scope.variables))
        return
    # A module's code should follow its input, so that it works wherever the module is put.
    in_module = scope.self_name and (is_module(scope.real(scope.self_name)) or scope.name == "__call__")
    # TorchScript cannot read a global device.
    is_scripted = any("script" in ast.unparse(one) for one in getattr(scope.function, "decorator_list", ()))
    visible_globals = [name for name in scope.namespace if name not in scope.variables and name[:1] != "_"]
    if in_module or is_scripted:
        yield from neighbours(inquiry, site, device, anchors)
    yield from _variables(inquiry, site, device, list(scope.variables))
    yield from _variables(inquiry, site, device, visible_globals)
    yield from neighbours(inquiry, site, device, anchors)
    if _is_fastais_default(inquiry, site, device):
        yield "default_device()"
    if _is_hard_coded(inquiry, site, device):
        yield _literal(device)


def _literal(device: str) -> str:
    return f'"{device.removesuffix(":0")}"'


def _variables(inquiry: Inquiry, site: Site, device: str, names: list[str]) -> Iterator[str]:
    """Such as `device`, and then `args.device` or `config["device"]`."""
    values = {name: inquiry.forecast.lookup(site.scope, name) for name in names}
    plain = [name for name, value in values.items() if devices.device_variable(name, value) == device]
    plain.sort(key=lambda name: name.lower() != "device")
    yield from (name for name in plain if is_bound_before(inquiry, name, site))
    for name in sorted(names, key=lambda name: read.is_a(values[name], type)):  # an instance before its class
        for key in ("device", "DEVICE"):
            if devices.device_named(_setting(values[name], key)) == device and is_bound_before(inquiry, name, site):
                if type(values[name]) is dict:
                    yield f'{name}["{key}"]'
                elif _is_set_before(site, name, key):
                    yield f"{name}.{key}"


def _setting(owner: object, key: str) -> object:
    """A value that a dict, an object or a class stores outright. What a property computes may change."""
    if type(owner) is dict:
        return owner.get(key)
    if type(owner) in read.ATOMS or is_tensor(owner) or read.type_name(owner) in ("function", "module"):
        return None
    if read.is_a(owner, type):
        return read.class_attribute(owner, key)
    return read.fields(owner).get(key, read.class_attribute(type(owner), key))


def _is_set_before(site: Site, name: str, attribute: str) -> bool:
    """In `__init__`, `self.device` may not be there yet."""
    if name != site.scope.self_name or not site.scope.function:
        return True
    stores = list(bindings_in(site.scope, ast.walk(site.scope.function), f".{attribute}"))
    return not stores or syntax.start(stores[0].site.node) < syntax.start(site.statement)


def _is_fastais_default(inquiry: Inquiry, site: Site, device: str) -> bool:
    function = read.library("fastai.torch_core.default_device")
    if function is read.UNKNOWN or site.scope.real("default_device") is not function or fastai.uses_the_cpu():
        return False
    is_imported = any(cell.mentioning("from fastai") for cell in inquiry.trail.up_to(site.document))
    return is_imported and device == devices.best() and inquiry.failure.top is not None


def _is_hard_coded(inquiry: Inquiry, site: Site, device: str) -> bool:
    """Whether the notebook has no device variable and names this device outright, so that one more does no harm."""
    variables = inquiry.failure.namespace.items()
    if site.document.path or any(devices.device_variable(name, value) == device for name, value in variables):
        return False
    found = (mention for cell in inquiry.trail.cells for mention in hardware.mentions_in(cell))
    named = (name for mention in found if not mention.guarded for name in mention.devices)
    return device in map(devices.device_named, named)
