"""`load`: a file remembers a device that this machine does not have."""

import ast
import re
from collections.abc import Iterator

import torch

from ...locate.callees import package_behind
from ...locate.failure import parameters_of
from ...locate.scopes import Site
from ...model.diagnosis import Culprit
from ...runtime import private
from ...runtime.live import devices
from ...source import changes, syntax
from ...source.changes import Change
from .. import neighbours, porting, spelling
from ..plan import Finding, Inquiry, Remedy

_WHY = "A file remembers the device of each tensor in it. Loading them onto the CPU works on any machine."


def examine(inquiry: Inquiry) -> Finding:
    saved_on = re.search(r"tagged with ([\w:]+)|on (?:an? )?(\w+) device", inquiry.failure.message)
    origin = (saved_on[1] or saved_on[2]).lower() if saved_on else "another device"
    absent = f"{origin}, which is not available here"
    if not (site := inquiry.site) or not (call := site.call):
        return Finding(f"This file was saved from {absent}.", _WHY)
    name = site.document.brief(syntax.argument(call, 0, "f", "fname", "file") or call)
    culprits = [Culprit(name, origin, "file")]
    if _names_missing_device(inquiry, site, call) and (port := porting.port(inquiry)):
        return Finding(f"map_location names {absent}.", _WHY, culprits, [port])
    finding = Finding(f"{name} was saved from {absent}.", _WHY, culprits)
    if edit := _onto_this_machine(inquiry, site, call):
        edit += _other_loads(inquiry, call)
        finding.remedies.append(Remedy("map-location", "Load the file onto a device that is here", edit))
    return finding


def _names_missing_device(inquiry: Inquiry, site: Site, call: ast.Call) -> bool:
    given = syntax.keyword(call, "map_location")
    device = given and devices.device_named(inquiry.value(site, given))
    return bool(device and not devices.exists(device))


def _other_loads(inquiry: Inquiry, failing: ast.Call) -> Iterator[Change]:
    """The other calls of torch.load, in the failed cell and the functions that were running, would fail alike."""
    for scope in (one.scope for one in inquiry.failure.sites):
        for call in (node for part in scope.body for node in ast.walk(part)):
            if isinstance(call, ast.Call) and call is not failing and "load" in syntax.called_name(call):
                site = inquiry.trail.site(scope.document, call)
                is_unmapped = not syntax.argument(call, 1, "map_location") or _names_missing_device(inquiry, site, call)
                if inquiry.value(site, call.func) is torch.load and is_unmapped:
                    yield from changes.set_keyword(scope.document, call, "map_location", '"cpu"')


def _onto_this_machine(inquiry: Inquiry, site: Site, call: ast.Call) -> list[Change]:
    """It goes by the parameters of the function that was called, so any library's loader will do."""
    if passed := _loader_as_a_value(inquiry, site):
        return changes.surround(site.document, passed, "lambda file: ", '(file, map_location="cpu")')
    if package_behind(inquiry.value(site, call.func)) == "builtins":  # it only advances something that loads
        return []
    codes = [frame.f_code for frame in inquiry.failure.beneath[site]]
    accepted = parameters_of(codes[0]) if codes else []
    if "map_location" in accepted or inquiry.value(site, call.func) is torch.load:
        position = accepted.index("map_location") if "map_location" in accepted else 1
        if given := syntax.argument(call, position, "map_location"):
            return changes.replace(site.document, given, '"cpu"')
        return changes.set_keyword(site.document, call, "map_location", _destination(inquiry, site))
    if codes and codes[0].co_name == "load_learner":
        given = syntax.argument(call, 1, "cpu")
        return changes.replace(site.document, given, "True") if given else []
    return _plain_pickle(site) if any(code.co_name == private.STORAGE_FROM_BYTES for code in codes) else []


def _loader_as_a_value(inquiry: Inquiry, site: Site) -> ast.expr | None:
    """As in `map(torch.load, files)`."""
    given = (one for call in ast.walk(site.node) if isinstance(call, ast.Call) for one in call.args)
    return next((one for one in given if inquiry.value(site, one) is torch.load), None)


def _destination(inquiry: Inquiry, site: Site) -> str:
    """A whole model that the cell goes on to call belongs on the user's device. Anything else is safest on the CPU."""
    names = syntax.stored_names(ast.walk(site.statement))
    is_called = any(syntax.called_name(node) in names for node in site.document.nodes_mentioning(*names))
    device = devices.device_named(site.scope.real("device"))
    has_device = device and devices.exists(device) and neighbours.is_bound_before(inquiry, "device", site)
    return "device" if is_called and has_device else '"cpu"'


def _plain_pickle(site: Site) -> list[Change]:
    """pickle has no `map_location`: each storage in it is loaded by a hook of torch's."""
    if not hasattr(torch.storage, private.STORAGE_FROM_BYTES):
        return []
    load, edit = spelling.qualified(site, "torch.load")
    unrestricted = ", weights_only=False" if "weights_only" in parameters_of(torch.load.__code__) else ""
    loader = f'lambda data: {load}(io.BytesIO(data), map_location="cpu"{unrestricted})'
    patch = f'with unittest.mock.patch("torch.storage.{private.STORAGE_FROM_BYTES}", {loader}):'
    return edit + changes.put_under(site.document, site.statement, "import io, unittest.mock", patch)
