"""What the failed statement had already changed in place."""

import ast
from collections.abc import Iterator

from ...flow.graph import Flow
from ...flow.values import Frame, constant
from ...model.actions import Action, Unscale
from ...model.evidence import Observed
from ...source import syntax


def half_done(flow: Flow) -> Iterator[Action]:
    """`average.mul_(decay).add_(stray)` fails only after it has decayed the average."""
    failed = (one for one in flow.conflicts() if one.is_failed)
    for written in [operand for one in failed for operand in one.operands if operand.is_written][:1]:
        before = (call for call in flow.calls if call.name == "<tensor>.mul_" and call.site == written.argument.site)
        for call in list(before)[:1]:
            tensor, factor = call.arguments[0], call.arguments[-1]
            live = _seen_as(flow, syntax.root_name(tensor.site.node), call.frame) if tensor.site else None
            paths = [one.path for one in flow.seen_globals if one.observed is live]
            is_literal = factor.site and isinstance(factor.site.node, ast.Constant)
            if live and live.sort == "tensor" and paths and is_literal and (number := constant(factor.value)):
                yield Unscale(paths[0], float(number))  # type: ignore[arg-type]


def _seen_as(flow: Flow, name: str, frame: Frame) -> Observed | None:
    return next(
        (one.observed for one in flow.sightings if one.path == (name,) and one.frame.variables is frame.variables), None
    )
