"""Find the variable that holds the best device, or a name and a place for a new one."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, takewhile

from ..flow.survey import Survey
from ..flow.values import Class, Constant, Device, Object, Slot, Table, Value, assignments, device_of, options_of
from ..model.machine import kind_of
from ..placement import names
from ..source import syntax
from ..source.site import Site

_NAMES = ("device", "DEVICE", "best_device")


@dataclass(frozen=True)
class DeviceVariable:
    """A variable that holds a device, with the expressions that read it in each form."""

    name: str
    is_text: bool | None = False  # it is a string, and no `torch.device`; None if it is each in turn
    has_index: bool = False
    torch: str = "torch"

    @property
    def as_text(self) -> str:
        return self.name if self.is_text else f"str({self.name})"

    @property
    def as_device(self) -> str:
        return self.name if self.is_text is False else f"{self.torch}.device({self.name})"

    @property
    def kind(self) -> str:
        """An expression for `cuda`, and not `cuda:0`."""
        return self.name if self.is_text and not self.has_index else f"{self.as_device}.type"

    def is_accelerator(self, is_it: bool = True) -> str:
        """Return a test that the device is an accelerator, or with `is_it` false that it is the CPU."""
        return f'{self.name if self.is_text else self.kind} {"!=" if is_it else "=="} "cpu"'


class GlobalDevices:
    """Searches the globals of the cells, or of one file, for the best device of each of `machines`."""

    def __init__(self, survey: Survey, site: Site, machines: tuple[str, ...]) -> None:
        self._survey, self._machines = survey, machines
        self._tables: dict[str, Table] = {kind: survey.globals_of(site.document, kind) for kind in survey.machines}

    def own(self, sites: list[Site]) -> DeviceVariable | None:
        """Find a global of the program's that has the best device at all of these sites."""
        portable = (name for name in self._tables["cuda"] if isinstance(name, str) and self._is_portable(name))
        name = next((name for name in portable if all(self._is_seen_from(site, name) for site in sites)), None)
        return self._described(name) if name else next(self._of_libraries(sites), None)

    def _of_libraries(self, sites: list[Site]) -> Iterator[DeviceVariable]:
        """Yield each `accelerator.device` or its like that has the best device at all of these sites."""

        def has_it(name: str, machine: str, site: Site) -> bool:
            slots = (frame.find(name, time) for _, frame, time in self._survey.readings(site.node, machine))
            return all(slot and _kind_picked_by(slot.value) == machine for slot in slots)

        for name, slot in self._tables["cuda"].items():
            is_a_placer = not slot.previous and _kind_picked_by(slot.value) == "cuda"
            if is_a_placer and all(has_it(str(name), machine, site) for machine in self._machines for site in sites):
                yield DeviceVariable(f"{name}.device")

    def new(self, sites: list[Site]) -> DeviceVariable:
        """Choose a name for a new global. The program may assign it later, but only to the best device."""
        functions = filter(None, (site.document.function_of(site.node) for site in sites))
        hidden = {
            name for function in functions for name in (*syntax.local_names(function), *syntax.all_parameters(function))
        }
        for name in chain(_NAMES, (f"device_{number}" for number in count(2))):
            slots = list(assignments(self._tables["cuda"], name))
            is_the_same = self._is_portable(name) and all(_kinds(slot.value) - {"cpu"} for slot in slots)
            if name not in hidden and (is_the_same or not slots):
                return self._described(name) if slots else DeviceVariable(name)
        raise AssertionError("the names never run out")

    def _is_portable(self, name: str) -> bool:
        """Whether the global gets each machine's own device on that machine."""
        return all(
            any(kind in _kinds(slot.value) for slot in assignments(self._tables[kind], name)) for kind in self._machines
        )

    def _is_seen_from(self, site: Site, name: str) -> bool:
        """Whether the name has the first accelerator whenever the site runs, as a global or as a local."""
        function = site.document.function_of(site.node)
        is_local = function and name in syntax.local_names(function)
        for _, frame, time in self._survey.readings(site.node, "cuda") or self._survey.readings(site.node):
            slot = frame.find(name, time)
            is_unbound = is_local and slot in list(assignments(self._tables["cuda"], name))
            if not slot or is_unbound or not (_kinds(slot.value) - {"cpu"} or self._machines == ("cpu",)):
                return False
            if not all(str(device_of(option)).endswith((":0", "cpu")) for option in options_of(slot.value)):
                return False  # it may be another GPU than the first
        return True

    def _described(self, name: str) -> DeviceVariable:
        slots = list(assignments(self._tables["cuda"], name))
        values = [value for slot in slots for value in options_of(slot.value)]
        forms = {type(value) is not Device for value in values}
        has_index = any(type(value) is Constant and ":" in str(value.value) for value in values)
        torch = (key for key, slot in self._tables["cuda"].items() if getattr(slot.value, "name", "") == "torch")
        return DeviceVariable(name, forms.pop() if len(forms) == 1 else None, has_index, str(next(torch, "torch")))

    def home(self, use: Site) -> Site | None:
        """Find the statement that a new global should follow: the last of the imports around torch's, above `use`."""
        top = use.at(use.document.top_statement_of(use.node))
        # A front end cannot edit what was run with no cell, as at start-up.
        documents = [
            document
            for document in self._survey.neighbours_of(use.document)
            if document.cell_id or not use.document.cell_id
        ]
        earlier = list(
            takewhile(top.__ne__, (Site(document, line) for document in documents for line in document.statements))
        )
        slots = (slot for latest in self._tables["cuda"].values() for slot in latest.history())
        imports = {slot.site for slot in slots if getattr(slot.value, "name", "").partition(".")[0] == "torch"}
        if (start := next((at for at, statement in enumerate(earlier) if statement in imports), None)) is None:
            return None
        # CUDA_VISIBLE_DEVICES is read once, at the first test for CUDA.
        start = max([start, *(at for at, statement in enumerate(earlier) if "_VISIBLE_DEVICES" in statement.text)])
        first = earlier[start]
        rest = takewhile(
            lambda statement: statement.document is first.document and not hasattr(statement.node, "body"),
            earlier[start:],
        )
        return [first, *(statement for statement in rest if syntax.is_import(statement.node))][-1]


def local_variable(survey: Survey, site: Site) -> DeviceVariable | None:
    """Find a local variable that has the accelerator each time that the site runs."""
    found: list[set[DeviceVariable]] = []
    for _, frame, time in survey.readings(site.node, "cuda"):
        own = ((name, slot.value) for name, slot, scope in names.visible(frame, time) if scope.function)
        first = ((name, value) for name, value in own if _kinds(value) and device_of(value) == "cuda:0")
        found.append({DeviceVariable(name, type(value) is not Device, True) for name, value in first})
    return min(set.intersection(*found), key=lambda variable: variable.name, default=None) if found else None


def _kind_picked_by(value: Value) -> str | None:
    """Return the kind of device that a library's object has picked for the program, if it is such an object."""
    match value:
        case Object(stub=Class(), attributes={"device": Slot(Device(str() as name))}) if value.facts.on_the_cpu:
            return kind_of(name)
    return None


def is_picked(value: Value) -> bool:
    """Whether a value is a string or a device that the program chose, as opposed to a tensor's `.device`."""
    return (type(value) is Device and value.follows is None) or (type(value) is Constant and type(value.value) is str)


def _kinds(value: Value) -> set[str]:
    """Return the kinds of device that a value may name, or none if it may be anything but a picked device."""
    options = options_of(value)
    return {kind_of(name) for name in map(device_of, options) if name} if all(map(is_picked, options)) else set()
