"""Port a whole program: pick the device in one line, translate what names a backend, and mend what follows."""

import re
from dataclasses import dataclass, field

from ..fixes.porting import live, models
from ..fixes.porting.backends import BackendPort, for_any_accelerator
from ..fixes.porting.devices import DevicePort
from ..fixes.porting.mentions import Mention, mentions_in, unportable
from ..fixes.porting.models import Idler
from ..fixes.porting.variable import Speller
from ..fixes.settle import Plan
from ..flow.analysis import Analysis
from ..flow.survey import Survey
from ..knowledge.backends import DEVICE_NEUTRAL_SINCE
from ..model.actions import Action
from ..model.finding import listing
from ..model.machine import kind_of
from ..source import changes
from ..source.site import Site
from .mending import coverage, mend


@dataclass
class Port:
    plan: Plan
    survey: Survey  # of the program as it was
    mentions: list[Mention] = field(default_factory=list)  # the devices that it named
    translated: list[Site] = field(default_factory=list)  # its calls of one backend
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
            name
            for one in self.mentions
            if not one.site.parent or one.form == "method" or one.is_argument
            for name in one.named.values()
        }
        if len(indices := {name.partition(":")[2] or "0" for name in numbered if kind_of(name) == "cuda"}) > 1:
            remarks.append(f"It used {len(indices)} GPUs, and now uses one.")
        return [*remarks, *coverage(self.plan)]


def ported(analysis: Analysis, moves_models: bool = False, since: Analysis | None = None) -> Port:
    """`since` is an earlier version, if the live objects belong to that. It may raise `CannotEdit`."""
    porter = _Porter(analysis)
    survey = porter.speller.survey
    mentions = porter.choose_the_device()
    backend = porter.translate()
    moved = porter.move_models() if moves_models else []
    plan = mend(porter.analysis, since=since or analysis)
    obstacles = {plan.after.program.counterpart(site): what for site, what in backend.obstacles.items()}
    return Port(plan, survey, mentions, backend.translated, moved, obstacles)


class _Porter:
    """Each round reads the program as the one before has left it."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self._speller: Speller | None = None

    @property
    def speller(self) -> Speller:
        if not self._speller:
            version = tuple(map(int, re.findall(r"\d+", self.analysis.evidence.torch_version)[:2]))
            survey = Survey(self.analysis.program, kind_of(self.analysis.machine.best))
            self._speller = Speller(survey, is_recent=not version or version >= DEVICE_NEUTRAL_SINCE)
        return self._speller

    def _revise(self) -> None:
        if edit := self.speller.changes:
            self.analysis, self._speller = self.analysis.revised(edit), None

    def choose_the_device(self) -> list[Mention]:
        speller = self.speller
        mentions = unportable(speller.survey, mentions_in(speller.survey))
        others = list(for_any_accelerator(speller.survey))
        for scope in dict.fromkeys(map(speller.scope_of, [*(one.site for one in mentions), *others])):
            own = [one for one in mentions if speller.scope_of(one.site) is scope]
            DevicePort(speller, own, [one for one in others if speller.scope_of(one) is scope]).carry_out()
        self._revise()
        return mentions

    def translate(self) -> BackendPort:
        (backend := BackendPort(self.speller)).carry_out()
        self._revise()
        return backend

    def move_models(self) -> list[Idler]:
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
