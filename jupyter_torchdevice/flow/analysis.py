"""A program with its flow, as sharp as the evidence can make it; and the same again for an edited version."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from ..model.evidence import Evidence, Observed
from ..model.machine import Machine, is_accelerator
from ..model.program import Program
from ..source import syntax
from ..source.changes import Change
from ..source.site import Site
from . import guesses
from .graph import Flow, LiveValue
from .interpreter import Interpreter
from .kernel_view import Observations
from .live_values import devices_of, devices_seen, is_vague
from .values import UNKNOWN, Array, Object, Tensor, Value, placed

_MOST_TRACES = 3


@dataclass(frozen=True)
class Analysis:
    program: Program
    machine: Machine
    observations: Observations
    flow: Flow
    ignored_conflicts: frozenset[Site] = (
        frozenset()
    )  # conflicts in code that has run or never will, and those that are guesses
    cpu_only_calls: frozenset[Site] = frozenset()  # the calls that have only had CPU tensors, and may take no others

    @classmethod
    def of(cls, program: Program, machine: Machine, evidence: Evidence | None = None) -> "Analysis":
        evidence = evidence or Evidence()
        path = tuple(frame.site for frame in evidence.failure.frames) if evidence.failure else ()
        above = path[0].document.statements_before(path[0].document.top_statement_of(path[0].node)) if path else []
        observations = Observations(evidence, path, path[0].at(above[-1]) if above else None)
        for remaining in reversed(range(_MOST_TRACES)):
            flow = Interpreter(program, machine, observations).trace()
            if not remaining or (sharper := _sharpened(observations, flow, machine)) == observations:
                break
            observations = sharper
        if shorter := _short_of_other_modules(evidence, flow):
            return cls.of(program, machine, shorter)
        excused = {one.site for one in flow.operations if (one.has_run or one.is_dormant) and one.conflict}
        excused |= guesses.baseless(flow)
        # A line that fails now is not cleared by having run before.
        excused -= {one.site for one in flow.operations if one.is_failed and one.conflict}
        return cls(program, machine, observations, flow, frozenset(excused), guesses.hosted(flow))._with_excuses()

    @property
    def evidence(self) -> Evidence:
        return self.observations.evidence

    def revised(self, edit: Iterable[Change], hints: dict[Site, Observed] | None = None) -> "Analysis":
        """Trace again, with these changes made. It raises `CannotEdit` if they do not fit together."""
        return self.for_version(self.program.revised(edit), hints)

    def for_version(self, program: Program, hints: dict[Site, Observed] | None = None) -> "Analysis":
        observations = replace(self.observations, hints=self.observations.hints | (hints or {})).in_version(program)
        flow = Interpreter(program, self.machine, observations).trace()
        excused, hosted = (
            frozenset(map(program.counterpart, sites)) for sites in (self.ignored_conflicts, self.cpu_only_calls)
        )
        guesses.keep_on_cpu(one for one in flow.operations if one.site in hosted)
        return Analysis(program, self.machine, observations, flow, excused, hosted)._with_excuses()

    def _with_excuses(self) -> "Analysis":
        for one in self.flow.operations if self.ignored_conflicts else ():
            one.is_ignored = (one.has_run or one.is_dormant or one.is_guess) and one.site in self.ignored_conflicts
        if self.evidence.failure and self.evidence.failure.kind in ("host-conversion", "cpu-required"):
            guesses.keep_on_cpu(one for one in self.flow.operations if one.is_failed and one.is_unread)
        _blame_the_statement(self.flow, self.evidence)
        return self


def _short_of_other_modules(evidence: Evidence, flow: Flow) -> Evidence | None:
    """The evidence without the frames in modules that a library has called, if the call to it is at fault itself."""
    failure = evidence.failure
    if not failure or not failure.site or not failure.site.document.path:
        return None
    faulty = {one.site for one in flow.conflicts() if one.is_failed}
    for level, frame in enumerate(failure.frames[:-1], 1):
        if frame.site in faulty and all(one.site.document.path for one in failure.frames[level:]):
            return replace(evidence, failure=replace(failure, frames=failure.frames[:level]))
    return None


def _blame_the_statement(flow: Flow, evidence: Evidence) -> None:
    """Compiled code has no frames, and some faults show only a step later. Then take the statement's first conflict."""
    conflicts = list(flow.conflicts())
    if flow.failed and evidence.failure and not any(one.is_failed for one in conflicts):
        sort = {"mismatch": "mismatch", "host-conversion": "host"}.get(evidence.failure.kind)
        within = (one for one in conflicts if flow.failed.start < one.time < flow.failed.end and one.conflict == sort)
        for operation in islice(within, 1):
            operation.is_failed = True


