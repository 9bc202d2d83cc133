"""Point every device that a computation names at the CPU, in the source and in the live objects."""

import ast
from collections.abc import Iterator
from functools import cached_property

from ...flow.analysis import Analysis
from ...flow.graph import Call
from ...flow.library.tensors import tensor_type
from ...flow.values import (
    Constant,
    Device,
    Frame,
    Symbol,
    Value,
    assignments,
    constant,
    device_of,
    options_of,
    placed,
    why_unmovable,
)
from ...model.actions import Action, MakeAgain, MoveTo, SetDefaultDevice, SetValue
from ...model.evidence import Observed
from ...model.machine import ACCELERATORS, device_named, is_accelerator
from ...model.program import Program
from ...placement import names
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.site import Site
from .computation import computation_of


def accelerator_variables(analysis: Analysis) -> set[str]:
    """Return the live variables, such as `device`, that name an accelerator."""
    given = {argument.value for call in analysis.flow.calls for argument in call.device_arguments}
    found = set()
    for name, seen in analysis.evidence.variables.items():
        slot = analysis.flow.globals.variables.get(name)
        is_device = seen.sort == "device" or (slot and slot.value in given)
        if is_device and is_accelerator(_named_by(seen)):
            found.add(name)
    return found


def _named_by(seen: Observed) -> str | None:
    return seen.device if seen.sort == "device" else device_named(seen.value) if seen.sort == "constant" else None


class MoveToCpu:
    """The changes and the actions that take one computation to the CPU."""

    def __init__(self, analysis: Analysis, variables: set[str]) -> None:
        self._analysis, self._flow = analysis, analysis.flow
        self.variables, self.seen, self.calls = computation_of(analysis, variables)
        self._devices = accelerator_variables(analysis) & self.variables

    @property
    def is_possible(self) -> bool:
        """Whether every model can go. One that is quantized or dispatched stays where its load has put it."""
        live = (module for observed in self.seen.values() for module in observed.modules())
        return not any(map(_has_to_stay, live)) and not any(map(_loads_for_good, self.calls))

    # ---- The source

    def changes(self) -> list[Change]:
        """Return the changes to the source. Where two overlap, the one for a variable's whole assignment is kept."""
        edit: list[Change] = []
        calls = {call.site: call for call in self.calls if not call.is_from_stub}.values()
        own = [*self._of_variables(), *(change for call in calls for change in self._of_call(call))]
        own += [change for call in self.calls for change in self._of_arguments(call)]
        for change in dict.fromkeys(own):
            edit += [] if any(map(change.clashes_with, edit)) else [change]
        return edit

    def _of_variables(self) -> Iterator[Change]:
        """Edit the assignments of the variables that hold a device or a CUDA tensor type."""
        top = self._flow.globals
        for name in self.variables & top.variables.keys():
            for slot in top.variables[name].history():
                site, value = slot.site, slot.value
                if not site or not isinstance(line := site.parent, ast.Assign | ast.AnnAssign) or not line.value:
                    continue
                if name in self._devices and not getattr(value, "follows", None):
                    is_text = type(value) is not Device and self._analysis.evidence.variables[name].sort != "device"
                    yield from _cpu(site.at(line.value), top, slot.time, is_text)
                elif type(value) is Symbol and _is_cuda_type(value.name):
                    text, importing = names.qualified(site, top, slot.time, value.name.replace(".cuda", ""))
                    yield from importing + changes.replace(site.document, line.value, text)

    def _of_call(self, call: Call) -> list[Change]:
        """Edit a call that picks its device without a device argument, as `.cuda()` does."""
        document, node = call.site.document, call.site.call
        if not node:
            return []
        if call.is_method and call.last_name in ACCELERATORS and syntax.receiver(node):
            return changes.replace_method(document, node, "cpu()")
        if why_unmovable(call.result) and (layout := call.keywords.get("device_map")) and not device_of(layout.value):
            return changes.set_keyword(document, node, "device_map", '"cpu"')
        if call.facts.on_the_cpu:
            keyword, value = call.facts.on_the_cpu
            count = syntax.keyword(node, "devices")  # a list of GPUs means nothing to the CPU
            edit = changes.ensure(document, count, "1") if count else []
            return edit + changes.set_keyword(document, node, keyword, repr(value).replace("'", '"'))
        if call.last_name == "set_default_tensor_type" and syntax.receiver(node):
            given = call.value(0)
            is_cuda = _is_cuda_type(getattr(given, "name", None) or constant(given))
            return changes.replace_method(document, node, 'set_default_device("cpu")') if is_cuda else []
        kinds = [node.func] if _is_cuda_type(call.name) else node.args[:1] if call.last_name == "type" else []
        texts = {kind: text.replace(".cuda.", ".") for kind in kinds if ".cuda." in (text := document.text_of(kind))}
        return [change for kind, text in texts.items() for change in changes.replace(document, kind, text)]

    def _of_arguments(self, call: Call) -> Iterator[Change]:
        """Edit the devices that a call is given, where no variable's edit reaches them."""
        for given, argument in call.device_arguments if call.name != "torch.device" else ():
            for value in (source for option in options_of(given) for source in self._made_from(option)):
                is_picked = type(value) is Constant or (type(value) is Device and not value.follows)
                if not is_picked or not is_accelerator(device_of(value)) or value in self._in_variables:
                    continue
                if site := self._where_to_edit(value, argument):
                    yield from _cpu(site, call.frame, call.time, site == argument or type(value) is Constant)

    @cached_property
    def _in_variables(self) -> set[Value]:
        """The devices whose assignments are edited, as opposed to one that is imported."""
        slots = (slot for name in self._devices for slot in assignments(self._flow.globals.variables, name))
        assigned = (slot for slot in slots if slot.site and isinstance(slot.site.parent, ast.Assign | ast.AnnAssign))
        return {
            source
            for slot in assigned
            for option in options_of(slot.value)
            for source in (option, *self._made_from(option))
        }

    def _made_from(self, device: Value) -> tuple[Value, ...]:
        """Return the values of the `name` in `torch.device(name)`, or else the device itself."""
        making = next((call for call in self._flow.calls_that("device") if call.result is device), None)
        given = making and making.argument(0)
        return options_of(given.value) if given and given.site and syntax.is_path(given.site.node) else (device,)

    def _where_to_edit(self, device: Value, argument: Site | None) -> Site | None:
        """Return where a device is written; or where it is passed in, if that spares a file or a shared value."""
        origin: Site | None = getattr(device, "site", None)
        if not origin or type(constant(device)) is int or self._is_asked_for(device):
            return self._passed_in(device, argument)
        if origin.document.path and argument and not argument.document.path:
            return self._passed_in(device, argument)
        if origin.document.path and not origin.document.function_of(origin.node):
            raise CannotEdit("a module picked its device when it was imported")
        return _whole_choice(origin)

    def _passed_in(self, device: Value, use: Site | None) -> Site | None:
        """Return the use itself; or for a parameter, which its function has to go on obeying, the caller's argument."""
        if not use or not _is_of_a_parameter(use):
            return use
        frames = (frame for call in self.calls for frame in call.frame.stack())
        given = ((frame.variables, name, site) for frame in frames for name, site in frame.passed.items())
        for variables, name, site in given:
            if assignments(variables, name)[-1].value is device and not _is_of_a_parameter(site):
                return site
        raise CannotEdit("it is not known where a function gets its device")

    def _is_asked_for(self, value: Value) -> bool:
        """Whether a library gave this value as its default device, which other code may ask for too."""
        makers = (call for call in self.calls if call.result is value)
        return any(maker.behaviour != "device" and maker.last_name != "current_accelerator" for maker in makers)

    # ---- The live objects

    def actions(self, program: Program) -> list[Action]:
        """Return the actions for the live objects. `program` is the edited one."""
        seen = self.seen
        actions: list[Action] = [
            SetValue((name,), "device" if seen[name].sort == "device" else "constant", "cpu")
            for name in sorted(self._devices)
        ]
        if is_accelerator(self._analysis.evidence.default_device):
            actions.append(SetDefaultDevice("cpu"))
        holders = sorted(
            name for name, observed in seen.items() if observed.sort not in ("constant", "library", "device")
        )
        return [*actions, MoveTo(tuple((name,) for name in holders), "cpu", deep=True), *self.remakings(program)]

    def remakings(self, program: Program) -> Iterator[MakeAgain]:
        """Yield an action for each object that has settled on its device for good, as a trainer has."""
        for call in self.calls:
            is_fixed = call.facts.on_the_cpu or call.facts.keeps_its_device
            match call.site.parent if is_fixed and call.has_run and not call.frame.function else None:
                case ast.Assign([ast.Name(name)]) if self._flow.globals.variables[name].value is call.result:
                    yield MakeAgain(name, program.counterpart(call.site).text)


