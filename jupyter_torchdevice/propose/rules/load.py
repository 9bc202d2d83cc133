"""`load`: a file remembers a device that this machine does not have."""

import ast
import re

import torch

from ... import private
from ...diagnosis import Culprit
from ...live import devices
from ...locate.scopes import Site
from ...source import changes, syntax
from ...source.changes import Change
from .. import neighbours, porting, spelling
from ..plan import Finding, Inquiry, Remedy


def examine(inquiry: Inquiry) -> Finding:
    saved_on = re.search(r"tagged with ([\w:]+)|on (?:an? )?(\w+) device", inquiry.failure.message)
    origin = (saved_on[1] or saved_on[2]).lower() if saved_on else "another device"
    site = inquiry.site
    why = "A file remembers the device of each tensor in it. Loading them onto the CPU works on any machine."
    if not site or not isinstance(site.node, ast.Call):
        return Finding(f"This file was saved from {origin}, which is not available here.", why)
    source = syntax.argument(site.node, 0, "f", "fname", "file")
    name = site.document.brief(source or site.node)
    finding = Finding(
        f"{name} was saved from {origin}, which is not available here.", why, [Culprit(name, origin, "file")]
    )
    if _names_missing_device(inquiry, site) and (port := porting.port(inquiry)):
        finding.summary = f"map_location names {origin}, which is not available here."
        finding.remedies.append(port)
    elif edit := _on_cpu(inquiry, site, site.node):
        finding.remedies.append(
            Remedy("map-location", "Load the file onto a device that is here", edit + _other_loads(inquiry, site))
        )
    return finding


def _names_missing_device(inquiry: Inquiry, site: Site) -> bool:
    given = syntax.keyword(site.node, "map_location") if isinstance(site.node, ast.Call) else None
    return given is not None and not devices.exists(
        devices.device_named(inquiry.forecast.peek(site.at(given))) or "cpu"
    )


def _other_loads(inquiry: Inquiry, failing: Site) -> list[Change]:
    """The failed cell's other calls of torch.load would most likely fail in the same way."""
    cell, edit = inquiry.failure.cell, []
    for call in cell.nodes_mentioning("load"):
        if not isinstance(call, ast.Call) or call is failing.node:
            continue
        site = inquiry.trail.site(cell, call)
        is_unmapped = not syntax.argument(call, 1, "map_location") or _names_missing_device(inquiry, site)
        if _callee(inquiry, site) is torch.load and is_unmapped:
            edit += changes.set_keyword(cell, call, "map_location", '"cpu"')
    return edit


def _callee(inquiry: Inquiry, site: Site) -> object:
    assert isinstance(site.node, ast.Call)
    return inquiry.forecast.peek(site.at(site.node.func))


def _destination(inquiry: Inquiry, site: Site) -> str:
    """A whole model that the cell goes on to call belongs on the user's device. Anything else is safest on the CPU."""
    names = syntax.stored_names(ast.walk(site.statement))
    is_called = any(syntax.called_name(node) in names for node in site.document.nodes_mentioning(*names))
    device = devices.device_named(site.scope.real("device"))
    has_device = device and devices.exists(device) and neighbours.is_bound_before(inquiry, "device", site)
    return "device" if is_called and has_device else '"cpu"'


def _on_cpu(inquiry: Inquiry, site: Site, call: ast.Call) -> list[Change]:
    document, frames = site.document, inquiry.failure.beneath[site]
    code = frames[0].f_code if frames else None
    accepted = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
    if "map_location" in accepted or _callee(inquiry, site) is torch.load:
        position = (
            accepted.index("map_location") - (accepted[0] in ("self", "cls")) if "map_location" in accepted else 1
        )
        if given := syntax.argument(call, position, "map_location"):
            return changes.replace(document, given, '"cpu"')
        return changes.set_keyword(document, call, "map_location", _destination(inquiry, site))
    if code and code.co_name == "load_learner":
        given = syntax.argument(call, 1, "cpu")
        return changes.replace(document, given, "True") if given else []
    # A plain pickle has no such argument: each storage in it is loaded by a hook of torch's.
    if not any(frame.f_code.co_name == private.STORAGE_FROM_BYTES for frame in frames) or not hasattr(
        torch.storage, private.STORAGE_FROM_BYTES
    ):
        return []
    load, edit = spelling.qualified(site, "torch.load")
    unrestricted = ", weights_only=False" if "weights_only" in torch.load.__code__.co_varnames else ""
    loader = f'lambda data: {load}(io.BytesIO(data), map_location="cpu"{unrestricted})'
    head = (
        "import io, unittest.mock",
        f'with unittest.mock.patch("torch.storage.{private.STORAGE_FROM_BYTES}", {loader}):',
    )
    return edit + changes.put_under(document, site.statement, *head)
