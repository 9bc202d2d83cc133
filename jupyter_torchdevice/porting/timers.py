"""CUDA's events, used as a stopwatch. The clock works on any device, once that has finished its work."""

import ast
from collections.abc import Iterator

from ..placement import names
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from ..source.site import Site
from .device_variable import Variable
from .speller import Speller, is_loose


def wait(torch: str, device: Variable) -> str:
    return f"{torch}.get_device_module({device.name}).synchronize()"


class Stopwatch:
    def __init__(self, speller: Speller, event: Site) -> None:
        """It raises `CannotEdit` unless the event has a variable of its own, and only times things."""
        self._speller, self._event, self._name = speller, event, _variable_of(event)
        self._calls = list(map(_timing_call, self._uses()))

    def _uses(self) -> Iterator[Site]:
        survey, home = self._speller.survey, self._event.document.function_of(self._event.node)
        for document in survey.documents:
            for node in document.nodes_mentioning(self._name):
                if not isinstance(node, ast.Name) or node.id != self._name:
                    continue
                slots = (frame.find(self._name, time) for _, frame, time in survey.readings(node))
                if any(one and one.site and one.site.statement is self._event.statement for one in slots):
                    if document.function_of(node) is not home:
                        raise CannotEdit("a function could not assign to it")
                    yield Site(document, node)

    def changes(self, device: Variable) -> list[Change]:
        clock, edit = self._clock()
        edit += changes.replace(*self._event, "0.0")
        for site in self._calls:
            method = syntax.called_name(site.node)
            if method == "elapsed_time":
                first, last = (site.at(one).text for one in syntax.operands(site.node))
                text = f"1000 * ({last} - {first})"
                edit += changes.replace(*site, text if is_loose(site) else f"({text})")
            else:
                edit += changes.replace(*site, wait(self._speller.torch(site), device))
            if method == "record":
                edit += changes.insert_after(site.document, site.statement, f"{self._name} = {clock}()")
        return edit

    def _clock(self) -> tuple[str, list[Change]]:
        """Its name there, and the import that this needs."""
        (document, node), survey = self._event, self._speller.survey
        _, frame, time = survey.readings(node)[0]
        if name := names.library_name(frame, time, "time.perf_counter"):
            return name, []
        is_free = not (slot := frame.find("time", survey.END)) or getattr(slot.value, "name", "") == "time"
        name, line = (
            ("time.perf_counter", "import time") if is_free else ("perf_counter", "from time import perf_counter")
        )
        is_there = any(line in one.text for one in self._speller.changes)
        return name, [] if is_there else changes.insert_before(document, document.top_statement_of(node), line)


def _variable_of(event: Site) -> str:
    statement = event.statement
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        targets, values = ([*syntax.items_of(one)] or [one] for one in (statement.targets[0], statement.value))
        for target, value in zip(targets, values, strict=False):
            if value is event.node and isinstance(target, ast.Name):
                return target.id
    raise CannotEdit("the event has no variable")


def _timing_call(use: Site) -> Site:
    parent = use.parent
    call = use.document.parent(parent) if isinstance(parent, ast.Attribute) else parent
    if isinstance(call, ast.Call):
        is_a_line = isinstance(use.at(call).parent, ast.Expr) and not call.args and not call.keywords
        name = syntax.called_name(call)
        if (name in ("record", "synchronize") and is_a_line) or (name == "elapsed_time" and len(call.args) == 1):
            return use.at(call)
    raise CannotEdit("the event does more than time")
