"""Replace CUDA events that only time things with the clock, read once the device has finished its work."""

import ast
from collections.abc import Iterator

from ..placement import names
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from ..source.site import Site
from .device_variable import DeviceVariable
from .writer import PortWriter, needs_no_brackets


def wait(torch: str, device: DeviceVariable) -> str:
    """Return the call that waits for a device to finish its work."""
    return f"{torch}.get_device_module({device.name}).synchronize()"


class EventTimer:
    """A CUDA event that has a variable of its own and only times things. Any other raises `CannotEdit`."""

    def __init__(self, writer: PortWriter, event: Site) -> None:
        self._writer, self._event, self._name = writer, event, _variable_of(event)
        self._calls = list(map(_timing_call, self._uses()))

    def _uses(self) -> Iterator[Site]:
        survey, home = self._writer.survey, self._event.document.function_of(self._event.node)
        for document in survey.documents:
            for node in document.nodes_mentioning(self._name):
                if not isinstance(node, ast.Name) or node.id != self._name:
                    continue
                slots = (frame.find(self._name, time) for _, frame, time in survey.readings(node))
                if any(slot and slot.site and slot.site.statement is self._event.statement for slot in slots):
                    if document.function_of(node) is not home:
                        raise CannotEdit("a function could not assign to it")
                    yield Site(document, node)

    def changes(self, device: DeviceVariable) -> list[Change]:
        """Return the changes that turn the event into a reading of the clock."""
        clock, edit = self._clock()
        edit += changes.replace(*self._event, "0.0")
        for site in self._calls:
            method = syntax.called_name(site.node)
            if method == "elapsed_time":
                first, last = (site.at(event).text for event in syntax.operands(site.node))
                text = f"1000 * ({last} - {first})"
                edit += changes.replace(*site, text if needs_no_brackets(site) else f"({text})")
            else:
                edit += changes.replace(*site, wait(self._writer.torch(site), device))
            if method == "record":
                edit += changes.insert_after(site.document, site.statement, f"{self._name} = {clock}()")
        return edit

    def _clock(self) -> tuple[str, list[Change]]:
        """Return the name of `perf_counter` beside the event, and the import that it needs."""
        (document, node), survey = self._event, self._writer.survey
        _, frame, time = survey.readings(node)[0]
        if name := names.library_name(frame, time, "time.perf_counter"):
            return name, []
        is_free = not (slot := frame.find("time", survey.END)) or getattr(slot.value, "name", "") == "time"
        name, line = (
            ("time.perf_counter", "import time") if is_free else ("perf_counter", "from time import perf_counter")
        )
        is_there = any(line in change.text for change in self._writer.changes)
        return name, [] if is_there else changes.insert_before(document, document.top_statement_of(node), line)


def _variable_of(event: Site) -> str:
    statement = event.statement
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        targets, values = ([*syntax.items_of(side)] or [side] for side in (statement.targets[0], statement.value))
        for target, value in zip(targets, values, strict=False):
            if value is event.node and isinstance(target, ast.Name):
                return target.id
    raise CannotEdit("the event has no variable")


def _timing_call(use: Site) -> Site:
    """Return the `record`, `synchronize` or `elapsed_time` call that a use of the event is part of."""
    parent = use.parent
    call = use.document.parent(parent) if isinstance(parent, ast.Attribute) else parent
    if isinstance(call, ast.Call):
        is_a_line = isinstance(use.at(call).parent, ast.Expr) and not call.args and not call.keywords
        name = syntax.called_name(call)
        if (name in ("record", "synchronize") and is_a_line) or (name == "elapsed_time" and len(call.args) == 1):
            return use.at(call)
    raise CannotEdit("the event does more than time")
