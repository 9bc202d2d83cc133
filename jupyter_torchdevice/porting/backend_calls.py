"""Translate calls to `torch.cuda` and the other backends. Each gets its counterpart, or else a guard."""

import ast

from ..flow.graph import Call
from ..flow.survey import Survey
from ..flow.values import constant, device_of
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
    elif name in backends.IDLE_RNG_STATE and not _keeps_state_within_the_run(writer.survey, call):
        return  # one kind of device refuses the state of another
    elif name == "synchronize" and writer.is_recent:
        writer.defer(site, lambda device: changes.replace(*site, timers.wait(writer.torch(site), device)))
    elif name == "Event" and writer.is_recent:
        writer.defer(site, timers.EventTimer(writer, site).changes)
    elif _has_a_neutral_form(writer, call):
        writer.changes += _through_accelerator(writer, call)
    elif isinstance(site.parent, ast.Attribute) and (query := backends.QUERIES.get(f"{kind}.{name}.{field}")):
        writer.changes += _with_other_answers(writer, call, site.at(site.parent), query)
    elif query := backends.QUERIES.get(f"{kind}.{name}"):
        writer.changes += _with_other_answers(writer, call, site, query)
    elif name == "device" and isinstance(site.parent, ast.withitem) and (index := call.argument(0)) and index.site:
        if not isinstance(index.site.node, ast.IfExp):  # a negative index selects nothing
            writer.changes += changes.surround(*index.site, "", f" if {writer.test(site, kind)} else -1")
    else:
        writer.changes += guarded(site, writer.test(site, kind))


def _keeps_state_within_the_run(survey: Survey, call: Call) -> bool:
    """Whether a generator's state is taken and put back by one run, as opposed to going through a checkpoint."""
    is_taken = survey.flows["mps"].calls_of(call.name.replace("set_", "get_"))
    is_plain = all(state.site and syntax.is_path(state.site.node) for state in call.all[:1])
    return bool(is_taken) and is_plain and not call.is_open and not survey.has_call("torch.load")


def _has_a_neutral_form(writer: PortWriter, call: Call) -> bool:
    """Whether `torch.accelerator` has this memory function, and its argument names a device that mps would have."""
    if call.name not in backends.ACCELERATOR_MEMORY or not writer.supports(backends.ACCELERATOR_MEMORY_SINCE):
        return False
    given = (writer.survey.values(argument.site.node, "mps") for argument in call.arguments if argument.site)
    is_portable = all(constant(value) == 0 or device_of(value) == "mps:0" for values in given for value in values)
    return is_portable and not call.keywords and not call.is_open


def _through_accelerator(writer: PortWriter, call: Call) -> list[Change]:
    """Call the counterpart in `torch.accelerator`, under a test if a machine with no accelerator gets there."""
    site, torch = call.site, writer.torch(call.site)
    assert site.call
    edit = changes.replace(
        site.document, site.call.func, f"{torch}.accelerator.{backends.ACCELERATOR_MEMORY[call.name]}"
    )
    if "cpu" not in writer.survey.reached_on(site.node):
        return edit
    if isinstance(site.parent, ast.Expr) and call.last_name.startswith(("empty_", "reset_")):
        return edit + guarded(site, writer.any_accelerator(torch))
    return edit + _conditional(site, "", f" if {writer.any_accelerator(torch)} else {_on_the_cpu(writer, call, '0')}")


def _with_other_answers(writer: PortWriter, call: Call, site: Site, query: backends.Query) -> list[Change]:
    """Add a query's answers for other machines, as branches of a conditional expression around `site`."""
    asks_mps = query.on_mps and writer.supports(query.on_mps_since) and "mps" in writer.survey.reached_on(site.node)
    if not asks_mps and not query.elsewhere:
        return []
    first = call.all[0].site if call.all else None
    parts = {"torch": writer.torch(site), "argument": first and first.document.text_of(first.node)}
    on_mps = f"{query.on_mps.format(**parts)} if {writer.test(site, 'mps')} else " if asks_mps else ""
    if not query.elsewhere:
        return _conditional(site, on_mps, "")
    elsewhere = _on_the_cpu(writer, call, query.elsewhere.format(**parts))
    return _conditional(site, "", f" if {writer.test(site, backend_of(call))} else {on_mps}{elsewhere}")


def _on_the_cpu(writer: PortWriter, call: Call, answer: str) -> str:
    """Return a query's `answer` for a machine with no accelerator, but for `mem_get_info` the host's own memory."""
    if call.last_name != "mem_get_info":
        return answer
    if call.site.document.path or call.site.document.writes:  # a script may run where there is no psutil
        return backends.QUERIES["cuda.mem_get_info"].elsewhere
    return backends.HOST_MEMORY.format(psutil=writer.library(call.site, "psutil"))


def _conditional(site: Site, before: str, after: str) -> list[Change]:
    """Surround an expression with the rest of a conditional expression, in brackets if it needs those."""
    strings = (node for node in site.document.lineage(site.node) if isinstance(node, ast.JoinedStr))
    if any(site.document.text_of(string).endswith('"') for string in strings):  # before Python 3.12, a `"` would end it
        after = after.replace('"', "'")
    return changes.surround(*site, *((before, after) if needs_no_brackets(site) else (f"({before}", f"{after})")))


def guarded(site: Site, test: str) -> list[Change]:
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
