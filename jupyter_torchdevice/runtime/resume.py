"""Give a card's fixes their re-run, and a way to do without it."""

from dataclasses import replace

from ..boundary import boundary
from ..fixes.rerun.planner import Replay
from ..flow.analysis import Analysis
from ..model.diagnosis import Fix, Rerun
from ..model.finding import Remedy


class Resumption:
    """If it cannot be worked out what a re-run would repeat, the fixes are offered with none."""

    def __init__(self, analysis: Analysis, faults: list[str]) -> None:
        self._replay = None
        with boundary("working out the re-run", faults):
            self._replay = Replay.of(analysis)

    def prepared(self, remedy: Remedy) -> Remedy:
        return self._replay.prepared(remedy) if self._replay and remedy.reruns else remedy

    def after(self, remedy: Remedy) -> Rerun | None:
        return self._replay.after(remedy) if self._replay and remedy.reruns else None


def with_fix_only(fixes: list[Fix]) -> list[Fix]:
    """Where the first fix's re-run repeats work, the same fix without it comes second."""
    if not (fixes and fixes[0].rerun and fixes[0].rerun.warning and (fixes[0].edits or fixes[0].steps)):
        return fixes
    first, *rest = fixes
    label = "Make the same fix, and run nothing again"
    return [first, replace(first, id="fix-only", label=label, button=f"{first.button} only", rerun=None), *rest]
