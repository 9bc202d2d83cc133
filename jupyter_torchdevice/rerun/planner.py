"""Chooses where a re-run starts, and says what it will repeat. It goes back only over what is proven harmless."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ..flow.analysis import Analysis
from ..flow.graph import Call
from ..libraries import effects
from ..model.actions import Action, CastWeights, ClearGradients, MakeLeaf, MoveTo, Renumber, Toggle
from ..model.diagnosis import Fix, Rerun
from ..model.wording import listing
from ..placement import live
from ..source.site import Site
from .done_work import DoneWork, Work
from .forward_passes import HasStatistics
from .library_calls import SLOW_SECONDS, gradients_to_clear
from .progress import is_under
from .route import Route

_FURTHEST = 200  # statements above the failed one
_SENTENCES = {
    "step": "had already taken optimizer steps. The re-run repeats them, from the current weights.",
    "half-step": "had made a part of the update in {}. The re-run makes that part again.",
    "gradient": "had already run {}. The re-run adds to the gradients that it left.",
    "statistics": "had already run {}. The re-run updates its running statistics a second time.",
    "item": "had already taken items from {}. The re-run goes on without them.",
    "change": "had already run {}, and the re-run does so again.",
    "unknown": "had already called {}. Whatever that does, the re-run does again.",
}
_PARTS_OF_A_STEP = ("gradient", "statistics")


class _Start(NamedTuple):
    """A statement at which a re-run could start, with its drawbacks."""

    statement: int
    repeated: list[Work]
    reentered: list[Site]  # the contexts that it cannot take up where they were left
    loses_figure: bool
    is_costly: bool  # it takes long, or draws other random numbers


class RerunPlanner:
    """Gives each fix of one failure its `Rerun`."""

    def __init__(self, analysis: Analysis, done: DoneWork) -> None:
        assert analysis.evidence.failure
        self._analysis, self._failure, self._done, self._failed = analysis, analysis.evidence.failure, done, done.failed
        self._statements = done.statements[: done.failed + 1]
        self._starts = list(self._harmless_starts())

    @classmethod
    def of(cls, analysis: Analysis, has_statistics: HasStatistics) -> "RerunPlanner | None":
        """The planner for an analysis's failure; None if no cell was running, as in a widget's callback."""
        for top in analysis.observations.path[:1]:
            interval = next((interval for interval in analysis.flow.intervals if interval.site.covers(top)), None)
            if interval and not top.document.function_of(top.node):
                return cls(analysis, DoneWork(analysis, interval, has_statistics))
        return None

    def planned(self, fix: Fix) -> Fix:
        """The fix with its re-run, and with actions for the variables of the calls that go on."""
        route = Route(self._analysis, self._done, fix.program)
        in_calls = route.actions_in_calls() if self._statements[-1].level else []
        # An edit above the start takes effect only through actions.
        needed = self._failed if fix.actions or in_calls else min(route.edited, default=self._failed)
        start = self._best_start(fix, needed)
        points = route.points_to(start.statement)
        rerun = Rerun(
            start=points[0].position if start.statement else None,
            warning=self._warning(start),
            repeated_modules=tuple(forward.path for forward in self._done.passes_from(start.statement) if forward.path),
        )
        if start.statement > self._done.outermost or points[0].substitutes:
            rerun = replace(rerun, start=points[0].position, resume_points=points, relies_on=route.relied_on())
        actions = live.joined([self._adapted(action, start) for action in fix.actions], in_calls, len(points) - 1)
        clearing = [ClearGradients(path)] if (path := gradients_to_clear(self._failure)) else []
        return replace(fix, rerun=rerun, actions=[*actions, *clearing])

    def _best_start(self, fix: Fix, needed: int) -> _Start:
        """The start with the least drawbacks. The fix takes effect only if it is at `needed` or above."""
        if any(map(self._changes_a_model, fix.actions)):
            needed = min(needed, self._first_forward())

        def drawbacks(start: _Start) -> tuple[int, ...]:
            twice = len(start.repeated) + len(start.reentered)
            distance = -start.statement if start.is_costly else start.statement
            return twice, start.statement > needed, start.loses_figure, start.is_costly, distance

        # With batches of another size, the iterations that are left and the counts that follow are not the same.
        latest = self._done.outermost if any(isinstance(action, Renumber) for action in fix.actions) else self._failed
        starts = [start for start in self._starts if start.statement <= latest]
        return min(starts or [self._start_at(latest)], key=drawbacks)

    def _adapted(self, action: Action, start: _Start) -> Action:
        """Suit an action to a start: a new leaf takes no old gradient if the re-run computes that again."""
        backwards = (self._done.index_of(effect) for effect in self._done.effects if effect.sort == "backward")
        if isinstance(action, MakeLeaf) and any(index >= start.statement for index in backwards):
            return replace(action, takes_gradient=False)
        return action

    def _changes_a_model(self, action: Action) -> bool:
        if isinstance(action, CastWeights | Toggle):
            return True
        variables = self._analysis.evidence.variables
        roots = [variables.get(str(path[0])) for path in action.paths] if isinstance(action, MoveTo) else []
        return any(root and (root.sort == "module" or (root.requires_grad and root.is_leaf)) for root in roots)

    def _first_forward(self) -> int:
        """The first forward pass of the current iteration. Its graph is of no use once the model has changed."""
        passes = (self._done.index_of(call) for call in self._done.above if call.behaviour == "forward")
        outer = enumerate(self._statements[:-1])
        loops = (index for index, (site, _, is_open) in outer if is_open and isinstance(site.node, ast.For | ast.While))
        innermost = max(loops, default=self._done.outermost)
        return min((index for index in passes if index > innermost), default=self._failed)

    # ---- The choices

    def _harmless_starts(self) -> Iterator[_Start]:
        """The starts that repeat no more than the failed statement does, and make no trained model anew."""
        done = self._done
        unavoidable = set(done.repeated_from(self._failed))
        has_trained = any(work.sort in ("step", "gradient", "unknown") for work in done.repeated_from(done.outermost))
        backwards = (call for call in done.calls if call.last_name in ("backward", "grad") and not call.is_failed)
        may_have_trained = has_trained or any(map(done.has_happened, backwards))
        weights = [done.index_of(call) for call in done.above if _makes_weights(call) and may_have_trained]
        first = max(max(weights, default=-1) + 1, self._failed - _FURTHEST)
        starts = map(self._start_at, range(min(first, self._failed), self._failed + 1))
        return (start for start in starts if unavoidable.issuperset(start.repeated))

    def _start_at(self, index: int) -> _Start:
        done = self._done
        figure = min(map(done.index_of, done.figures[-1]), default=self._failed)
        redraws = any(seeded < done.start_of(index) < time for time, seeded in self._draws) or done.passes_from(index)
        is_costly = index < self._failed and (self._failure.seconds > SLOW_SECONDS or redraws or index > done.outermost)
        return _Start(index, done.repeated_from(index), list(self._reentered(index)), index > figure, bool(is_costly))

    @cached_property
    def _draws(self) -> list[tuple[int, int]]:
        """When random numbers were drawn above the failed statement, and when their generator was last seeded."""
        done = self._done
        noted = (effect for effect in done.effects if effect.sort == "random")
        draws = [(draw.time, done.call_at(draw.site)) for draw in noted if 0 <= done.index_of(draw) < self._failed]
        draws += [(call.time, call) for call in done.above if _may_draw(call)]
        seeds = [(call.time, call.seeds) for call in done.above if call.seeds]
        return [
            (time, max((at for at, packages in seeds if at < time and _package_of(call) in packages), default=0))
            for time, call in draws
            if not (call and call.seeds)
        ]

    def _reentered(self, index: int) -> Iterator[Site]:
        """The contexts around a statement that would lose something by being entered again."""
        for at, (site, _, is_open) in enumerate(self._statements[:index]):
            if is_open and isinstance(site.node, ast.With):
                contexts = (site.at(item.context_expr) for item in site.node.items)
                yield from (context for context in contexts if self._loses_state(context, range(at + 1, index)))

    def _loses_state(self, context: Site, skipped: range) -> bool:
        """Whether a context had a state from the `skipped` statements. A file that is written is appended to."""
        done, call = self._done, self._done.call_at(context)
        if call and call.behaviour == "open":
            created_at = getattr(call.result, "created_at", 0)
            was_read = any(work.since == created_at and work.statement in skipped for work in done.work)
            is_written = any(effect.site == context for effect in done.effects)
            return (was_read or skipped.stop > done.outermost) and not is_written
        has_worked = any(not self._statements[at].is_open or at in done.progress.iterated for at in skipped)
        own = (effect for effect in done.effects if is_under(effect, context))
        return has_worked and any(effect.sort in ("outside", "unknown") for effect in own)

    def _warning(self, start: _Start) -> str:
        """What the card says that a start repeats; empty if nothing."""
        sentences: list[str] = []
        line = self._statements[max(start.statement, self._done.outermost)].site.node.lineno
        has_stepped = any(work.sort == "step" for work in start.repeated)
        for sort, sentence in _SENTENCES.items():
            texts = [work.text for work in start.repeated if work.sort == sort]
            if texts and not (has_stepped and sort in _PARTS_OF_A_STEP):
                subject = "It" if sentences else f"The statement at line {line}"
                sentences.append(f"{subject} {sentence.format(_quoted(texts))}")
        if start.reentered:
            sentences.append(f"The re-run starts {_quoted([context.text for context in start.reentered])} afresh.")
        return " ".join(sentences)


def _may_draw(call: Call) -> bool:
    return call.behaviour in effects.DRAWS or call.name in effects.GENERATOR_METHODS


def _makes_weights(call: Call) -> bool:
    return call.behaviour in effects.MAKES_WEIGHTS or getattr(call.result, "is_leaf", False)


def _package_of(call: Call | None) -> str:
    """The package whose generator a call draws from."""
    package = call.name.partition(".")[0] if call else ""
    return "numpy" if package == "sklearn" else package if package in ("numpy", "random", "<array>") else "torch"


def _quoted(texts: list[str]) -> str:
    return listing((f"`{text if len(text) <= 46 else text[:45] + '…'}`" for text in texts), 3)
