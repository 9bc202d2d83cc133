"""Which of the devices that a program names have to change, and whether it has chosen the CPU."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from ..flow.graph import Call
from ..flow.survey import Survey
from ..flow.values import Constant, Device, device_of, options_of
from ..model.machine import ACCELERATORS, is_accelerator, kind_of
from ..source import syntax
from ..source.site import Site
from . import guards
from .mentions import Mention, branches_around, choice_around, destination_of, is_missed, mentions_in


def unportable(survey: Survey, machines: tuple[str, ...]) -> list[Mention]:
    """The mentions that fail on one of these machines, or that leave its accelerator idle."""
    mentions, served = mentions_in(survey), defaultdict[object, set[str]](lambda: {"cpu"})
    for mention in mentions:
        served[_decision(survey, mention)].update(_kinds_served(survey, mention))
    wanted, is_hidden = _sources_of_idle_devices(survey, machines), _hiding_the_gpus(survey)

    def leaves_it_idle(mention: Mention) -> bool:
        if is_hidden or served[_decision(survey, mention)].issuperset(machines):
            return False
        is_ours = mention.site.document in survey.program.cells or not wanted.isdisjoint(ast.walk(mention.site.node))
        is_a_choice = any(isinstance(one, ast.IfExp) for one in ast.walk(mention.site.node))
        return is_ours and (is_a_choice or any(guards.narrow_tests(survey, mention.site)))

    def fails(mention: Mention) -> bool:
        return is_missed(survey, mention, *machines) and not _is_a_modules_own_choice(survey, mention)

    return [one for one in mentions if fails(one) or leaves_it_idle(one)]


def _is_a_modules_own_choice(survey: Survey, mention: Mention) -> bool:
    """Whether another module picks this device by a test that cannot be followed. It is taken to know best."""
    if mention.form != "value" or mention.site.document in survey.program.cells:
        return False
    branch = next(branches_around(mention.site), None)
    return any(branch in flow.undecided for flow in survey.flows.values())


def _decision(survey: Survey, mention: Mention) -> object:
    """What the mentions that make one decision together have in common, as the branches of an `if` do."""
    document, node = mention.site
    if mention.form == "value" and (destination := destination_of(choice_around(mention.site))):
        return document, document.function_of(node), destination
    tests = [one for one in branches_around(mention.site) if survey.is_about_hardware(one.test)]
    return tests[-1] if tests else node


def _kinds_served(survey: Survey, mention: Mention) -> Iterator[str]:
    """The machines that get their own accelerator from it, or from another branch of the same test."""
    yield from (kind_of(name) for part, name in mention.named.items() if kind_of(name) in survey.reached_on(part))
    for branch in (one for one in branches_around(mention.site) if survey.is_about_hardware(one.test)):
        assigned = (one.value for one in ast.walk(branch) if isinstance(one, ast.Assign | ast.Return) and one.value)
        targets = (given for one in ast.walk(branch) if syntax.moved_by(one) for given in syntax.operands(one)[1:])
        for outcome in [branch] if isinstance(branch, ast.IfExp) else [*assigned, *targets]:
            picked = ((kind, one) for kind in survey.machines for one in survey.values(outcome, kind))
            yield from (kind for kind, one in picked if _is_picked(one) and kind_of(device_of(one) or "") == kind)


def _is_picked(value: object) -> bool:
    return (type(value) is Device and not value.follows) or (type(value) is Constant and type(value.value) is str)


def _sources_of_idle_devices(survey: Survey, machines: tuple[str, ...]) -> set[ast.AST]:
    """Where the devices are written that send work to an accelerator on some machine, and not on one of these.

    A module that other notebooks may share is edited only there.
    """
    sent = {kind: [one for one in flow.calls if _sends_away(one)] for kind, flow in survey.flows.items()}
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
        given = (option for one in call.device_arguments for option in options_of(one.value))
        sites = [site for one in given if (site := getattr(one, "site", None)) and site.node not in found]
        found.update(site.node for site in sites)
        pending += [makers[site] for site in sites if site in makers]
    return found


def _sends_away(call: Call) -> bool:
    if call.is_dormant or call.behaviour == "device":
        return False
    is_a_move = call.is_method and call.last_name in ACCELERATORS
    return is_a_move or any(is_accelerator(device_of(one.value)) for one in call.device_arguments)


def switched_off(survey: Survey) -> Site | None:
    """What keeps the program from its own way to an accelerator, or may: a flag or a guard."""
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
                branch = next((one for one in branches_around(Site(cell, node)) if survey.reached_on(one.test)), None)
                if branch and not survey.is_about_hardware(branch.test) and not _asks_for_xpu(branch.test):
                    return Site(cell, branch.test)
    return None


def _hiding_the_gpus(survey: Survey) -> Site | None:
    """The line that sets CUDA_VISIBLE_DEVICES to none, which is a way to ask for the CPU."""
    for cell in survey.program.cells:
        for line in cell.mentioning("CUDA_VISIBLE_DEVICES"):
            if isinstance(line, ast.Assign) and getattr(line.value, "value", None) in ("", "-1"):
                return Site(cell, line)
    return None


def _asks_for_xpu(test: ast.expr) -> bool:
    """No machine of a survey may have one."""
    return "xpu" in ast.unparse(test)
