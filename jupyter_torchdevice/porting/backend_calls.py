"""Translate calls to `torch.cuda` and the other backends. Each gets its counterpart, or else a guard."""

import ast

from ..flow.graph import Call
from ..libraries import backends
from ..model.machine import ACCELERATORS
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from ..source.site import Site
from . import timers
from .writer import PortWriter, needs_no_brackets


def backend_of(call: Call) -> str:
    """Return the backend that a call belongs to: `cuda` for `torch.cuda.synchronize`, or "" if it has none."""
    library, kind, *_ = *call.name.split("."), "", ""
    return kind if library == "torch" and kind in ACCELERATORS else ""


def translate_backend_call(writer: PortWriter, call: Call) -> None:
    """Make one call work on any machine, or raise `CannotEdit`."""
    site, name, kind = call.site, call.last_name, backend_of(call)
    field = site.parent.attr if isinstance(site.parent, ast.Attribute) else ""
    if name in backends.HARMLESS:
        writer.changes += _seeded(writer, call)
    elif name == "synchronize" and writer.is_recent:
        writer.defer(site, lambda device: changes.replace(*site, timers.wait(writer.torch(site), device)))
    elif name == "Event" and writer.is_recent:
        writer.defer(site, timers.EventTimer(writer, site).changes)
    elif isinstance(site.parent, ast.Attribute) and (query := backends.QUERIES.get(f"{kind}.{name}.{field}")):
        writer.changes += _with_other_answers(writer, site.at(site.parent), kind, query)
    elif query := backends.QUERIES.get(f"{kind}.{name}"):
        writer.changes += _with_other_answers(writer, site, kind, query)
    elif name == "device" and isinstance(site.parent, ast.withitem) and (index := call.argument(0)) and index.site:
        if not isinstance(index.site.node, ast.IfExp):  # a negative index selects nothing
            writer.changes += changes.surround(*index.site, "", f" if {writer.test(site, kind)} else -1")
    else:
        writer.changes += _guarded(site, writer.test(site, kind))


def _with_other_answers(writer: PortWriter, site: Site, kind: str, query: backends.Query) -> list[Change]:
    """Add a query's answers for other machines, as branches of a conditional expression."""
    asks_mps = query.on_mps and "mps" in writer.survey.reached_on(site.node)
    on_mps = f"{query.on_mps} if {writer.test(site, 'mps')} else " if asks_mps else ""
    if query.elsewhere:
        before, after = "", f" if {writer.test(site, kind)} else {on_mps}{query.elsewhere}"
    elif on_mps:
        before, after = on_mps, ""
    else:
        return []
    strings = (site.at(node) for node in site.document.lineage(site.node) if isinstance(node, ast.JoinedStr))
    if any(
        string.document.text_of(string.node).endswith('"') for string in strings
    ):  # which before Python 3.12 would end it
        after = after.replace('"', "'")
    if not needs_no_brackets(site):
        before, after = f"({before}", f"{after})"
    torch = writer.torch(site)
    return changes.surround(*site, before.format(torch=torch), after.format(torch=torch))


def _guarded(site: Site, test: str) -> list[Change]:
    """Put the call's line under `test`. Only a line whose result is not used can be skipped."""
    line = site.statement
    if not isinstance(line, ast.Expr) or not (line.value is site.node or syntax.called_name(line.value) == "print"):
        raise CannotEdit("its result is needed")
    try:
        return changes.put_under(site.document, line, f"if {test}:")
    except CannotEdit:
        return changes.surround(site.document, line.value, f"{test} and ", "")


def _seeded(writer: PortWriter, call: Call) -> list[Change]:
    """Seed mps beside CUDA, unless the program calls `torch.manual_seed`, which seeds every device."""
    site, seed = call.site, call.argument(0, "seed")
    if "manual_seed" not in call.name or not seed or not seed.site or not isinstance(site.parent, ast.Expr):
        return []
    if not writer.is_recent or writer.survey.has_call("torch.manual_seed", "torch.mps.manual_seed"):
        return []
    line = f"{writer.torch(site)}.mps.manual_seed({seed.site.text})"
    return changes.insert_after(site.document, site.statement, line)
