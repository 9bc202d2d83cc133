"""CUDA's events, used as a stopwatch. The clock works on any device, once that has finished its work."""

import ast
from collections.abc import Callable

from ...flow.values import Symbol
from ...source import changes, syntax
from ...source.changes import CannotEdit, Change
from ...source.site import Site
from .. import names
from .speller import Speller
from .variable import Variable


def translation(
    speller: Speller, event: Site, wait: Callable[[str, Variable], str]
) -> Callable[[Variable], list[Change]]:
    """It raises `CannotEdit` unless the event has a variable of its own, and only times things."""
    name = _variable_of(event)
    function = event.document.function_of(event.node)
    roots = (
        [(event.document, function)]
        if function
        else [(cell, one) for cell in speller.survey.documents for one in cell.mentioning(name)]
    )
    uses = [
        Site(document, node)
        for document, root in roots
        for node in ast.walk(root)
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
        if any(getattr(one, "name", "") == "torch.cuda.Event" for one in _made_by(speller, node))
    ]
    if any(use.document.function_of(use.node) is not function for use in uses):
        raise CannotEdit("a function could not assign to it")
    calls = [_timing_call(use) for use in uses]
    _, frame, time = speller.survey.readings(event.node)[0]
    clock = names.library_name(frame, time, "time.perf_counter")
    is_free = not (slot := frame.find("time", speller.survey.END)) or (
        type(slot.value) is Symbol and slot.value.name == "time"
    )
    importing = [] if clock else ["import time" if is_free else "from time import perf_counter"]
    clock = clock or ("time.perf_counter" if is_free else "perf_counter")

    def translate(variable: Variable) -> list[Change]:
        edit = changes.replace(*event, "0.0")
        if importing and not any(importing[0] in one.text for one in speller.changes):
            edit += changes.insert_before(event.document, event.document.top_statement_of(event.node), *importing)
        for site in calls:
            assert site.call
            waiting = wait(speller.torch(site), variable)
            if syntax.called_name(site.call) == "elapsed_time":
                first, last = (site.at(one).text for one in syntax.operands(site.call))
                text = f"1000 * ({last} - {first})"
                edit += changes.replace(
                    *site, text if isinstance(site.parent, ast.stmt | ast.Call | ast.FormattedValue) else f"({text})"
                )
                continue
            edit += changes.replace(*site, waiting)
            if syntax.called_name(site.call) == "record":
                edit += changes.insert_after(site.document, site.statement, f"{name} = {clock}()")
        return edit

    return translate


def _made_by(speller: Speller, node: ast.Name) -> list[object]:
    """The calls whose results the variable holds there."""
    slots = (frame.find(node.id, time) for _, frame, time in speller.survey.readings(node))
    statements = {slot.site.statement for slot in slots if slot and slot.site}
    calls = (one for statement in statements for one in ast.walk(statement) if isinstance(one, ast.Call))
    return [value for one in calls for value in speller.survey.values(one.func)]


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
