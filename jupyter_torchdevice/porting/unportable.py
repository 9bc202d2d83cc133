"""Decide which of the devices that a program names have to change, and whether it has chosen the CPU."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from ..flow.graph import Call
from ..flow.survey import Survey
from ..flow.values import device_of, options_of
from ..model.machine import ACCELERATORS, is_accelerator, kind_of
from ..source import syntax
from ..source.site import Site
from . import guards
from .device_variable import is_picked
from .mentions import Mention, branches_around, choice_around, conditional_in, destination_of, is_missed, mentions_in


def unportable(survey: Survey, machines: tuple[str, ...]) -> list[Mention]:
    """Find the mentions that fail on one of these machines, or that leave its accelerator idle."""
    mentions, served = mentions_in(survey), defaultdict[object, set[str]](lambda: {"cpu"})
    for mention in mentions:
        served[_decision(survey, mention)].update(_kinds_served(survey, mention))
    wanted, is_hidden = _sources_of_idle_devices(survey, machines), _hiding_the_gpus(survey)

    def leaves_it_idle(mention: Mention) -> bool:
        if is_hidden or served[_decision(survey, mention)].issuperset(machines):
            return False
        is_ours = mention.site.document in survey.program.cells or not wanted.isdisjoint(ast.walk(mention.site.node))
        return is_ours and (bool(conditional_in(mention.site)) or any(guards.narrow_tests(survey, mention.site)))

    def fails(mention: Mention) -> bool:
        return is_missed(survey, mention, *machines) and not _is_a_modules_own_choice(survey, mention)

    return [mention for mention in mentions if fails(mention) or leaves_it_idle(mention)]


def _is_a_modules_own_choice(survey: Survey, mention: Mention) -> bool:
    """Whether another module picks this device by a test that cannot be followed. It is taken to know best."""
    if mention.form != "value" or mention.site.document in survey.program.cells:
        return False
    branch = next(branches_around(mention.site), None)
    return any(branch in flow.undecided for flow in survey.flows.values())


def _decision(survey: Survey, mention: Mention) -> object:
    """Return a key shared by the mentions that make one decision together, as the branches of an `if` do."""
    document, node = mention.site
    if mention.form == "value" and (destination := destination_of(choice_around(mention.site))):
        return document, document.function_of(node), destination
    tests = [branch for branch in branches_around(mention.site) if survey.is_about_hardware(branch.test)]
    return tests[-1] if tests else node


def _kinds_served(survey: Survey, mention: Mention) -> Iterator[str]:
    """Yield the machines that get their own accelerator from a mention, or from another branch of its test."""
    yield from (kind_of(name) for part, name in mention.named.items() if kind_of(name) in survey.reached_on(part))
    for branch in (around for around in branches_around(mention.site) if survey.is_about_hardware(around.test)):
        assigned = (node.value for node in ast.walk(branch) if isinstance(node, ast.Assign | ast.Return) and node.value)
        targets = (given for node in ast.walk(branch) if syntax.moved_by(node) for given in syntax.operands(node)[1:])
        for outcome in [branch] if isinstance(branch, ast.IfExp) else [*assigned, *targets]:
            picked = ((kind, value) for kind in survey.machines for value in survey.values(outcome, kind))
            yield from (kind for kind, value in picked if is_picked(value) and kind_of(device_of(value) or "") == kind)


def _sources_of_idle_devices(survey: Survey, machines: tuple[str, ...]) -> set[ast.AST]:
    """Find the nodes whose devices send work to an accelerator on some machine, but not on one of these.

    A module that other notebooks may share is edited only at those nodes.
    """
    sent = {kind: [call for call in flow.calls if _sends_away(call)] for kind, flow in survey.flows.items()}
    served = {kind: {call.site for call in calls} for kind, calls in sent.items()}
    idle = (
        call
        for calls in sent.values()
        for call in calls
        if any(call.site not in served[kind] for kind in machines if kind != "cpu")
    )
    makers = {call.site: call for call in survey.flows["cuda"].calls_that("device")}
    found: set[ast.AST] = set()
    pending = list(idle)
    while pending:
        found.add((call := pending.pop()).site.node)
        given = (option for argument in call.device_arguments for option in options_of(argument.value))
        sites = [site for option in given if (site := getattr(option, "site", None)) and site.node not in found]
        found.update(site.node for site in sites)
        pending += [makers[site] for site in sites if site in makers]
    return found


def _sends_away(call: Call) -> bool:
    if call.is_dormant or call.behaviour == "device":
        return False
    is_a_move = call.is_method and call.last_name in ACCELERATORS
    return is_a_move or any(is_accelerator(device_of(argument.value)) for argument in call.device_arguments)


def switched_off(survey: Survey) -> Site | None:
    """Find the flag or guard that keeps, or may keep, the program from its own code for an accelerator."""
    if hiding := _hiding_the_gpus(survey):
        return hiding
    for value, site in (given for call in survey.flows["mps"].calls for given in call.device_arguments):
        if site and {"cpu", "mps:0"} <= set(map(device_of, options_of(value))):  # as after a test of the version
            return site
    words = (*ACCELERATORS, "current_accelerator")
    for cell in survey.program.cells:
        for node in cell.nodes_mentioning(*words):
            name = node.value if isinstance(node, ast.Constant) else syntax.called_name(node)
            if isinstance(node, ast.expr) and kind_of(str(name)) in words and not survey.reached_on(node):
                branch = next(
                    (around for around in branches_around(Site(cell, node)) if survey.reached_on(around.test)), None
                )
                if branch and not survey.is_about_hardware(branch.test) and not _asks_for_xpu(branch.test):
                    return Site(cell, branch.test)
    return None


def _hiding_the_gpus(survey: Survey) -> Site | None:
    """Find the line that sets CUDA_VISIBLE_DEVICES to no GPU, which is a way to ask for the CPU."""
    for cell in survey.program.cells:
        for line in cell.mentioning("CUDA_VISIBLE_DEVICES"):
            if isinstance(line, ast.Assign) and getattr(line.value, "value", None) in ("", "-1"):
                return Site(cell, line)
    return None


def _asks_for_xpu(test: ast.expr) -> bool:
    """Whether a test is for xpu. It is about the hardware, although no surveyed machine may pass it."""
    return "xpu" in ast.unparse(test)