def _has_to_stay(module: Observed) -> bool:
    """Whether a live module cannot go to the CPU. Weights on the meta device have no values to move."""
    is_quantized_there = "quantized" in module.traits and any(map(is_accelerator, module.devices()))
    return is_quantized_there or "dispatched" in module.traits or "meta" in module.devices()


def _loads_for_good(call: Call) -> bool:
    """Whether a call puts an unmovable model on an accelerator. A `device_map` that has yet to run can be edited."""
    traits = why_unmovable(call.result)
    is_editable = traits == {"dispatched"} and "device_map" in call.keywords and not call.has_run
    if not call.result or not traits or is_editable or call.is_dormant:
        return False
    return any(is_accelerator(weight.device) for weight in placed(call.result))


def _is_cuda_type(name: object) -> bool:
    return bool((found := tensor_type(name)) and is_accelerator(found[0]))


def _whole_choice(site: Site) -> Site:
    while isinstance(parent := site.parent, ast.IfExp | ast.BoolOp):
        site = site.at(parent)
    return site


def _is_of_a_parameter(site: Site) -> bool:
    function = site.document.function_of(site.node)
    return bool(function and syntax.root_name(site.node) in syntax.all_parameters(function))


def _cpu(site: Site, frame: Frame, time: int, is_text: bool) -> list[Change]:
    if is_text:
        return changes.ensure(site.document, site.node, '"cpu"')
    function, importing = names.qualified(site, frame, time, "torch.device")
    return importing + changes.ensure(site.document, site.node, f'{function}("cpu")')
