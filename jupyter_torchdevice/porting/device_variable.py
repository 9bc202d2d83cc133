"""The variable that holds the best device: the program's own if it has one, or else a new one beside the imports."""

from dataclasses import dataclass
from itertools import chain, count, takewhile

from ..flow.survey import Survey
from ..flow.values import Constant, Device, Table, Value, assignments, device_of, options_of
from ..model.machine import kind_of
from ..placement import names
from ..source import syntax
from ..source.site import Site

_NAMES = ("device", "DEVICE", "best_device")


@dataclass(frozen=True)
class Variable:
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
        return f'{self.name if self.is_text else self.kind} {"!=" if is_it else "=="} "cpu"'


class Globals:
    """Those of the cells, or of one file."""

    def __init__(self, survey: Survey, site: Site, machines: tuple[str, ...]) -> None:
        """`machines` are those on which a variable has to have the best device."""
        self._survey, self._machines = survey, machines
        self._tables: dict[str, Table] = {kind: survey.globals_of(site.document, kind) for kind in survey.machines}

    def own(self, sites: list[Site]) -> Variable | None:
        """One that has the best device at all of these."""
        portable = (name for name in self._tables["cuda"] if isinstance(name, str) and self._is_portable(name))
        name = next((name for name in portable if all(self._is_seen_from(site, name) for site in sites)), None)
        return self._described(name) if name else None

    def new(self, sites: list[Site]) -> Variable:
        """It may share its name with one that the program makes later, if that is never anything else."""
        functions = filter(None, (site.document.function_of(site.node) for site in sites))
        hidden = {name for one in functions for name in (*syntax.local_names(one), *syntax.all_parameters(one))}
        for name in chain(_NAMES, (f"device_{number}" for number in count(2))):
            slots = list(assignments(self._tables["cuda"], name))
            is_the_same = self._is_portable(name) and all(_kinds(one.value) - {"cpu"} for one in slots)
            if name not in hidden and (is_the_same or not slots):
                return self._described(name) if slots else Variable(name)
        raise AssertionError("there is no end to the names")

    def _is_portable(self, name: str) -> bool:
        return all(
            any(kind in _kinds(slot.value) for slot in assignments(self._tables[kind], name)) for kind in self._machines
        )

    def _is_seen_from(self, site: Site, name: str) -> bool:
        """A function's own variable of that name will do as well, if it has the accelerator too."""
        function = site.document.function_of(site.node)
        is_local = function and name in syntax.local_names(function)
        for _, frame, time in self._survey.readings(site.node, "cuda") or self._survey.readings(site.node):
            slot = frame.find(name, time)
            is_unbound = is_local and slot in list(assignments(self._tables["cuda"], name))
            if not slot or is_unbound or not (_kinds(slot.value) - {"cpu"} or self._machines == ("cpu",)):
                return False
            if not all(str(device_of(one)).endswith((":0", "cpu")) for one in options_of(slot.value)):
                return False  # it may be another GPU than the first
        return True

    def _described(self, name: str) -> Variable:
        slots = list(assignments(self._tables["cuda"], name))
        values = [one for slot in slots for one in options_of(slot.value)]
        forms = {type(one) is not Device for one in values}
        has_index = any(type(one) is Constant and ":" in str(one.value) for one in values)
        torch = (key for key, slot in self._tables["cuda"].items() if getattr(slot.value, "name", "") == "torch")
        return Variable(name, forms.pop() if len(forms) == 1 else None, has_index, str(next(torch, "torch")))

    def home(self, use: Site) -> Site | None:
        """The statement after which a new one goes: the last of the imports around torch's, if those come first."""
        top = use.at(use.document.top_statement_of(use.node))
        # A front end cannot edit what was run with no cell, as at start-up.
        documents = [one for one in self._survey.neighbours_of(use.document) if one.cell_id or not use.document.cell_id]
        earlier = list(takewhile(top.__ne__, (Site(one, line) for one in documents for line in one.statements)))
        slots = (slot for latest in self._tables["cuda"].values() for slot in latest.history())
        imports = {slot.site for slot in slots if getattr(slot.value, "name", "").partition(".")[0] == "torch"}
        if (start := next((at for at, one in enumerate(earlier) if one in imports), None)) is None:
            return None
        # CUDA_VISIBLE_DEVICES is read once, at the first test for CUDA.
        start = max([start, *(at for at, one in enumerate(earlier) if "_VISIBLE_DEVICES" in one.text)])
        first = earlier[start]
        rest = takewhile(lambda one: one.document is first.document and not hasattr(one.node, "body"), earlier[start:])
        return [first, *(one for one in rest if syntax.is_import(one.node))][-1]


def local_variable(survey: Survey, site: Site) -> Variable | None:
    """The one of a function's own that has the accelerator, each time that this runs."""
    found: list[set[Variable]] = []
    for _, frame, time in survey.readings(site.node, "cuda"):
        own = ((name, slot.value) for name, slot, scope in names.visible(frame, time) if scope.function)
        first = ((name, one) for name, one in own if _kinds(one) and device_of(one) == "cuda:0")
        found.append({Variable(name, type(one) is not Device, True) for name, one in first})
    return min(set.intersection(*found), key=lambda one: one.name, default=None) if found else None


def _kinds(value: Value) -> set[str]:
    """Of the devices that a variable may name. One that follows a tensor was not picked."""
    options = options_of(value)
    is_device = (
        one.follows is None if type(one) is Device else type(getattr(one, "value", 0)) is str for one in options
    )
    return {kind_of(name) for name in map(device_of, options) if name} if all(is_device) else set()
