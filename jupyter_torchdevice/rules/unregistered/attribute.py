"""A plain attribute that is to be registered: its line in the source, and its module in the kernel."""

import ast

from ...flow.graph import Flow
from ...flow.values import Crossing
from ...model.actions import Action, RegisterAttribute
from ...source.changes import CannotEdit
from ..shared.failure import paths_to


def assignment_of(crossing: Crossing) -> ast.Assign:
    """Return the statement that assigns this attribute and nothing else, or raise `CannotEdit`."""
    statement = crossing.site.statement
    if not isinstance(statement, ast.Assign) or statement.targets != [crossing.site.node]:
        raise CannotEdit("the attribute has no line of its own")
    return statement


def register_live(flow: Flow, crossing: Crossing, device: str, beside: str = "") -> list[Action]:
    """Return the action that registers the attribute in the live module, if a variable leads to that."""
    return [RegisterAttribute(path, crossing.name, device, beside) for path in paths_to(flow, crossing.subject)[:1]]