def _sharpened(observations: Observations, flow: Flow, machine: Machine) -> Observations:
    """What is unknown gets a hint where it was bound. What is known and wrong is corrected where it is seen."""
    hints, by_object = dict(observations.hints), defaultdict(list)
    for live_value in flow.live_values:
        by_object[live_value.observed].append(live_value)
        if live_value.slot.site and _is_news(live_value, flow):
            hints.setdefault(live_value.slot.site, live_value.observed)
    hints |= _from_the_failing_call(observations, flow, hints)
    if hints != observations.hints:
        return replace(observations, hints=hints)
    is_explained = any(one.is_failed and one.conflict for one in flow.operations)
    doubted = {seen for seen, all_of in by_object.items() if all(_is_wrong(one, is_explained, flow) for one in all_of)}
    if doubted - observations.doubted:
        return replace(observations, doubted=observations.doubted | doubted)
    return (
        observations
        if is_explained
        else replace(observations, hints=hints | _by_elimination(observations, flow, machine))
    )


def _is_news(live_value: LiveValue, flow: Flow) -> bool:
    value, seen = live_value.slot.value, live_value.observed
    if type(value) is Tensor:  # for one that may be a tensor or a record, to be the first is no news
        is_elsewhere = value.device is None or (value.is_guessed and value.device != seen.device)
        return is_vague(value) and (seen.sort != "tensor" or is_elsewhere)
    if type(value) is Array:
        return seen.sort == "tensor"
    is_read = live_value.slot.read_at >= 0
    return (
        value is UNKNOWN
        and is_read
        and (seen.sort != "constant" or type(seen.value) in (bool, str))
        and seen.sort != "other"
    )


def _is_wrong(live_value: LiveValue, is_explained: bool, flow: Flow) -> bool:
    really = devices_seen(live_value.observed)
    if not really or live_value.devices == really:
        return False
    if any(one.site.document.is_edited and one.start < live_value.slot.time for one in flow.intervals):
        return False  # the object is from another text
    is_local = live_value.frame is not flow.globals
    # A variable that a loop keeps changing may be seen in another lap than the one that was traced.
    return not (is_explained and (is_local or really <= live_value.devices) and live_value.observed.sort == "tensor")


def _from_the_failing_call(observations: Observations, flow: Flow, known: dict[Site, Observed]) -> dict[Site, Observed]:
    """A temporary is gone from the caller's frame, and still there in the callee's."""
    hints = {}
    for site, frame in zip(
        observations.path, observations.evidence.failure.frames if observations.evidence.failure else (), strict=True
    ):
        for key, seen in frame.arguments.items() if site.call else ():
            assert site.call
            given = flow.failing_operands.get(syntax.passed_as(site.call, key))
            if (
                given
                and given.site
                and is_vague(given.value)
                and seen.sort != "other"
                and not syntax.is_path(given.site.node)
            ):
                hints[given.site] = seen
    return {site: seen for site, seen in hints.items() if site not in known}


def _is_placed(value: Value) -> bool:
    return any(devices_of(value)) and not getattr(value, "is_guessed", False)


def _by_elimination(observations: Observations, flow: Flow, machine: Machine) -> dict[Site, Observed]:
    """The operation failed, so the one operand that cannot be seen is at fault."""
    failure = observations.evidence.failure
    if not failure or not failure.site:
        return {}
    given = [
        flow.failing_operands[node] for node in syntax.operands(failure.site.node) if node in flow.failing_operands
    ]
    vague = [one for one in given if one.site and is_vague(one.value) and not _is_placed(one.value)]
    known = {tensor.device for one in given if one not in vague for tensor in placed(one.value)}
    if len(vague) != 1 or not vague[0].site or type(vague[0].value) is Object:
        return {}
    if failure.kind == "mismatch" and len(known) == 1 and all(frame.is_in("torch") for frame in failure.beneath):
        device = "cpu" if is_accelerator(known.pop()) else machine.best
    elif failure.kind in ("host-conversion", "cpu-required") and not any(map(is_accelerator, known)):
        device = machine.best
    else:
        return {}
    return {
        vague[0].site: Observed(
            "tensor", ("torch.Tensor",), device, shape=(0,), requires_grad=device != "cpu", is_leaf=False
        )
    }
