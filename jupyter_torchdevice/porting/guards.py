"""Find the tests for one kind of accelerator around ported code, and widen or delete them."""

import ast
import re
from collections.abc import Iterator

from ..flow.survey import Survey
from ..flow.values import Constant
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from .device_variable import DeviceVariable
from .mentions import asks_a_tensor, branches_around
from .writer import PortWriter, replaced


def narrow_tests(survey: Survey, site: Site) -> Iterator[Site]:
    """Yield the questions that keep a site from running with some accelerator."""
    if isinstance(site.parent, ast.Assert | ast.keyword):  # the site is a test itself
        yield from questions_in(survey, site)
    for branch in (*branches_around(site), *_returns_before(site)):
        yield from questions_in(survey, site.at(branch.test))


def _returns_before(site: Site) -> Iterator[ast.If]:
    """Yield the earlier branches that return the CPU, as `if not available: return "cpu"` does."""
    above = site.document.statements_before(site.statement) if isinstance(site.statement, ast.Return) else ()
    branches = (line for line in above if isinstance(line, ast.If) and isinstance(line.body[-1], ast.Return))
    return (branch for branch in branches if "'cpu'" in ast.unparse(branch.body[-1]))


def questions_in(survey: Survey, test: Site) -> Iterator[Site]:
    """Yield the parts of a test that tell accelerators apart. A flag is followed to where it gets its value."""
    assert isinstance(test.node, ast.expr)
    if len({survey.verdict(test.node, kind) for kind in survey.reached_on(test.node) - {"cpu"}}) < 2:
        return
    asked = {call.site for call in survey.calls() if call.behaviour == "is-available"}
    for node in (part for part in ast.walk(test.node) if isinstance(part, ast.expr)):
        if _compared_with_a_kind(node) or asks_a_tensor(node) or _is_a_count(survey, node):
            yield test.at(node)
        else:
            flags = (
                value.site for value in survey.values(node) if type(value) is Constant and type(value.value) is bool
            )
            for origin in dict.fromkeys(filter(None, flags)):  # a question, or a `True` that stands under one
                is_under_this = any(branch.test is test.node for branch in branches_around(origin))
                yield from [origin] if origin in asked else [] if is_under_this else narrow_tests(survey, origin)


def _compared_with_a_kind(node: ast.expr) -> ast.expr | None:
    """Return the `device` of `device == "cuda"`. A test for another kind guards that kind's quirks, and stays."""
    match node:
        case ast.Compare(subject, [ast.Eq() | ast.NotEq()], [ast.Constant(str() as kind)]):
            return subject if kind in ("cuda", "cuda:0") else None
        case ast.Compare(ast.Constant(str() as kind), [ast.In() | ast.NotIn()], [subject]):
            return subject if kind == "cuda" else None
        case ast.Call(ast.Attribute(subject, "startswith"), [ast.Constant("cuda")]):
            return subject
    return None


def _is_a_count(survey: Survey, node: ast.expr) -> bool:
    """Whether the node is `torch.cuda.device_count() > 0`."""
    match node:
        case ast.Compare(ast.Call(function), [ast.Gt() | ast.NotEq()], [ast.Constant(0)]):
            return "torch.cuda.device_count" in survey.names(function)
    return False


def needs_variable(question: Site) -> bool:
    """Whether widening the question needs a device variable, since it has no tensor or device of its own."""
    assert isinstance(question.node, ast.expr)
    return not isinstance(question.node, ast.Attribute) and not _compared_with_a_kind(question.node)


def widened(writer: PortWriter, question: Site, variable: DeviceVariable | None) -> list[Change]:
    """Return the changes that make a question ask for any accelerator."""
    document, node = question
    assert isinstance(node, ast.expr)
    if subject := _compared_with_a_kind(node):
        is_negated = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.NotEq | ast.NotIn)
        text = f'{document.text_of(subject)} {"==" if is_negated else "!="} "cpu"'
        if isinstance(node, ast.Compare):
            return changes.replace(document, node, text)
    elif isinstance(node, ast.Attribute):
        text = f'{document.text_of(node.value)}.device.type != "cpu"'
    elif variable and isinstance(parent := question.parent, ast.UnaryOp):
        return changes.replace(document, parent, variable.is_accelerator(False))
    else:
        text = variable.is_accelerator() if variable else writer.any_accelerator(writer.torch(question))
    binds_less = isinstance(question.parent, ast.IfExp) or (
        isinstance(question.parent, ast.BoolOp) and " or " not in text
    )
    return changes.replace(document, node, text) if binds_less else replaced(question, text)


def unwrapped(branch: Site, inside: set[syntax.Node]) -> list[Change]:
    """Delete an `if` that only asks for a backend, provided that each of its lines has a node of `inside`."""
    document, node = branch
    if not isinstance(node, ast.If) or node.orelse or not isinstance(node.test, ast.Call) or is_elif(branch):
        return []
    if not all(isinstance(line, ast.Assign | ast.Expr) and not inside.isdisjoint(ast.walk(line)) for line in node.body):
        return []
    start, first = document.span(node)[0], document.span(node.body[0])[0]
    if not re.fullmatch(r"[\s)]*:\s*", document.text[document.span(node.test)[1] : first]):
        return []  # a comment would be lost
    edit = [Change(document, start, first, "")]
    step = node.body[0].col_offset - node.col_offset if node.body[0].lineno > node.lineno else 0
    for line in range(node.body[0].lineno + 1, syntax.end(node)[0] + 1) if step else ():
        left = document.line_span(line)[0]
        edit += (
            [Change(document, left, left + step, "")] if document.text[left : left + step].strip(" \t") == "" else []
        )
    return edit


def is_elif(branch: Site) -> bool:
    return branch.document.text_of(branch.node).startswith("elif")
