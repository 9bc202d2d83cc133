"""Make a notebook from another machine run here, and still run there."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

import torch

from .. import private
from ..apply.move import Move
from ..apply.places import Place
from ..apply.steps import Assign, SetDefaultDevice
from ..diagnosis import Culprit
from ..live import devices
from ..live.walk import Sort, Walk
from ..source import changes, syntax
from ..source.changes import Change
from ..source.document import Document
from . import hardware, neighbours, spelling
from .hardware import Mention
from .plan import Inquiry, Remedy

# They fail without their backend, and nothing depends on them.
_HOUSEKEEPING = frozenset(
    "set_device synchronize reset_peak_memory_stats get_device_name get_device_properties memory_summary "
    "current_device".split()
)
_IMPORTS_TORCH = re.compile(r"import (?:[\w., ]*, *)?torch\b|from fast\w+.* import \*")


def port(inquiry: Inquiry) -> Remedy | None:
    documents = dict.fromkeys([*inquiry.trail.cells, *(site.document for site in inquiry.failure.sites)])
    everywhere = [mention for document in documents for mention in hardware.mentions_in(document)]
    missing = [mention for mention in everywhere if _is_missing(inquiry, mention)]
    wanted = {device for mention in missing for device in mention.devices}

    remedy = Remedy("portable-device", "Pick the best device on any machine, and use it throughout")
    remedy.changes += [change for document in documents for change in _housekeeping(document)]
    if devices.count("cuda") and wanted and all(device.startswith("cuda") for device in wanted):
        remedy.label = "Use a GPU that exists"
        _renumber(inquiry, missing, remedy)
    else:
        # The cells share their globals, and each file has its own.
        groups = defaultdict(list)
        for mention in missing:
            groups[mention.document.path].append(mention)
        for group in groups.values():
            _Port(inquiry, group, remedy).carry_out(everywhere)
    remedy.steps += _forget(inquiry, wanted)
    if not devices.exists(private.default_device()):
        remedy.steps.append(SetDefaultDevice(devices.best()))
    remedy.culprits = [_culprit(mention) for mention in missing]
    return remedy if remedy.changes else None


def _is_missing(inquiry: Inquiry, mention: Mention) -> bool:
    if not mention.guarded and any(
        device.startswith("gpu") or not devices.exists(device) for device in mention.devices
    ):
        return True
    # The number may be computed, or the test wrong, as `if torch.cuda.is_available:` is. The variable tells.
    chosen = devices.device_named(inquiry.failure.namespace.get(hardware.bound_name(mention) or ""))
    return bool(chosen and not devices.exists(chosen) and chosen.startswith(mention.devices))


def _culprit(mention: Mention) -> Culprit:
    name = hardware.bound_name(mention) or mention.text
    return Culprit(name, mention.devices[0].replace("gpu", "cuda"), "device", mention.document.where(mention.node))


def _forget(inquiry: Inquiry, wanted: set[str]) -> list[Move]:
    """Objects may remember a missing device, as a configuration does."""
    namespace, walk = inquiry.failure.namespace, Walk(0)
    written = sorted({name for statement in inquiry.dependencies.statements for name in statement.writes})
    holders = [name for name in written if walk.sort(namespace.get(name)) in (Sort.OBJECT, Sort.CONTAINER)]
    places = tuple(Place(namespace, name) for name in holders)
    absent = {device for name in wanted if (device := devices.device_named(name)) and not devices.exists(device)}
    return [Move(places, devices.best(), deep=True, only_from=device) for device in absent]


def _renumber(inquiry: Inquiry, missing: list[Mention], remedy: Remedy) -> None:
    namespace = inquiry.failure.namespace
    for mention in missing:
        for node in mention.indices:
            text = mention.document.text_of(node)
            zero = re.sub(r"\d+", "0", text) if isinstance(node, ast.Constant) else '"cuda:0"'
            remedy.changes += changes.replace(mention.document, node, zero)
        if (name := hardware.bound_name(mention)) and name in namespace:
            first = "cuda:0" if type(namespace[name]) is str else torch.device("cuda:0")
            remedy.steps.append(Assign(Place(namespace, name), first))


class _Port:
    """Send the missing devices of the cells, or of one file, through one portable variable."""

    def __init__(self, inquiry: Inquiry, missing: list[Mention], remedy: Remedy) -> None:
        self.inquiry, self.missing, self.remedy = inquiry, missing, remedy
        self.path = missing[0].document.path
        own = (site.scope.namespace for site in inquiry.failure.sites if site.document.path == self.path)
        self.namespace = next(own, inquiry.failure.namespace)
        self.torch = spelling.module_name(self.namespace, "torch")

    def carry_out(self, everywhere: list[Mention]) -> None:
        for mention in self.missing:
            if name := hardware.bound_name(mention):
                choice = self._choice(mention, name, as_string="device(" not in mention.text)
                self.remedy.changes += changes.replace(mention.document, mention.node, choice)
        if uses := [mention for mention in self.missing if not hardware.bound_name(mention)]:
            earlier = everywhere[: everywhere.index(uses[0])]
            variable = self._existing_variable(earlier, uses) or self._new_variable(uses)
            self.remedy.changes += [change for mention in uses for change in _using(variable, mention)]

    def _choice(self, mention: Mention, variable: str, as_string: bool) -> str:
        """The expression that picks the best device. It also gives the live variable the same value."""
        document, name = mention.document, self.torch or "torch"
        if not (self.torch and self._is_torch_imported_before(mention)):
            self.remedy.changes += changes.insert_before(
                document, document.top_statement_of(mention.node), "import torch"
            )
            self.remedy.steps += [] if self.torch else [Assign(Place(self.namespace, "torch"), torch)]
        here = devices.kind_of(devices.best())
        if not any(isinstance(step, Assign) and step.place.name == variable for step in self.remedy.steps):
            self.remedy.steps.append(Assign(Place(self.namespace, variable), here if as_string else torch.device(here)))

        numbered = (device for device in mention.devices if device.startswith("cuda:") and device != "cuda:0")
        options = [f'"{next(numbered, "cuda")}" if {name}.cuda.is_available()']
        if devices.count("xpu") or mention.devices[0].startswith("xpu"):
            options.append(f'"xpu" if {name}.xpu.is_available()')
        options += [f'"mps" if {name}.backends.mps.is_available()', '"cpu"']
        return " else ".join(options) if as_string else f"{name}.device({' else '.join(options)})"

    def _is_torch_imported_before(self, mention: Mention) -> bool:
        cells, document = self.inquiry.trail.cells, mention.document
        earlier = [cell.text for cell in cells[: cells.index(document)]] if document in cells else []
        return any(map(_IMPORTS_TORCH.search, [*earlier, document.text[: document.span(mention.node)[0]]]))

    def _existing_variable(self, earlier: list[Mention], uses: list[Mention]) -> str | None:
        candidates = [hardware.bound_name(mention) for mention in earlier if mention.document.path == self.path]
        first_use = self.inquiry.trail.site(uses[0].document, uses[0].node)
        for name in ("device", "DEVICE", "dev"):  # it may be set in some other way, such as by a function
            device = devices.device_named(self.namespace.get(name))
            if device and devices.exists(device) and neighbours.is_bound_before(self.inquiry, name, first_use):
                candidates.append(name)
        return next((name for name in candidates if name and name not in _local_names(uses)), None)

    def _new_variable(self, uses: list[Mention]) -> str:
        statements = (one for cell in self.inquiry.trail.cells for one in cell.mentioning("device", "DEVICE"))
        taken = {*self.namespace, *_local_names(uses), *syntax.stored_names(syntax.own_nodes(statements))}
        variable = next(name for name in ("device", "DEVICE", "best_device", "portable_device") if name not in taken)
        document, line = uses[0].document, f"{variable} = {self._choice(uses[0], variable, as_string=False)}"
        self.remedy.changes += changes.insert_before(document, document.top_statement_of(uses[0].node), line)
        return variable


def _local_names(uses: list[Mention]) -> set[str]:
    """The names that would hide a global from any of these."""
    functions = filter(None, (mention.document.function_of(mention.node) for mention in uses))
    nodes = [node for function in functions for node in ast.walk(function)]
    return syntax.stored_names(nodes) | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _using(variable: str, mention: Mention) -> list[Change]:
    document, node = mention.document, mention.node
    if mention.form == "value" or not isinstance(node, ast.Call):
        return changes.replace(document, node, variable)
    if mention.form == "type":
        return hardware.as_cpu_type(mention) + changes.append(document, node, f".to({variable})")
    options = [f"{given.arg}={document.text_of(given.value)}" for given in node.keywords if given.arg != "device"]
    return changes.replace_method(document, node, f"to({', '.join([variable, *options])})")


def _housekeeping(document: Document) -> Iterator[Change]:
    """What names a backend without naming a device."""
    for call in document.nodes_mentioning(*devices.ACCELERATORS, "accelerator"):
        if not isinstance(call, ast.Call) or hardware.is_guarded(document, call):
            continue
        match syntax.keyword(call, "accelerator"), call:
            case ast.Constant(value="gpu" | "cuda" | "mps" as kind) as given, _ if not devices.count(kind):
                yield from changes.replace(document, given, '"auto"')
            case _, ast.Call(func=ast.Attribute(ast.Attribute(ast.Name(root), kind), name)) if (
                kind in devices.ACCELERATORS
            ):
                yield from _backend_call(document, call, root, kind, name)


def _backend_call(document: Document, call: ast.Call, root: str, kind: str, name: str) -> list[Change]:
    """Such as `torch.cuda.synchronize()`."""
    if devices.count(kind):
        index = call.args[0] if name == "set_device" and call.args else None
        too_high = isinstance(index, ast.Constant) and type(index.value) is int and index.value >= devices.count(kind)
        return changes.replace(document, index, "0") if index and too_high else []
    fails = name in _HOUSEKEEPING or (kind, name) == ("mps", "empty_cache")
    if not fails or not isinstance(statement := document.statement_of(call), ast.Expr):
        return []
    return changes.put_under(
        document, statement, f"if {root}.{'backends.mps' if kind == 'mps' else kind}.is_available():"
    )
