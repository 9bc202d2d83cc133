"""Port calls that suit any machine but for one option: pinned memory, `fp16=True`, `accelerator="gpu"`."""

import ast
from collections.abc import Iterator
from functools import partial

from ..flow.graph import Call
from ..flow.survey import Survey
from ..flow.values import constant
from ..libraries import backends
from ..model.machine import ACCELERATORS
from ..source import changes, syntax
from ..source.changes import Change
from ..source.site import Site
from .device_variable import DeviceVariable
from .mentions import origins_of
from .writer import PortWriter, both


def translate(writer: PortWriter, call: Call) -> None:
    """Rewrite those options of a call that tie it to one kind of machine."""
    if call.name == "<tensor>.pin_memory" and "cpu" in writer.survey.reached_on(call.site.node):
        writer.changes += _pinned(writer, call.site)
    elif call.facts.on_the_cpu == ("accelerator", "cpu"):
        writer.changes += _any_accelerator(writer, call)
    elif call.name == "torch.load":
        writer.changes += _loaded_anywhere(writer, call)
    for keyword in (*call.facts.cuda_switches, *call.facts.precision_switches):
        if not (site := _literal(call, keyword)) or site.text != "True":
            continue
        if keyword in call.facts.cuda_switches or not writer.supports(backends.MPS_MIXED_PRECISION_SINCE):
            writer.changes += changes.replace(*site, writer.test(site, "cuda"))
        else:
            writer.defer(site, partial(_on_with_an_accelerator, site))


def choices_of_the_cpu(survey: Survey) -> Iterator[Site]:
    """Yield the values that give a library CUDA but tell it to leave mps idle, as in `0 if has_cuda else -1`."""
    for call in survey.flows["cuda"].calls:
        keyword, means_cpu = call.facts.on_the_cpu or ("", None)
        if (given := call.keywords.get(keyword)) and given.site:
            on_mps = {constant(value) for value in survey.values(given.site.node, "mps")}
            if on_mps and on_mps <= {means_cpu, -1}:
                yield from [given.site] if means_cpu is True else origins_of(given.value)


def copy_quickly_only_to_cuda(writer: PortWriter, call: Call) -> None:
    """Make `pin_memory=` and `non_blocking=` depend on CUDA, wherever they might be true on mps."""
    for name in backends.COPY_SWITCHES:
        site = call.keywords[name].site if name in call.keywords else None
        if not site or (name == "pin_memory" and site.document not in writer.survey.program.cells):
            continue
        assert isinstance(site.node, ast.expr)
        if "mps" in writer.survey.reached_on(site.node) and writer.survey.verdict(site.node, "mps") is not False:
            writer.changes += changes.replace(*site, both(site, writer.test(site, "cuda")))


def _literal(call: Call, keyword: str) -> Site | None:
    given = call.keywords.get(keyword)
    return given.site if given and given.site and isinstance(given.site.node, ast.Constant) else None


def _on_with_an_accelerator(site: Site, variable: DeviceVariable) -> list[Change]:
    return changes.replace(*site, variable.is_accelerator())


def _pinned(writer: PortWriter, site: Site) -> list[Change]:
    """Call `pin_memory()` only with CUDA. It is just a speed-up, so it goes if its owner cannot be written twice."""
    owner, document = syntax.receiver(site.node), site.document
    assert owner
    if syntax.is_path(owner):
        return changes.surround(*site, "(", f" if {writer.test(site, 'cuda')} else {site.at(owner).text})")
    end = document.span(site.node)[1]
    return [Change(document, document.text.rindex(".", 0, end), end, "")]


def _any_accelerator(writer: PortWriter, call: Call) -> list[Change]:
    """Let the library pick its accelerator. The user's choice of GPUs stays; any other machine has one device."""
    if not (given := call.keywords.get("accelerator")) or not (argument := given.site):
        return []
    origins = {
        origin
        for machine in writer.survey.machines
        for value in writer.survey.values(argument.node, machine)
        if constant(value) in ("gpu", *ACCELERATORS) and not _is_there(constant(value), machine)
        for origin in origins_of(value)
        if isinstance(origin.node, ast.Constant)
    }
    if not origins:
        return []
    edited = [argument] if any(_is_compared(writer.survey, origin) for origin in origins - {argument}) else origins
    edit = [change for site in edited for change in changes.replace(*site, '"auto"')]
    count = call.keywords.get("devices")
    if count and count.site and constant(count.value) not in (1, "auto") and not isinstance(count.site.node, ast.IfExp):
        edit += changes.surround(*count.site, "", f" if {writer.test(argument, 'cuda')} else 1")
    return edit


def _is_there(accelerator: object, machine: str) -> bool:
    return accelerator == machine or (accelerator == "gpu" and machine != "cpu")


def _is_compared(survey: Survey, string: Site) -> bool:
    """Whether the program tests for a string somewhere, so that its variable has to keep that value."""
    text = getattr(string.node, "value", "")
    comparisons = (node for cell in survey.documents for node in cell.nodes_mentioning(text))
    return any(isinstance(node, ast.Compare) and repr(text) in ast.unparse(node) for node in comparisons)


def _loaded_anywhere(writer: PortWriter, call: Call) -> list[Change]:
    """Give `map_location` to the load of a checkpoint that may come from another kind of machine."""
    site, parent = call.site, call.site.parent
    is_placed = syntax.called_name(parent) == "load_state_dict" or getattr(parent, "attr", "") == "to"
    if not site.call or not is_placed or call.argument(1, "map_location") or call.is_open:
        return []
    is_own = writer.survey.has_call("torch.save")
    return [] if is_own else changes.set_keyword(site.document, site.call, "map_location", '"cpu"')
