"""Smaller batches, with the effective batch size kept as it was."""

import ast
from fnmatch import fnmatchcase

from ...flow.graph import Call, Flow
from ...flow.values import Constant, Container, Object, constant, is_trainer
from ...model.actions import Action, AddCallback, Renumber
from ...model.diagnosis import Fix
from ...source import changes, syntax
from ...source.changes import Change
from ..shared.failure import paths_to
from .batches import BatchSizes
from .shortage import Shortage


def accumulate(shortage: Shortage, sizes: BatchSizes) -> Fix | None:
    """Offer smaller batches whose gradients add up, where a framework trains and has an argument for that."""
    if not sizes.sizes or sizes.is_evaluating or not (call := trainers_maker(shortage.flow)) or not call.site.call:
        return None
    times = sizes.largest // sizes.smaller(sizes.largest)
    edit, actions = (
        _by_callback(shortage, sizes, call) if call.facts.accumulating_callback else _by_keyword(sizes, call, times)
    )
    if not edit:
        return None
    return Fix(
        "accumulate-gradients",
        f"Use batches of {sizes.smaller(sizes.largest)}, and add up the gradients of {times} for each step",
        shortage.analysis.program.revised(sizes.edit() + edit),
        [*sizes.actions(), *actions],
        "Accumulate gradients",
        "The effective batch size stays as it was. Batch normalisation sees the smaller batches.",
    )


def trainers_maker(flow: Flow) -> Call | None:
    """Return the call that has made the failed trainer, or its arguments."""
    owners = (call.value(0) for call in flow.calls if call.is_failed)
    trainer = next((owner for owner in owners if is_trainer(owner)), None)
    maker = next((call for call in flow.calls if type(trainer) is Object and call.result is trainer), None)
    given = [argument.value for argument in maker.all if type(argument.value) is Object] if maker else []
    makers = (call for call in reversed(flow.calls) if call is maker or call.result in given)
    return next((call for call in makers if call.facts.accumulates and not call.is_open), None)


def _by_keyword(sizes: BatchSizes, call: Call, times: int) -> tuple[list[Change], list[Action]]:
    assert call.site.call
    if type(old := constant(call.value(None, call.facts.accumulates) or Constant(1))) is not int:
        return [], []
    edit = changes.set_keyword(call.site.document, call.site.call, call.facts.accumulates, str(old * times))
    return edit, [Renumber({old: old * times}, owners=tuple(sizes.owners(call)), fields=(call.facts.accumulates,))]


def _by_callback(shortage: Shortage, sizes: BatchSizes, call: Call) -> tuple[list[Change], list[Action]]:
    assert call.site.call
    document, (module, _, name) = call.site.document, call.facts.accumulating_callback.rpartition(".")
    if any(name in cell.text for cell in shortage.flow.documents):  # it counts items, so a smaller batch keeps the size
        return [], []
    callback = f"{name}({sizes.largest})"
    match syntax.keyword(call.site.call, call.facts.accumulates):
        case None:
            edit = changes.set_keyword(document, call.site.call, call.facts.accumulates, callback)
        case ast.List([*_, last]):
            edit = changes.surround(document, last, "", f", {callback}")
        case ast.Call() as only if type(call.value(None, call.facts.accumulates)) is not Container:
            edit = changes.surround(document, only, "[", f", {callback}]")
        case _:
            return [], []
    exporters = f"{module.partition('.')[0]}.*.all"
    stars = call.frame.find("*", call.time)
    modules = constant(stars.value) if stars else ()
    if not (isinstance(modules, tuple) and any(fnmatchcase(imported, exporters) for imported in modules)):
        edit += changes.insert_before(document, call.site.statement, f"from {module} import {name}")
    return edit, [
        AddCallback(path, call.facts.accumulating_callback, sizes.largest)
        for path in paths_to(shortage.flow, call.result)[:1]
    ]
