"""How the program comes to a place."""

import ast
from collections.abc import Iterator

from ...flow.graph import Call, Flow
from ...flow.values import Frame
from ...source.site import Site


def calls_to(site: Site, frame: Frame | None) -> list[Site]:
    """Return a site, and each call that leads there, outwards."""
    return [site, *(caller.call for caller in (frame.stack() if frame else ()) if caller.call)]


def caller_of(site: Site, frame: Frame) -> Site | None:
    """Return the top-level call that leads to a site, if the site is in a function."""
    outermost = calls_to(site, frame)[-1]
    return None if outermost == site else outermost


def around(site: Site, frame: Frame | None = None) -> Iterator[ast.AST]:
    """Yield the nodes that enclose a site; and given its frame, those that enclose the calls too."""
    return (part for call in calls_to(site, frame) for part in call.document.lineage(call.node))


def innermost_loop(site: Site, frame: Frame | None = None) -> ast.For | ast.While | None:
    return next((part for part in around(site, frame) if isinstance(part, ast.For | ast.While)), None)


def is_in_a_loop(site: Site, frame: Frame | None = None) -> bool:
    return innermost_loop(site, frame) is not None


def is_guarded(flow: Flow, site: Site, frame: Frame) -> bool:
    """Whether a test may keep the program from coming to a site, or a `try` catch its error."""
    return not flow.undecided.isdisjoint(around(site, frame))


def will_run(flow: Flow, call: Call) -> bool:
    """Whether a call has yet to run, and nothing guards it."""
    return not call.has_run and not call.is_dormant and not is_guarded(flow, call.site, call.frame)
