"""Handle `torch.cuda.device_count()`, which is 0 on a machine whose one device is not CUDA's."""

import ast
import re
from collections.abc import Iterator

from ..flow.survey import Survey
from ..flow.values import Constant
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from .mentions import destination_of

_SCALED = re.compile(r"batch|learning_rate|(?<![a-z])(?:bs|lr)(?![a-z])", re.IGNORECASE)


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
