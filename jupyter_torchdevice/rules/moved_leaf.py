"""`moved-leaf`: a trainable tensor was moved, and its gradient goes to the original. The fix keeps it a leaf."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow
from ..flow.library.training import tensors_of
from ..flow.values import Storage, Tensor
from ..model.actions import Action, MakeLeaf
from ..model.finding import Finding, Rewrite, named
from ..model.problem import Problem, quoted
from ..model.wording import listing
from ..placement import draws
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from ..source.site import Site
from .rule import Rule
from .shared.context import caller_of
from .shared.culprits import culprit

_ADVICE = "Ask for the gradient once the tensor is on its device"
_WHY = (
    "To autograd a move is a computation, so the gradient passes through the copy to the original, which is not used."
)


class MovedLeaf(NamedTuple):
    """A move of a trainable tensor."""

    move: Call
    original: Site
    copy: Tensor

    @property
    def name(self) -> str:
        """The variable that the copy is assigned to, or else the original's text."""
        site = self.move.site
        holder = site.parent
        if isinstance(holder, ast.Tuple) and isinstance(statement := site.statement, ast.Assign):
            pairs = zip(holder.elts, syntax.items_of(statement.targets[0]), strict=False)
            return next((site.at(target).text for item, target in pairs if item is site.node), self.original.text)
        return site.at(holder.targets[0]).text if isinstance(holder, ast.Assign) else self.original.text


def examine(analysis: Analysis) -> Finding:
    moved = moved_leaves(analysis.flow)
    rows = [culprit(analysis.flow, leaf.name, leaf.copy, f"moved in {leaf.move.site.where}") for leaf in moved]
    summary = f"{named(rows) if rows else 'This is'} a moved copy of a trainable tensor, and cannot be trained."
    return Finding(summary, f"{_WHY} {_ADVICE}.", rows, rewrite=next(iter(rewrites(analysis)), None))


def check(analysis: Analysis) -> Iterator[Problem]:
    """Yield a warning for each moved leaf. An optimizer refuses one, but its `.grad` is only None."""
    for leaf in moved_leaves(analysis.flow):
        site = leaf.move.site
        summary = f"{quoted(leaf.name)} is a moved copy of a trainable tensor, and gets no gradient"
        yield Problem("moved-leaf", "warning", site, summary, _ADVICE, caller_of(site, leaf.move.frame))


def moved_leaves(flow: Flow) -> list[MovedLeaf]:
    """Return the copies that are trained or whose gradient is read, when nothing asks for the original's."""
    moves = list(_moves_of_leaves(flow))
    wanted = _expected_to_be_leaves(flow) - _provided_for(flow) if moves else set()
    return [
        leaf for original, leaf in moves if leaf.copy.storage.created_at in wanted and original.created_at not in wanted
    ]


def _moves_of_leaves(flow: Flow) -> Iterator[tuple[Storage, MovedLeaf]]:
    for call in flow.calls:
        if call.is_method and not call.is_dormant and call.behaviour == "move":
            (original, site), copy = call.arguments[0], call.result
            if type(original) is not Tensor or type(copy) is not Tensor or not site:
                continue
            if original.is_leaf and original.has_grad and len({copy.device, original.device} - {None}) == 2:
                yield original.storage, MovedLeaf(call, site, copy)


def _expected_to_be_leaves(flow: Flow) -> set[int]:
    """Return when each tensor was made that is optimized or whose `.grad` is read. A gradient has the same time."""
    gradients = (crossing.source for crossing in flow.crossings if getattr(crossing.site.node, "attr", "") == "grad")
    return {tensor.storage.created_at for tensor in (*tensors_of(*flow.optimizers), *gradients)}


def _provided_for(flow: Flow) -> set[int]:
    """Return when each copy was made that the code makes a leaf again, or tells to keep its gradient."""
    copies = {
        call.result.storage for call in flow.calls if call.last_name in syntax.MOVES and type(call.result) is Tensor
    }
    calls = (
        call
        for call in flow.calls
        if call.last_name == "retain_grad" or call.behaviour in ("make-trainable", "parameter", "variable")
    )
    return {
        given.storage.created_at for call in calls if type(given := call.value(0)) is Tensor and given.storage in copies
    }


def rewrites(analysis: Analysis) -> list[Rewrite]:
    """Make each moved leaf trainable on its new device."""
    flow, edit, actions, fixed = analysis.flow, [], list[Action](), []
    for leaf in moved_leaves(flow):
        with suppress(CannotEdit):
            maker = next((call for call in flow.calls if call.site == leaf.original), None)
            edit += _made_there(leaf, maker)
            actions += _live(flow, leaf)
            fixed.append(leaf)
    label = f"Make {listing(leaf.name for leaf in fixed)} trainable after the move"
    return [Rewrite("keep-leaf", label, edit, tuple(dict.fromkeys(actions)))] if edit else []


def _made_there(leaf: MovedLeaf, maker: Call | None) -> list[Change]:
    """Return the changes that make one tensor a leaf on its device. `maker` is the call that made the original."""
    document, move, original = leaf.original.document, leaf.move.site.call, leaf.original.call
    assert move
    way = maker.behaviour if maker else ""
    end = document.span(move)[1]
    suffix = f".{leaf.move.last_name}{document.text[document.span(move.func)[1] : end]}"
    is_plain = document.text_of(move) == document.text_of(leaf.original.node) + suffix
    if maker and original and is_plain:
        removal = [Change(document, end - len(suffix), end, "")]
        if way in ("parameter", "variable") and (data := syntax.argument(original, 0, "data")):
            return changes.append(document, data, suffix) + removal
        names_a_device = leaf.move.last_name == "to" and len(move.args) == 1 and not move.keywords
        if way == "factory" and draws.is_a_draw(maker) and syntax.keyword(original, "requires_grad"):
            return draws.then_moved(leaf.original, suffix) + removal
        is_free = way.endswith("factory") and not maker.keywords.keys() & {"generator", "device"}
        if is_free and names_a_device and type(leaf.move.value(1)) is not Tensor:
            return changes.set_keyword(document, original, "device", document.text_of(move.args[0])) + removal
    return changes.append(document, move, ".detach().requires_grad_()")


def _live(flow: Flow, leaf: MovedLeaf) -> Iterator[Action]:
    for seen in flow.seen_globals:
        is_it = type(value := seen.slot.value) is Tensor and value.storage is leaf.copy.storage
        if is_it and not seen.observed.is_leaf:
            yield MakeLeaf(seen.path)


RULE = Rule("moved-leaf", examine, check, rewrites=rewrites)
