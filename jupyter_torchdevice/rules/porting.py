"""Port a whole program: pick the device in one line, translate what names a backend, and mend what follows."""

import re
from dataclasses import dataclass, field, replace

from ..fixes.porting import hints, live, models
from ..fixes.porting.choices import Choices
from ..fixes.porting.devices import use_variable
from ..fixes.porting.mentions import Mention, unportable
from ..fixes.porting.models import Idler
from ..fixes.porting.speller import Speller
from ..fixes.porting.translations import for_any_accelerator, translate
from ..fixes.settle import Plan
from ..flow.analysis import Analysis
from ..flow.survey import Survey
from ..knowledge.backends import DEVICE_NEUTRAL_SINCE
from ..model.actions import Action
from ..model.evidence import Observed
from ..model.finding import listing
from ..model.machine import is_accelerator, kind_of
from ..source import changes
from ..source.site import Site
from .mending import coverage, mend


@dataclass
class Port:
    plan: Plan
    survey: Survey  # of the program as it was
    mentions: list[Mention] = field(default_factory=list)  # the devices that it named
    moved: list[Idler] = field(default_factory=list)
    obstacles: dict[Site, str] = field(default_factory=dict)

    @property
    def actions(self) -> list[Action]:
        return [*live.settings(self.plan.before, self.plan.after), *self.plan.actions]

    @property
    def remarks(self) -> list[str]:
        places: dict[str, list[str]] = {}
        for site, what in self.obstacles.items():
            places.setdefault(what, []).append(site.where)
        remarks = [
            f"Cannot port {what} ({listing(where, 3)}), which needs its own hardware." for what, where in places.items()
        ]
        numbered = {
            name for one in self.mentions if one.form == "method" or one.is_argument for name in one.named.values()
        }
        if len(indices := {name.partition(":")[2] or "0" for name in numbered if kind_of(name) == "cuda"}) > 1:
            remarks.append(f"It used {len(indices)} GPUs, and now uses one.")
        remarks += dict.fromkeys(cure.note for cure in self.plan.cures if cure.note)
        return [*remarks, *coverage(self.plan)]


def ported(analysis: Analysis, is_for_any_machine: bool = False, since: Analysis | None = None) -> Port:
    """For any machine, idle models move too. Otherwise a device that is the best of this machine is left as it is.

    `since` is an earlier version, if the live objects belong to that. It may raise `CannotEdit`.
    """
    porter = _Porter(analysis, is_for_any_machine)
    survey, mentions = porter.speller.survey, porter.mentions()
    porter.choose_the_device(mentions)
    obstacles = porter.translate()
    moved = porter.move_models() if is_for_any_machine else []
    plan = mend(porter.analysis, since or analysis, keeps_training=True)
    obstacles = {plan.after.program.counterpart(site): what for site, what in obstacles.items()}
    return Port(plan, survey, mentions, moved, obstacles)


class _Porter:
    """Each round reads the program as the one before has left it."""

    def __init__(self, analysis: Analysis, is_for_any_machine: bool) -> None:
        self.analysis, self._is_for_any_machine = analysis, is_for_any_machine
        self._speller: Speller | None = None
        # A call that cannot be read has no need of the CPU, if on another machine it is given a GPU's tensors.
        operations = (one for flow in self.speller.survey.flows.values() for one in flow.operations)
        served = {one.site for one in operations if any(is_accelerator(each.tensor.device) for each in one.operands)}
        self.analysis = replace(analysis, hosted=analysis.hosted - served)

    @property
    def speller(self) -> Speller:
        if not self._speller:
            here = kind_of(self.analysis.machine.best)
            survey = Survey(self.analysis.program, here)
            version = tuple(map(int, re.findall(r"\d+", self.analysis.evidence.torch_version)[:2]))
            machines = survey.machines if self._is_for_any_machine else (here,)
            self._speller = Speller(survey, machines, is_recent=not version or version >= DEVICE_NEUTRAL_SINCE)
        return self._speller

    def _revise(self) -> None:
        if edit := self.speller.changes:
            self.analysis, self._speller = self.analysis.revised(edit), None

    def _suppose(self, facts: dict[Site, Observed]) -> None:
        self.analysis = self.analysis.revised([], facts) if facts else self.analysis

    def mentions(self) -> list[Mention]:
        return unportable(self.speller.survey, self.speller.machines)

    def choose_the_device(self, mentions: list[Mention]) -> None:
        Choices(self.speller, mentions).complete()
        self._revise()
        use_variable(self.speller, self.mentions(), list(for_any_accelerator(self.speller.survey)))
        self._revise()

    def translate(self) -> dict[Site, str]:
        obstacles = translate(self.speller)
        self._revise()
        return obstacles

    def move_models(self) -> list[Idler]:
        self._suppose(hints.models(self.analysis.flow))
        moved = models.idlers(self.analysis.flow)
        if moved:
            self._suppose(hints.batches(self.analysis.flow))
            moved = models.idlers(self.analysis.flow)
        for site in models.cpu_variables(self.analysis.flow, moved):
            choice = self.speller.choice(self.speller.torch(site), as_text=not site.call)
            self.speller.changes += changes.replace(*site, choice)
        if moved:
            self._revise()
        if idle := models.idlers(self.analysis.flow):
            models.move(self.speller, self.analysis.flow, idle, self.analysis.machine.best)
            self._revise()
        return moved
