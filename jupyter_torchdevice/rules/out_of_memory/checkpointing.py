"""Gradient checkpointing: keep few activations, and compute the rest again in the backward pass."""

import ast
from collections.abc import Iterator
from itertools import dropwhile

from ...model.actions import Action, Forget, SetValue, Toggle
from ...model.diagnosis import Fix
from ...model.evidence import Attribute, Path, spelled
from ...source import changes, syntax
from ...source.changes import Change
from ..shared.failure import paths_to
from .needs import Needs

_NOTE = "The gradients are the same, and each step takes longer. Batch normalisation counts each batch twice."


def checkpoint(needs: Needs) -> Fix | None:
    """Offer the library's own checkpointing, if it is the activations that do not fit."""
    shortage, traits = needs.shortage, needs.model.traits
    can_help = needs.is_training and not shortage.is_in_a_step and needs.total < needs.capacity
    if not can_help or "may-checkpoint" not in traits or "checkpoints" in traits:
        return None
    edit, actions = _by_keyword(needs) or _by_method(needs) or ([], [])
    label = f"Compute {needs.name}'s activations again, and do not keep them"
    program, actions = shortage.analysis.program.revised(edit), [*actions, *map(Forget, _old_results(needs))]
    return Fix("checkpoint-gradients", label, program, actions, "Checkpoint gradients", _NOTE) if edit else None


def _old_results(needs: Needs) -> Iterator[str]:
    """Yield the variables that hold the graph of a failed backward pass, and that the re-run assigns again."""
    shortage, flow = needs.shortage, needs.shortage.flow
    site = shortage.failure.site
    if not site or syntax.called_name(site.node) != "backward" or site.document.function_of(site.node):
        return
    above = site.document.statements_before(site.statement)
    passes = {call.site.statement for call in flow.calls_that("forward") if call.value(0) in needs.parts}
    for statement in dropwhile(lambda statement: statement not in passes, above):
        match statement:
            case ast.Assign([ast.Name(name)], value) if name not in syntax.names_in(value):
                yield name


def _by_keyword(needs: Needs) -> tuple[list[Change], list[Action]] | None:
    """Tell the trainer, which turns it on each time that it starts to train."""
    call = needs.trainer
    if not call or not call.site.call or not (keyword := call.facts.checkpointing_keyword):
        return None
    flow, setting = needs.shortage.flow, Attribute(keyword)
    actions: list[Action] = [SetValue((*path, setting), "constant", True) for path in paths_to(flow, call.result)[:1]]
    # The trainer leaves it on, so this step gives Undo something to turn off.
    actions += [Toggle(path, *calls) for path, calls in _switches(needs)] if actions else []
    return (changes.set_keyword(call.site.document, call.site.call, keyword, "True"), actions) if actions else None


def _by_method(needs: Needs) -> tuple[list[Change], list[Action]] | None:
    """Call each model's own method, after the statement that gave the model its variable."""
    flow, edit, actions = needs.shortage.flow, list[Change](), list[Action]()
    for path, (on, off) in _switches(needs):
        bound = flow.globals.find(str(path[0]), flow.arrival or 0)
        if bound and bound.site and not bound.site.document.function_of(bound.site.node):
            edit += changes.insert_after(bound.site.document, bound.site.statement, f"{spelled(path)}.{on}")
            actions.append(Toggle(path, on, off))
    return edit, actions


def _switches(needs: Needs) -> Iterator[tuple[Path, tuple[str, str]]]:
    """Yield the path to each of a library's models in the one that is trained, with its calls for on and off."""
    for part in dict.fromkeys(needs.parts):
        if (calls := part.facts.checkpointing_calls) and part.observed and "may-checkpoint" in part.observed.traits:
            yield from ((path, calls) for path in sorted(paths_to(needs.shortage.flow, part), key=len)[:1])
