"""Port a whole program: pick the device in one line, translate what names a backend, and fix what follows."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...flow.analysis import Analysis
from ...flow.graph import Call, Flow, Operand
from ...flow.survey import Survey
from ...flow.values import why_unmovable
from ...libraries.names import behaviour_of
from ...model.actions import Action
from ...model.evidence import Observed
from ...model.machine import is_accelerator, kind_of
from ...model.problem import quoted
from ...model.wording import listing
from ...placement.plan import Plan
from ...porting import choices, inference, live, models
from ...porting.mentions import Mention
from ...porting.models import ModelOnCpu
from ...porting.translations import for_any_accelerator, translate
from ...porting.unportable import switched_off, unportable
from ...porting.use_variable import use_variable
from ...porting.writer import PortWriter, replaced
from ...source.site import Site
from .. import missing_operator
from ..dtype.check import float64
from ..planning import coverage, plan_port
from ..shared.context import around

_UNREAD = "has data from code that cannot be read, so no edit is known to be safe"
_GUARD_IT = "Replace it, or put it under `if torch.cuda.is_available():`, and try again."


class Blocker(NamedTuple):
    """A line that keeps work on the CPU."""

    site: Site
    reason: str  # the rest of a sentence that starts with the line's text
    is_chosen: bool = False  # by the user, so the port has not failed
    advice: str = "To go on by hand, move the model with `.to(device)`; `check` then finds what has to follow it."
    is_sure: bool = True  # the program reaches it however its tests turn out

    def __str__(self) -> str:
        return f"{quoted(self.site.text)} ({self.site.where}) {self.reason}"


@dataclass
class Port:
    """A ported program, with what moved, what stayed on the CPU, and why."""

    plan: Plan
    survey: Survey  # of the program as it was
    mentions: list[Mention] = field(default_factory=list)  # the devices that it named
    obstacles: list[Blocker] = field(default_factory=list)  # what works only on its own hardware
    blocker: Blocker | None = None  # why these edits would break the program
    moved: list[ModelOnCpu] = field(default_factory=list)
    left: dict[str, Blocker] = field(default_factory=dict)  # the models that stay on the CPU, by name

    @property
    def actions(self) -> list[Action]:
        """The changes that bring the live kernel in line with the ported source."""
        return [*live.settings(self.plan.before, self.plan.after), *self.plan.actions]

    @property
    def remarks(self) -> list[str]:
        """Sentences on what could not be ported or read, with the first line for each reason."""
        first = {obstacle.reason: obstacle for obstacle in reversed(self.obstacles)}
        remarks = [f"{obstacle}." for obstacle in reversed(first.values()) if obstacle is not self.blocker]
        remarks += dict.fromkeys(rewrite.note for rewrite in self.plan.rewrites if rewrite.note)
        return [*remarks, *coverage(self.plan)]


def ported(analysis: Analysis, is_for_any_machine: bool = False) -> Port:
    """Port a program, or raise `CannotEdit`.

    For any machine, models on the CPU move too. Otherwise a device that is this machine's best is left as it is.
    """
    porter = _Porter(analysis, is_for_any_machine)
    survey, mentions = porter.writer.survey, porter.mentions()
    porter.choose_the_device(mentions)
    obstacles = porter.translate()
    plan, blocker = porter.finished(moving=[])
    port = Port(
        plan, survey, mentions, obstacles, next((obstacle for obstacle in obstacles if obstacle.is_sure), blocker)
    )
    return porter.with_models_moved(port) if is_for_any_machine and not port.blocker else port


class _Porter:
    """Ports a program in rounds, each of which traces the text that the one before has left."""

    def __init__(self, analysis: Analysis, is_for_any_machine: bool) -> None:
        self._original, self._is_for_any_machine = analysis, is_for_any_machine
        self.writer = self._writer_for(analysis)
        # What the program does with another machine's accelerator needs no edit that rests on a guess.
        flows = self.writer.survey.flows
        operations = [operation for flow in flows.values() for operation in flow.operations]
        served = {
            operation.site
            for operation in operations
            if any(is_accelerator(operand.tensor.device) for operand in operation.operands)
        }
        guessed = {operation.site for operation in operations if operation.is_guess and operation.conflict}
        self.analysis = replace(
            analysis,
            cpu_only_calls=analysis.cpu_only_calls - served,
            ignored_conflicts=analysis.ignored_conflicts | guessed,
        )
        # Nor is the port to blame for what fails here already, or only seems to on CUDA.
        doubtful = (operation for operation in flows["cuda"].conflicts() if not operation.is_certain)
        self._old_faults = {operation.site for operation in doubtful if behaviour_of(operation.name) != "cpu-only"}
        self._old_faults |= {fault.site for fault in _broken(analysis)} | set(_half_moved(flows["cuda"]))

    def _writer_for(self, analysis: Analysis) -> PortWriter:
        here, evidence = kind_of(analysis.machine.best), analysis.evidence
        survey = Survey(analysis.program, here)
        version = tuple(map(int, re.findall(r"\d+", evidence.torch_version)[:2]))
        machines = survey.machines if self._is_for_any_machine else (here,)
        return PortWriter(survey, machines, version, may_drop_number=bool(evidence.failure))

    def _revise(self) -> None:
        """End a round: apply its changes, and trace the program again."""
        if edit := self.writer.changes:
            self.analysis = self.analysis.revised(edit)
            self.writer = self._writer_for(self.analysis)

    def _suppose(self, facts: dict[Site, Observed]) -> None:
        """Trace the program again with these inferred facts."""
        self.analysis = self.analysis.revised([], facts) if facts else self.analysis

    def mentions(self) -> list[Mention]:
        return unportable(self.writer.survey, self.writer.machines)

    def choose_the_device(self, mentions: list[Mention]) -> None:
        """Make the program pick the best device, and use that wherever it names one."""
        choices.DeviceChoices(self.writer, mentions).complete()
        self._suppose(inference.float64_arrays(self.analysis.flow))
        if self._is_for_any_machine:
            self._suppose(inference.models(self.analysis.flow))
            self._replace_cpu_settings()
        self._revise()
        use_variable(self.writer, self.mentions(), list(for_any_accelerator(self.writer.survey)))
        self._revise()

    def _replace_cpu_settings(self) -> None:
        flow, writer = self.analysis.flow, self.writer
        settings = models.cpu_settings(flow, models.models_on_cpu(flow))
        for site in settings:
            writer.changes += replaced(site, writer.best(writer.torch(site), as_text=not site.call))
        self._suppose(inference.inputs(flow) if settings else {})

    def translate(self) -> list[Blocker]:
        """Translate the calls that name a backend, and return those that work only on their own hardware."""
        program, survey = self.analysis.program, self.writer.survey
        found = translate(self.writer, is_moving=bool(program.edited()))
        obstacles = []
        for call, what in found.items():
            site, is_sure = program.original(call.site), _is_unavoidable(survey, call, found)
            obstacles.append(Blocker(site, f"uses {what}, which cannot be ported", advice=_GUARD_IT, is_sure=is_sure))
        self._revise()
        return obstacles

    def finished(self, moving: list[ModelOnCpu]) -> tuple[Plan, Blocker | None]:
        """Return the plan that moves these models and fixes what follows, and the first line that it would break."""
        analysis, writer = self.analysis, self.writer.blank()
        models.move(writer, analysis.flow, moving, analysis.machine.best)
        analysis = analysis.revised(writer.changes) if writer.changes else analysis
        if choices.may_repeat(writer, analysis.program):
            analysis = analysis.revised(choices.without_repeats(self._writer_for(analysis)))
        plan = plan_port(analysis, self._original, self._is_for_any_machine)
        old = set(map(plan.after.program.counterpart, self._old_faults))
        broken = (fault for fault in _broken(plan.after) if fault.site not in old)
        return plan, next((fault._replace(site=plan.after.program.original(fault.site)) for fault in broken), None)

    def with_models_moved(self, port: Port) -> Port:
        """Move each model on the CPU that can be wholly ported, and record why the others stay."""
        self._suppose(inference.inputs(self.analysis.flow) if models.models_on_cpu(self.analysis.flow) else {})
        flow, movable, switch = self.analysis.flow, [], switched_off(self.writer.survey)
        original = self.analysis.program.original
        for model in models.models_on_cpu(flow):
            if chosen := switch or next((move.site for move in models.own_moves(flow, model.subject)), None):
                port.left[model.name] = Blocker(original(chosen), "decides that", is_chosen=True)
            elif traits := why_unmovable(model.subject):
                reason = f"gives a model that is {listing(sorted(traits))}, and cannot be moved"
                port.left[model.name] = Blocker(original(model.creation.site), reason, is_chosen=True)
            elif call := models.unread_runner(flow, model):
                port.left[model.name] = Blocker(original(call.site), "runs it, and cannot be read")
            else:
                movable.append(model)
        return self._with_those_that_can(port, movable) if movable else port

    def _with_those_that_can(self, port: Port, group: list[ModelOnCpu]) -> Port:
        """Move as many of a group as can be moved: try them all together, and else each half."""
        plan, blocker = self.finished([*port.moved, *group])
        if not blocker:
            return replace(port, plan=plan, moved=[*port.moved, *group])
        if len(group) == 1:
            return replace(port, left=port.left | {group[0].name: blocker})
        half = len(group) // 2
        return self._with_those_that_can(self._with_those_that_can(port, group[:half]), group[half:])


def _is_unavoidable(survey: Survey, obstacle: Call, obstacles: Iterable[Call]) -> bool:
    """Whether the program reaches this obstacle, or another in its place, however its tests turn out."""

    def has_obstacle(block: list[ast.stmt]) -> bool:
        return any(not set(block).isdisjoint(around(call.site, call.frame)) for call in obstacles)

    undecided = {test for flow in survey.flows.values() for test in flow.undecided}
    tests = (node for node in around(obstacle.site, obstacle.frame) if node in undecided)
    either_way = (isinstance(test, ast.If) and has_obstacle(test.body) and has_obstacle(test.orelse) for test in tests)
    return not obstacle.is_dormant and all(either_way)


def _half_moved(flow: Flow) -> Iterator[Site]:
    """Yield the calls that give weights on the accelerator an input that cannot be seen."""
    away = {operation.site for operation in flow.operations if any(map(_is_a_weight_away, operation.operands))}
    return (call.site for call, _ in inference.unseen_inputs(flow) if call.site in away)


def _is_a_weight_away(operand: Operand) -> bool:
    return operand.tensor.is_parameter and is_accelerator(operand.tensor.device)


def _broken(analysis: Analysis) -> Iterator[Blocker]:
    """Yield the lines that would fail, or might, as the program stands."""
    yield from (Blocker(site, _UNREAD) for site in _half_moved(analysis.flow))
    for operation in analysis.flow.conflicts():
        if operation.is_guess:
            yield Blocker(operation.site, _UNREAD)
        elif operation.conflict == "host":
            yield Blocker(operation.site, "needs the CPU, and a copy would not do")
        else:
            yield Blocker(operation.site, "would have tensors on two devices, and no copy is safe")
    yield from (
        Blocker(problem.site, "has float64, which mps lacks")
        for problem in float64(analysis)
        if problem.severity == "error"
    )
    for problem in missing_operator.check(analysis):
        if problem.severity == "error":
            yield Blocker(problem.site, "needs an operator that the GPU lacks", advice=f"{problem.advice}.")
