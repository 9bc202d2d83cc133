"""Port a whole program: pick the device in one line, translate what names a backend, and fix what follows."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call, Flow, Operand
from ..flow.survey import Survey
from ..libraries.names import behaviour_of
from ..model.actions import Action
from ..model.evidence import Observed
from ..model.machine import is_accelerator, kind_of
from ..model.problem import quoted
from ..placement.plan import Plan
from ..porting import choices, hints, live, models
from ..porting.devices import use_variable
from ..porting.mentions import Mention
from ..porting.models import ModelOnCpu
from ..porting.speller import Speller, replaced
from ..porting.translations import for_any_accelerator, translate
from ..porting.unportable import switched_off, unportable
from ..source.site import Site
from .dtype.check import float64
from .planning import coverage, plan_fix
from .shared.context import around

_UNREAD = "has data from code that cannot be read, so no edit is known to be safe"


class Hindrance(NamedTuple):
    """A line that keeps work on the CPU."""

    site: Site
    reason: str  # it follows the line's text
    is_chosen: bool = False  # by the user, so the port has not failed
    is_sure: bool = True  # no test can keep the program from coming to it

    def __str__(self) -> str:
        return f"{quoted(self.site.text)} ({self.site.where}) {self.reason}"


@dataclass
class Port:
    plan: Plan
    survey: Survey  # of the program as it was
    mentions: list[Mention] = field(default_factory=list)  # the devices that it named
    obstacles: list[Hindrance] = field(default_factory=list)  # what works only on its own hardware
    hindrance: Hindrance | None = None  # why these edits would break the program
    moved: list[ModelOnCpu] = field(default_factory=list)
    left: dict[str, Hindrance] = field(default_factory=dict)  # the models that stay on the CPU, by name

    @property
    def actions(self) -> list[Action]:
        return [*live.settings(self.plan.before, self.plan.after), *self.plan.actions]

    @property
    def remarks(self) -> list[str]:
        first = {one.reason: one for one in reversed(self.obstacles)}
        remarks = [f"{one}." for one in reversed(first.values()) if one is not self.hindrance]
        remarks += dict.fromkeys(rewrite.note for rewrite in self.plan.rewrites if rewrite.note)
        return [*remarks, *coverage(self.plan)]


def ported(analysis: Analysis, is_for_any_machine: bool = False) -> Port:
    """For any machine, idle models move too. Otherwise a device that is the best of this machine is left as it is.

    It may raise `CannotEdit`.
    """
    porter = _Porter(analysis, is_for_any_machine)
    survey, mentions = porter.speller.survey, porter.mentions()
    porter.choose_the_device(mentions)
    obstacles = porter.translate()
    plan, hindrance = porter.finished(moving=[])
    port = Port(plan, survey, mentions, obstacles, next((one for one in obstacles if one.is_sure), hindrance))
    return porter.with_models_moved(port) if is_for_any_machine and not port.hindrance else port


class _Porter:
    """Each round reads the program as the one before has left it."""

    def __init__(self, analysis: Analysis, is_for_any_machine: bool) -> None:
        self._original, self._is_for_any_machine = analysis, is_for_any_machine
        self.speller = self._speller_for(analysis)
        # What the program does with another machine's accelerator needs no edit that rests on a guess.
        flows = self.speller.survey.flows
        operations = [one for flow in flows.values() for one in flow.operations]
        served = {one.site for one in operations if any(is_accelerator(each.tensor.device) for each in one.operands)}
        guessed = {one.site for one in operations if one.is_guess and one.conflict}
        self.analysis = replace(analysis, hosted=analysis.hosted - served, excused=analysis.excused | guessed)
        # Nor is the port to blame for what fails here already, or only seems to on CUDA.
        doubtful = (one for one in flows["cuda"].conflicts() if not one.is_certain)
        self._old_faults = {one.site for one in doubtful if behaviour_of(one.name) != "cpu-only"}
        self._old_faults |= {one.site for one in _broken(analysis)} | set(_half_moved(flows["cuda"]))

    def _speller_for(self, analysis: Analysis) -> Speller:
        here, evidence = kind_of(analysis.machine.best), analysis.evidence
        survey = Survey(analysis.program, here)
        version = tuple(map(int, re.findall(r"\d+", evidence.torch_version)[:2]))
        machines = survey.machines if self._is_for_any_machine else (here,)
        return Speller(survey, machines, version, may_drop_number=bool(evidence.failure))

    def _revise(self) -> None:
        if edit := self.speller.changes:
            self.analysis = self.analysis.revised(edit)
            self.speller = self._speller_for(self.analysis)

    def _suppose(self, facts: dict[Site, Observed]) -> None:
        self.analysis = self.analysis.revised([], facts) if facts else self.analysis

    def mentions(self) -> list[Mention]:
        return unportable(self.speller.survey, self.speller.machines)

    def choose_the_device(self, mentions: list[Mention]) -> None:
        choices.Choices(self.speller, mentions).complete()
        self._suppose(hints.doubles(self.analysis.flow))
        if self._is_for_any_machine:
            self._suppose(hints.models(self.analysis.flow))
            self._replace_cpu_settings()
        self._revise()
        use_variable(self.speller, self.mentions(), list(for_any_accelerator(self.speller.survey)))
        self._revise()

    def _replace_cpu_settings(self) -> None:
        flow, speller = self.analysis.flow, self.speller
        settings = models.cpu_settings(flow, models.models_on_cpu(flow))
        for site in settings:
            speller.changes += replaced(site, speller.best(speller.torch(site), as_text=not site.call))
        self._suppose(hints.inputs(flow) if settings else {})

    def translate(self) -> list[Hindrance]:
        """It returns the calls that work only on their own hardware."""
        program, survey = self.analysis.program, self.speller.survey
        found = translate(self.speller, is_moving=bool(program.edited()))
        obstacles = []
        for call, what in found.items():
            site, is_sure = program.original(call.site), _is_unavoidable(survey, call, found)
            obstacles.append(Hindrance(site, f"uses {what}, which cannot be ported", is_sure=is_sure))
        self._revise()
        return obstacles

    def finished(self, moving: list[ModelOnCpu]) -> tuple[Plan, Hindrance | None]:
        """The plan that moves these models and mends what follows, and the first line that it would break."""
        analysis, speller = self.analysis, self.speller.blank()
        models.move(speller, analysis.flow, moving, analysis.machine.best)
        analysis = analysis.revised(speller.changes) if speller.changes else analysis
        if choices.may_repeat(speller, analysis.program):
            analysis = analysis.revised(choices.without_repeats(self._speller_for(analysis)))
        plan = plan_fix(analysis, self._original, keeps_training=True)
        old = set(map(plan.after.program.counterpart, self._old_faults))
        broken = (one for one in _broken(plan.after) if one.site not in old)
        return plan, next((one._replace(site=plan.after.program.original(one.site)) for one in broken), None)

    def with_models_moved(self, port: Port) -> Port:
        """Move each idle model whose port is whole, and leave the others alone."""
        self._suppose(hints.inputs(self.analysis.flow) if models.models_on_cpu(self.analysis.flow) else {})
        flow, movable, switch = self.analysis.flow, [], switched_off(self.speller.survey)
        original = self.analysis.program.original
        for model in models.models_on_cpu(flow):
            if chosen := switch or next((one.site for one in models.placings(flow, model.subject)), None):
                port.left[model.name] = Hindrance(original(chosen), "decides that", is_chosen=True)
            elif call := models.run_out_of_sight(flow, model):
                port.left[model.name] = Hindrance(original(call.site), "runs it, and cannot be read")
            else:
                movable.append(model)
        return self._with_those_that_can(port, movable) if movable else port

    def _with_those_that_can(self, port: Port, group: list[ModelOnCpu]) -> Port:
        """Try them all together, and else each half."""
        plan, hindrance = self.finished([*port.moved, *group])
        if not hindrance:
            return replace(port, plan=plan, moved=[*port.moved, *group])
        if len(group) == 1:
            return replace(port, left=port.left | {group[0].name: hindrance})
        half = len(group) // 2
        return self._with_those_that_can(self._with_those_that_can(port, group[:half]), group[half:])


def _is_unavoidable(survey: Survey, obstacle: Call, obstacles: Iterable[Call]) -> bool:
    """Whether the program comes to it, or to another in its place, however its tests turn out."""

    def has_one(block: list[ast.stmt]) -> bool:
        return any(not set(block).isdisjoint(around(one.site, one.frame)) for one in obstacles)

    undecided = {test for flow in survey.flows.values() for test in flow.undecided}
    tests = (one for one in around(obstacle.site, obstacle.frame) if one in undecided)
    either_way = (isinstance(one, ast.If) and has_one(one.body) and has_one(one.orelse) for one in tests)
    return not obstacle.is_dormant and all(either_way)


def _half_moved(flow: Flow) -> Iterator[Site]:
    """The calls that give weights on the accelerator an input that cannot be seen."""
    away = {one.site for one in flow.operations if any(map(_is_a_weight_away, one.operands))}
    return (call.site for call, _ in hints.unseen_inputs(flow) if call.site in away)


def _is_a_weight_away(operand: Operand) -> bool:
    return operand.tensor.is_parameter and is_accelerator(operand.tensor.device)


def _broken(analysis: Analysis) -> Iterator[Hindrance]:
    yield from (Hindrance(site, _UNREAD) for site in _half_moved(analysis.flow))
    for operation in analysis.flow.conflicts():
        if operation.is_guess:
            yield Hindrance(operation.site, _UNREAD)
        elif operation.conflict == "host":
            yield Hindrance(operation.site, "needs the CPU, and a copy would not do")
        else:
            yield Hindrance(operation.site, "would have tensors on two devices, and no copy is safe")
    yield from (
        Hindrance(one.site, "has float64, which mps lacks") for one in float64(analysis) if one.severity == "error"
    )
