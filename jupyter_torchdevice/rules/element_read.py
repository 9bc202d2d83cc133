"""`element-read`: a loop reads a tensor back from the accelerator one number at a time, and waits for each."""

import ast
from collections.abc import Iterator

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow
from ..flow.values import Crossing, Tensor
from ..model.machine import is_accelerator, kind_of
from ..model.problem import Problem, quoted
from ..source import syntax
from .rule import Rule
from .shared.context import around, caller_of

_READS = ("<tensor>.item", "builtins.float", "builtins.int")
_SLOWER_THAN_A_READ = ("forward", "backward", "print", "plot", "stub", "unknown")
_FEW = 100  # iterations. A read takes some tens of microseconds.


def check(analysis: Analysis) -> Iterator[Problem]:
    for call in analysis.flow.calls_of(*_READS):
        element = call.value(0)
        if call.is_dormant or type(element) is not Tensor or not element.device or not is_accelerator(element.device):
            continue
        if not element.is_guessed and (whole := _whole_of(analysis.flow, call, element)):
            name = quoted(whole.site.text)
            summary = f"{quoted(call.site.text)} waits for {kind_of(element.device)} once for each element of {name}"
            advice = "Read them all at once, with `.tolist()` before the loop"
            yield Problem("element-read", "warning", call.site, summary, advice, caller_of(call.site, call.frame))


def _whole_of(flow: Flow, read: Call, element: Tensor) -> Crossing | None:
    """Return the expression of the unchanging tensor whose elements the nearest loop reads in turn, if it does."""
    lineage = read.site.document.lineage_in_scope(read.site.node)
    loop = next((part for part in lineage if isinstance(part, ast.For | ast.While | syntax.Comprehension)), None)
    if not loop or isinstance(loop, ast.While) or not element.crossing or element.storage.is_written:
        return None
    header = loop if isinstance(loop, ast.For) else loop.generators[-1]
    is_made_before = element.storage.is_tensor and element.storage.loops < element.crossing.loops
    if not is_made_before or _is_short(header.iter) or _has_slower_work(flow, loop):
        return None
    return next((crossing for crossing in element.crossing.trail() if _is_gone_over(crossing, header)), None)


def _is_gone_over(whole: Crossing, header: ast.For | ast.comprehension) -> bool:
    """Whether a loop iterates over this expression, or indexes it with its own variable."""
    if whole.way != "expression":
        return False
    match whole.site.parent:
        case ast.Subscript(whole.site.node, index) if syntax.names_in(index) & syntax.names_in(header.target):
            return True
    return header.iter in around(whole.site)


def _is_short(iterable: ast.expr) -> bool:
    """Whether a loop is written to go over a few things only, as in `range(5)`, `(0, 1)` or `scores[:5]`."""
    match iterable:
        case ast.Call(ast.Name("range"), [ast.Constant(int(count))]):
            return count < _FEW
        case ast.Subscript(slice=ast.Slice(upper=ast.Constant(int(count)))):
            return count < _FEW
    return syntax.is_written_out(iterable)


def _has_slower_work(flow: Flow, loop: ast.AST) -> bool:
    return any(loop in around(call.site, call.frame) for call in flow.calls_that(*_SLOWER_THAN_A_READ))


RULE = Rule("element-read", check=check, is_silent=True)
