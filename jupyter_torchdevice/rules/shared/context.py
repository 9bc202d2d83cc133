"""How the program comes to a place."""

import ast
from collections.abc import Iterator

from ...flow.graph import Flow
from ...flow.values import Frame
from ...source.site import Site


def calls_to(site: Site, frame: Frame | None) -> list[Site]:
    """The place itself, and each call that leads there, outwards."""
    return [site, *(one.call for one in (frame.stack() if frame else ()) if one.call)]


def caller_of(site: Site, frame: Frame) -> Site | None:
    outermost = calls_to(site, frame)[-1]
    return None if outermost == site else outermost


def around(site: Site, frame: Frame | None = None) -> Iterator[ast.AST]:
    """The nodes that enclose it; and with its frame, those that enclose the calls too."""
    return (part for call in calls_to(site, frame) for part in call.document.lineage(call.node))


def is_in_a_loop(site: Site, frame: Frame | None = None) -> bool:
    return any(isinstance(part, ast.For | ast.While) for part in around(site, frame))


def is_guarded(flow: Flow, site: Site, frame: Frame) -> bool:
    """Whether a test may keep the program from coming here, or a `try` catch its error."""
    return not flow.undecided.isdisjoint(around(site, frame))
