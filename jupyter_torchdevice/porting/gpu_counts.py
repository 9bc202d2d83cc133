"""Handle `torch.cuda.device_count()`, which is 0 on a machine whose one device is not CUDA's."""

import ast
import re
from collections.abc import Iterator

from ..flow.graph import Flow
from ..flow.survey import Survey
from ..flow.values import Constant, constant
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from .mentions import destination_of

_SCALED = re.compile(r"batch|learning_rate|(?<![a-z])(?:bs|lr)(?![a-z])", re.IGNORECASE)


def empty_loops(flow: Flow) -> set[ast.AST]:
    """Find what a loop over `range(0)` never runs, as in a loop over the GPUs of a machine that has none."""
    ranges = (call for call in flow.calls_of("builtins.range") if len(call.arguments) == 1)
    is_empty: dict[Site, bool] = {}
    for call in ranges:
        is_empty[call.site] = is_empty.get(call.site, True) and constant(call.value(0)) == 0
    loops: set[ast.AST] = set()
    for site in filter(is_empty.get, is_empty):
        if isinstance(parent := site.parent, ast.For):
            loops.update(parent.body)
        elif isinstance(parent, ast.comprehension):
            loops.add(site.document.parent(parent) or parent)
    return loops


def at_least_one(survey: Survey) -> Iterator[Change]:
    """Count one device where a count of 0 would be a divisor, or a factor of a batch size or a learning rate."""
    counts = {call.site for call in survey.flows["mps"].calls_of("torch.cuda.device_count")}
    for site in _factors_and_divisors(survey) if counts else ():
        values = survey.values(site.node, "mps")
        is_a_count = bool(values) and all(type(value) is Constant and value.site in counts for value in values)
        if is_a_count and (site in counts or syntax.is_path(site.node)):
            yield from changes.surround(*site, "max(1, ", ")")


def _factors_and_divisors(survey: Survey) -> Iterator[Site]:
    for cell in survey.program.cells:
        for node in cell.nodes_mentioning("*", "/", "%"):
            match node:
                case ast.BinOp(ast.Constant(str()) | ast.JoinedStr()):
                    pass  # it formats or repeats a string
                case ast.BinOp(_, ast.Div() | ast.FloorDiv() | ast.Mod(), divisor):
                    yield Site(cell, divisor)
                case ast.BinOp(left, ast.Mult(), right) if _scales_training(Site(cell, node)):
                    yield from (Site(cell, left), Site(cell, right))


def _scales_training(product: Site) -> bool:
    """Whether a product is named as a batch size or a learning rate. Another, such as `num_workers`, may well be 0."""
    name = product.parent.arg if isinstance(product.parent, ast.keyword) else destination_of(product)
    return bool(_SCALED.search(name or ""))
