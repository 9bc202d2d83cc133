"""The functions of `torch.cuda` and its like. Each gets its counterpart if it has one, and a guard if not."""

import ast

from ..flow.graph import Call
from ..libraries import backends
from ..model.machine import ACCELERATORS
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from ..source.site import Site
from . import timers
from .speller import Speller, is_loose


def backend_of(call: Call) -> str:
    """`cuda` for `torch.cuda.synchronize`."""
    library, kind, *_ = *call.name.split("."), "", ""
    return kind if library == "torch" and kind in ACCELERATORS else ""


def translate_backend_call(speller: Speller, call: Call) -> None:
    site, name, kind = call.site, call.last_name, backend_of(call)
    field = site.parent.attr if isinstance(site.parent, ast.Attribute) else ""
    if name in backends.HARMLESS:
        speller.changes += _seeded(speller, call)
    elif name == "synchronize" and speller.is_recent:
        speller.defer(site, lambda device: changes.replace(*site, timers.wait(speller.torch(site), device)))
    elif name == "Event" and speller.is_recent:
        speller.defer(site, timers.Stopwatch(speller, site).changes)
    elif isinstance(site.parent, ast.Attribute) and (query := backends.QUERIES.get(f"{kind}.{name}.{field}")):
        speller.changes += _asked(speller, site.at(site.parent), kind, query)
    elif query := backends.QUERIES.get(f"{kind}.{name}"):
        speller.changes += _asked(speller, site, kind, query)
    elif name == "device" and isinstance(site.parent, ast.withitem) and (index := call.argument(0)) and index.site:
        if not isinstance(index.site.node, ast.IfExp):  # a negative index selects nothing
            speller.changes += changes.surround(*index.site, "", f" if {speller.test(site, kind)} else -1")
    else:
        speller.changes += _guarded(site, speller.test(site, kind))


def _asked(speller: Speller, site: Site, kind: str, query: backends.Query) -> list[Change]:
    asks_mps = query.on_mps and "mps" in speller.survey.reached_on(site.node)
    on_mps = f"{query.on_mps} if {speller.test(site, 'mps')} else " if asks_mps else ""
    if query.elsewhere:
        before, after = "", f" if {speller.test(site, kind)} else {on_mps}{query.elsewhere}"
    elif on_mps:
        before, after = on_mps, ""
    else:
        return []
    strings = (site.at(one) for one in site.document.lineage(site.node) if isinstance(one, ast.JoinedStr))
    if any(one.document.text_of(one.node).endswith('"') for one in strings):  # which before Python 3.12 would end it
        after = after.replace('"', "'")
    if not is_loose(site):
        before, after = f"({before}", f"{after})"
    torch = speller.torch(site)
    return changes.surround(*site, before.format(torch=torch), after.format(torch=torch))


def _guarded(site: Site, test: str) -> list[Change]:
    """Only a line that gives nothing can be skipped."""
    line = site.statement
    if not isinstance(line, ast.Expr) or not (line.value is site.node or syntax.called_name(line.value) == "print"):
        raise CannotEdit("its result is needed")
    try:
        return changes.put_under(site.document, line, f"if {test}:")
    except CannotEdit:
        return changes.surround(site.document, line.value, f"{test} and ", "")


def _seeded(speller: Speller, call: Call) -> list[Change]:
    """`torch.manual_seed` seeds every device. Without it, mps needs a line of its own."""
    site, seed = call.site, call.argument(0, "seed")
    if "manual_seed" not in call.name or not seed or not seed.site or not isinstance(site.parent, ast.Expr):
        return []
    if not speller.is_recent or speller.survey.has_call("torch.manual_seed", "torch.mps.manual_seed"):
        return []
    line = f"{speller.torch(site)}.mps.manual_seed({seed.site.text})"
    return changes.insert_after(site.document, site.statement, line)
