"""Make a notebook from another machine run here, and still run there."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

import torch

from ..locate.dependencies import written_by
from ..model.diagnosis import Culprit
from ..runtime import private
from ..runtime.apply.move import Move
from ..runtime.apply.places import Place
from ..runtime.apply.steps import Assign, SetDefaultDevice
from ..runtime.apply.transaction import Step
from ..runtime.live import devices, read
from ..runtime.live.walk import Sort, Walk
from ..source import changes, syntax
from ..source.changes import Change
from . import hardware, housekeeping, neighbours, spelling
from .hardware import Mention
from .plan import Inquiry, Remedy

_IMPORTS_TORCH = re.compile(r"import (?:[\w., ]*, *)?torch\b|from fast\w+.* import \*")


def port(inquiry: Inquiry) -> Remedy | None:
    documents = dict.fromkeys([*inquiry.trail.cells, *(site.document for site in inquiry.failure.sites)])
    everywhere = [mention for document in documents for mention in hardware.mentions_in(document)]
    missing = [mention for mention in everywhere if _is_missing(inquiry, mention)]
    wanted = {device for mention in missing for device in mention.devices}

    remedy = Remedy("portable-device", "Pick the best device on any machine, and use it throughout")
    remedy.steps += _forget(inquiry, wanted)
    remedy.changes += [change for document in documents for change in housekeeping.made_portable(document)]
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
    if not devices.exists(private.default_device()):
        remedy.steps.append(SetDefaultDevice(devices.best()))
    remedy.culprits = [_culprit(mention) for mention in missing]
    return remedy if remedy.changes else None


def _is_missing(inquiry: Inquiry, mention: Mention) -> bool:
    is_absent = any(one.startswith("gpu") or not devices.exists(one) for one in mention.devices)
    if is_absent and (not mention.guarded or _is_switched_on(inquiry, mention)):
        return True
    # The number may be computed, or the test wrong, as `if torch.cuda.is_available:` is. The variable tells.
    chosen = devices.device_named(inquiry.failure.namespace.get(hardware.bound_name(mention) or ""))
    return bool(chosen and not devices.exists(chosen) and chosen.startswith(mention.devices))


def _is_switched_on(inquiry: Inquiry, mention: Mention) -> bool:
    """Whether its only guards are flags such as `use_cuda = True`, and they lead to it or may do so."""
    site = inquiry.trail.site(mention.document, mention.node)
    for test, way in hardware.guards(mention.document, mention.node):
        flag = inquiry.value(site, test)
        if flag is not way and not (flag is read.UNKNOWN and syntax.is_path(test) and mention.form == "method"):
            return False
    return True


def _culprit(mention: Mention) -> Culprit:
    name = hardware.bound_name(mention) or mention.text
    return Culprit(name, mention.devices[0].replace("gpu", "cuda"), "device", mention.document.where(mention.node))


def _forget(inquiry: Inquiry, wanted: set[str]) -> Iterator[Step]:
    """A missing device may have been handed on to other variables, and to objects such as a configuration."""
    namespace, walk, best = inquiry.failure.namespace, Walk(0), devices.best()
    absent = {device for name in wanted if (device := devices.device_named(name)) and not devices.exists(device)}
    holders = []
    for name in sorted(written_by(inquiry.dependencies.statements) & namespace.keys()):
        if devices.device_variable(name, value := namespace[name]) in absent:
            yield Assign(Place(namespace, name), type(value)(best.removesuffix(":0")))
        elif read.type_name(value) == "tensortype" and value.is_cuda and not devices.count("cuda"):
            yield Assign(Place(namespace, name), getattr(torch, value.__name__))  # for `torch.cuda.FloatTensor`
        elif walk.sort(value) in (Sort.OBJECT, Sort.CONTAINER):
            holders.append(Place(namespace, name))
    yield from (Move(tuple(holders), best, deep=True, only_from=device) for device in absent)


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
        name = self.torch or "torch"
        if not (self.torch and self._is_torch_imported_before(mention)):
            self._add_line_before(mention, "import torch")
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

    def _add_line_before(self, mention: Mention, line: str) -> None:
        document = mention.document
        self.remedy.changes += changes.insert_before(document, document.top_statement_of(mention.node), line)

    def _is_torch_imported_before(self, mention: Mention) -> bool:
        document = mention.document
        earlier = [cell.text for cell in self.inquiry.trail.up_to(document)[:-1]]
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
        self._add_line_before(uses[0], f"{variable} = {self._choice(uses[0], variable, as_string=False)}")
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
    if mention.form == "default":
        return hardware.as_default_device(mention, variable)
    if mention.form == "type":
        return hardware.as_cpu_type(mention) + changes.append(document, node, f".to({variable})")
    options = [f"{given.arg}={document.text_of(given.value)}" for given in node.keywords if given.arg != "device"]
    return changes.replace_method(document, node, f"to({', '.join([variable, *options])})")
