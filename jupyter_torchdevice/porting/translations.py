"""Translate each call that suits only one backend, and name those that have no replacement."""

import ast
from collections.abc import Iterator
from itertools import chain

from ..flow.graph import Call
from ..flow.survey import Survey
from ..flow.values import constant
from ..libraries import backends
from ..source import syntax
from ..source.changes import CannotEdit
from ..source.site import Site
from . import attention, gpu_counts, options, precision
from .backend_calls import backend_of, guarded, translate_backend_call
from .mentions import branches_around
from .writer import PortWriter

_MIXED_PRECISION = (*backends.AUTOCASTS, *backends.SCALERS, *backends.CUDA_PRECISION)


def translate(writer: PortWriter, is_moving: bool) -> dict[Call, str]:
    """Translate every call that runs without its backend. Return those that cannot be, with what each uses.

    `is_moving` says that the port has already sent the program to more devices.
    """
    obstacles = {}
    is_moving |= writer.survey.has_call("<tensor>.pin_memory")
    writer.changes += gpu_counts.at_least_one(writer.survey)
    for site in attention.requests(writer.survey):
        writer.changes += attention.with_fallback(writer, site)
    for call in _calls_in(writer.survey):
        if writer.survey.reached_on(call.site.node) == {backend_of(call) or "cuda"}:
            continue
        try:
            if is_moving:
                options.copy_quickly_only_to_cuda(writer, call)
            if obstacle := cuda_only_feature(call):
                obstacles[call] = obstacle
            elif call.site.document not in writer.survey.program.cells and _works_as_it_is(call):
                continue
            elif call.name in _MIXED_PRECISION:
                precision.translate(writer, call)
            elif call.name in backends.CUSTOM_CASTS:
                precision.translate_cast(writer, call)
            elif call.facts.only_speeds_up_cuda:
                writer.changes += guarded(call.site, writer.test(call.site, "cuda"))
            elif backend_of(call):
                translate_backend_call(writer, call)
            else:
                options.translate(writer, call)
        except CannotEdit:
            obstacles[call] = f"`{call.name}`"
    writer.write_deferred()
    return obstacles


def for_any_accelerator(survey: Survey) -> Iterator[Site]:
    """Yield the options, waits, `.cpu()` calls and assertions that should serve any accelerator if they do one."""
    yield from options.choices_of_the_cpu(survey)
    calls = _calls_in(survey)
    for_others = [call.site for call in calls if backend_of(call) not in ("", "cuda")]
    for call in calls:
        if call.site.document not in survey.program.cells and call.last_name != "cpu":
            continue
        is_wait = call.last_name == "synchronize" and backend_of(call)
        is_a_fetch = call.name == "<tensor>.cpu" and "cuda" in survey.reached_on(call.site.node)
        if is_wait or is_a_fetch or call.name in backends.CUDA_PRECISION:
            around = map(call.site.at, branches_around(call.site))
            if not any(branch.covers(rival) for branch in around for rival in for_others):
                yield call.site
    for document in survey.documents:
        for node in document.nodes_mentioning("assert", "raise"):
            if isinstance(node, ast.Assert):
                yield Site(document, node.test)
            elif isinstance(node, ast.Raise) and node.exc and survey.reached_on(node.exc) >= {"mps", "cpu"}:
                yield Site(document, node.exc)


def _calls_in(survey: Survey) -> list[Call]:
    """Return one call for each site, in the order of the program."""
    order = {document: position for position, document in enumerate(survey.documents)}
    named = (call for call in survey.calls() if call.name != "<unknown>")  # as a decorator's result is called
    found = {call.site: call for call in named if call.site.call or call.name in backends.CUSTOM_CASTS}
    return sorted(found.values(), key=lambda call: (order[call.site.document], syntax.start(call.site.node)))


def _works_as_it_is(call: Call) -> bool:
    """Whether a call's translation is only an improvement, which is no reason to edit a shared module."""
    query = backends.QUERIES.get(call.name.removeprefix("torch."))
    return call.name == "torch.load" or call.last_name in backends.HARMLESS or bool(query and not query.elsewhere)


def cuda_only_feature(call: Call) -> str:
    """Name the CUDA-only feature that a call uses, or return ""."""
    given = [*((None, argument) for argument in call.arguments), *call.keywords.items()]
    by_argument = (backends.CUDA_ONLY_ARGUMENTS.get((name, constant(argument.value))) for name, argument in given)
    by_name = (what for start, what in backends.CUDA_ONLY.items() if f"{call.name}.".startswith(f"{start}."))
    features = chain([call.facts.uses_cuda_only], by_argument, by_name)
    return "" if call.name.startswith("builtins.") else next(filter(None, features), "")
