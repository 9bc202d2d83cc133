"""A list of callbacks lacks the one that moves the batches, which another list of the notebook has."""

import ast
from collections.abc import Iterator

from ...flow.analysis import Analysis
from ...flow.values import Object
from ...model.diagnosis import Fix
from ...placement.plan import Plan
from ...source import changes
from ...source.site import Site

_MOST_TRIES = 3


def fix(analysis: Analysis) -> Fix | None:
    """Offer to add the missing callback, if the trace then shows that nothing fails."""
    flow = analysis.flow
    movers = {owner for move in flow.transfers for frame in move.frame.stack() if type(owner := frame.owner) is Object}
    movers = {
        mover for mover in movers if mover.role == "other" and mover.site and isinstance(mover.site.parent, ast.List)
    }
    tries = (
        (mover, site)
        for mover in sorted(movers, key=lambda mover: mover.created_at)
        for site in _lists_without(analysis, mover)
    )
    for _, (mover, site) in zip(range(_MOST_TRIES), tries, strict=False):
        assert mover.site and isinstance(site.node, ast.List)
        model: list[ast.AST] = getattr(mover.site.parent, "elts", [])
        neighbour = site.node.elts[min(model.index(mover.site.node), len(site.node.elts) - 1)]
        plan = Plan(analysis, analysis.revised(changes.surround(site.document, neighbour, f"{mover.site.text}, ", "")))
        if not plan.unfixed:
            return Fix("move-batch", f"Add {mover.site.text}, which moves each batch", plan.after.program, plan.actions)
    return None


def _lists_without(analysis: Analysis, mover: Object) -> Iterator[Site]:
    """Yield the lists in the failed cell that lack the mover and share a callback with its list, latest first."""
    assert mover.site and analysis.flow.failed
    cell, companions = analysis.flow.failed.site.document, _made_in(mover.site.parent)
    lists = [node for statement in cell.statements for node in ast.walk(statement) if isinstance(node, ast.List)]
    for node in reversed(lists):
        if _made_in(node) & companions and not _made_in(node) & _made_in(ast.List([mover.site.node])):  # type: ignore[list-item]
            yield Site(cell, node)


def _made_in(node: ast.AST | None) -> set[str]:
    return {ast.unparse(item.func) for item in getattr(node, "elts", ()) if isinstance(item, ast.Call)}
