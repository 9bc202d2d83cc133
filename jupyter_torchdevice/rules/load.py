"""`load`: a file remembers a device that this machine does not have."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from ..flow.analysis import Analysis
from ..flow.graph import Call
from ..flow.values import Symbol, constant, device_of
from ..libraries.operators import STORAGE_LOADER
from ..model.diagnosis import Culprit
from ..model.finding import Finding, Rewrite
from ..placement import names
from ..placement.destination import Occasion, device_text
from ..source import changes, syntax
from ..source.changes import Change
from .rule import Rule
from .shared.failure import failed_call, failure_of, still_to_run
from .unavailable import portable_device

_WHY = "A file remembers the device of each tensor in it. Loading them onto the CPU works on any machine."


def examine(analysis: Analysis) -> Finding:
    saved_on = re.search(r"tagged with ([\w:]+)|on (?:an? )?(\w+) device", failure_of(analysis).message)
    origin = (saved_on[1] or saved_on[2]).lower() if saved_on else "another device"
    absent = f"{origin}, which is not available here"
    if not (call := failed_call(analysis)) or not (node := call.site.call):
        return Finding(f"This file was saved from {absent}.", _WHY)
    name = call.site.at(syntax.argument(node, 0, "f", "fname", "file") or node).text
    finding = Finding(f"{name} was saved from {absent}.", _WHY, [Culprit(name, origin, "file")])
    if _names_missing_device(analysis, call):
        finding = replace(finding, summary=f"map_location names {absent}.")
        if (port := portable_device(analysis)).fixes:
            return replace(finding, fixes=port.fixes, remarks=port.remarks)
    if edit := _onto_this_machine(analysis, call, node):
        edit += _other_loads(analysis, call)
    return replace(finding, rewrite=Rewrite("map-location", "Load the file onto a device that is here", edit))


def _names_missing_device(analysis: Analysis, call: Call) -> bool:
    device = device_of(call.value(1 if call.behaviour == "load" else None, "map_location"))
    return bool(device and not analysis.machine.has(device))


def _other_loads(analysis: Analysis, failed: Call) -> Iterator[Change]:
    """Give `map_location` to the loads still to run. A file that the notebook saves itself needs none."""
    saved = {_file(call, 1) for call in analysis.flow.calls_of("torch.save", "torch.jit.save")}
    for site, (call, *_) in still_to_run(analysis).items():
        if site != failed.site and site.call and call.behaviour == "load" and not call.is_open:
            is_unmapped = not call.argument(1, "map_location") and _file(call, 0) not in saved
            if is_unmapped or _names_missing_device(analysis, call):
                yield from _mapped(analysis, call, site.call, 1)


def _file(call: Call, position: int) -> object:
    given = call.argument(position, "f")
    return given and (constant(given.value) or (given.site and given.site.text))


def _onto_this_machine(analysis: Analysis, call: Call, node: ast.Call) -> list[Change]:
    """Return the changes for the failed load. They go by the called function's parameters, in any library."""
    beneath = failure_of(analysis).beneath
    given = (argument for inner in analysis.flow.calls if call.site.covers(inner.site) for argument in inner.all)
    if passed := next((site for value, site in given if type(value) is Symbol and value.name == "torch.load"), None):
        return changes.surround(
            *passed, "lambda file: ", '(file, map_location="cpu")'
        )  # as in `map(torch.load, files)`
    if call.name.startswith("builtins."):  # it only advances something that loads
        return []
    accepted = beneath[0].parameters if beneath else ()
    if call.behaviour == "load" or "map_location" in accepted:
        return _mapped(analysis, call, node, accepted.index("map_location") if "map_location" in accepted else 1)
    if "cpu" in accepted:
        flag = syntax.argument(node, accepted.index("cpu"), "cpu")
        return changes.replace(call.site.document, flag, "True") if flag else []
    is_pickle = any(f"{frame.module}.{frame.function}" == STORAGE_LOADER for frame in beneath)
    return _plain_pickle(analysis, call) if is_pickle else []


def _mapped(analysis: Analysis, call: Call, node: ast.Call, position: int) -> list[Change]:
    """Set a call's `map_location`: the user's device for a model that the code goes on to call, or else the CPU."""
    flow, made = analysis.flow, syntax.stored_names(ast.walk(call.site.statement))
    later = (other.site.call for other in flow.calls if other.time > call.time and other.site.call)
    is_called = any(getattr(expression.func, "id", None) in made for expression in later)
    device = is_called and device_text(flow, [Occasion(call.frame, call.time, analysis.machine.best)])
    if given := syntax.argument(node, position, "map_location"):
        return changes.replace(call.site.document, given, device or '"cpu"')
    return changes.set_keyword(call.site.document, node, "map_location", device or '"cpu"')


def _plain_pickle(analysis: Analysis, call: Call) -> list[Change]:
    """Patch torch's storage loader for the length of a statement, since pickle has no `map_location`."""
    load, importing = names.at_call(call, "torch.load")
    can_restrict = any("weights_only" in frame.parameters for frame in failure_of(analysis).beneath)
    loader = f'lambda data: {load}(io.BytesIO(data), map_location="cpu"{", weights_only=False" * can_restrict})'
    patch = f'with unittest.mock.patch("{STORAGE_LOADER}", {loader}):'
    return importing + changes.put_under(call.site.document, call.site.statement, "import io, unittest.mock", patch)


RULE = Rule("load", examine)
