"""The way into the flow: trace a program, and trace it again after an edit."""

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
    """A program, and its flow on one machine."""

    program: Program
    machine: Machine
    observations: Observations
    flow: Flow
    ignored_conflicts: frozenset[Site] = frozenset()  # found in the first version, and left alone in every later one
    cpu_only_calls: frozenset[Site] = frozenset()  # they have only had CPU tensors, and may take no others

    @classmethod
    def of(cls, program: Program, machine: Machine, evidence: Evidence | None = None) -> "Analysis":
        """Trace a program, and again for as long as the kernel's evidence corrects the trace."""
        evidence = evidence or Evidence()
        path = tuple(frame.site for frame in evidence.failure.frames) if evidence.failure else ()
        above = path[0].document.statements_before(path[0].document.top_statement_of(path[0].node)) if path else []
        observations = Observations(evidence, path, path[0].at(above[-1]) if above else None)
        for remaining in reversed(range(_MOST_TRACES)):
            flow = Interpreter(program, machine, observations).trace()
            if not remaining or (refined := _refined(observations, flow, machine)) == observations:
                break
            observations = refined
        if shorter := _without_module_frames(evidence, flow):
            return cls.of(program, machine, shorter)
        ignored = _conflicts_to_ignore(flow)
        cpu_only_calls = guesses.cpu_only_calls(flow)
        _mark_operations(flow, evidence, ignored)
        return cls(program, machine, observations, flow, ignored, cpu_only_calls)

    @property
    def evidence(self) -> Evidence:
        return self.observations.evidence

    def revised(self, edit: Iterable[Change], hints: dict[Site, Observed] | None = None) -> "Analysis":
        """Return the analysis of the program with these changes. Raise `CannotEdit` if they do not fit together."""
        return self.for_version(self.program.revised(edit), hints)

    def for_version(self, program: Program, hints: dict[Site, Observed] | None = None) -> "Analysis":
        """Return the analysis of an edited version of the program, with what has been learnt about this one."""
        observations = replace(self.observations, hints=self.observations.hints | (hints or {})).in_version(program)
        flow = Interpreter(program, self.machine, observations).trace()
        ignored = frozenset(map(program.counterpart, self.ignored_conflicts))
        cpu_only_calls = frozenset(map(program.counterpart, self.cpu_only_calls))
        guesses.keep_on_cpu(operation for operation in flow.operations if operation.site in cpu_only_calls)
        _mark_operations(flow, observations.evidence, ignored)
        return Analysis(program, self.machine, observations, flow, ignored, cpu_only_calls)


def _conflicts_to_ignore(flow: Flow) -> frozenset[Site]:
    """Return the conflicts that need no fix: those in code that has run or never will, and unfounded guesses."""
    conflicts = [operation for operation in flow.operations if operation.conflict]
    harmless = {operation.site for operation in conflicts if operation.has_run or operation.is_dormant}
    # A line that fails now is not cleared by having run before.
    failing = {operation.site for operation in conflicts if operation.is_failed}
    return frozenset((harmless | guesses.unfounded_conflicts(flow)) - failing)


def _mark_operations(flow: Flow, evidence: Evidence, ignored: frozenset[Site]) -> None:
    """Finish a new flow: mark the conflicts to ignore, and what the failure says of the operation that has failed."""
    for operation in flow.operations if ignored else ():
        may_be_harmless = operation.has_run or operation.is_dormant or operation.is_guess
        operation.is_ignored = may_be_harmless and operation.site in ignored
    if evidence.failure and evidence.failure.kind in ("host-conversion", "cpu-required"):
        guesses.keep_on_cpu(operation for operation in flow.operations if operation.is_failed and operation.is_unread)
    _blame_the_statement(flow, evidence)


def _without_module_frames(evidence: Evidence, flow: Flow) -> Evidence | None:
    """Return the evidence without the traceback's last frames in module files, if their caller has a conflict."""
    failure = evidence.failure
    if not failure or not failure.site or not failure.site.document.path:
        return None
    faulty = {operation.site for operation in flow.conflicts() if operation.is_failed}
    for level, frame in enumerate(failure.frames[:-1], 1):
        if frame.site in faulty and all(inner.site.document.path for inner in failure.frames[level:]):
            return replace(evidence, failure=replace(failure, frames=failure.frames[:level]))
    return None


def _blame_the_statement(flow: Flow, evidence: Evidence) -> None:
    """Mark the failed statement's first conflict as the failure, if the traceback leads to none.

    Compiled code has no frames, and some faults show only a step later.
    """
    conflicts = list(flow.conflicts())
    if flow.failed and evidence.failure and not any(conflict.is_failed for conflict in conflicts):
        sort = {"mismatch": "mismatch", "host-conversion": "host"}.get(evidence.failure.kind)
        within = (
            conflict
            for conflict in conflicts
            if flow.failed.start < conflict.time < flow.failed.end and conflict.conflict == sort
        )
        for operation in islice(within, 1):
            operation.is_failed = True


def _refined(observations: Observations, flow: Flow, machine: Machine) -> Observations:
    """Return the observations for the next trace, or equal ones if there is nothing more to learn.

    An unknown value gets a hint where it was bound. Once there are no new hints, a value on the wrong device is marked
    as misplaced.
    """
    hints, by_object = dict(observations.hints), defaultdict(list)
    for live_value in flow.live_values:
        by_object[live_value.observed].append(live_value)
        if live_value.slot.site and _adds_knowledge(live_value, flow):
            hints.setdefault(live_value.slot.site, live_value.observed)
    hints |= _hints_from_callees(observations, flow, hints)
    if hints != observations.hints:
        return replace(observations, hints=hints)
    is_explained = any(operation.is_failed and operation.conflict for operation in flow.operations)
    misplaced = {
        seen for seen, pairs in by_object.items() if all(_is_wrong(paired, is_explained, flow) for paired in pairs)
    }
    if misplaced - observations.misplaced:
        return replace(observations, misplaced=observations.misplaced | misplaced)
    return (
        observations
        if is_explained
        else replace(observations, hints=hints | _hint_by_elimination(observations, flow, machine))
    )


def _adds_knowledge(live_value: LiveValue, flow: Flow) -> bool:
    """Return whether a live object says something useful of a value that the trace is unsure about."""
    value, seen = live_value.slot.value, live_value.observed
    if type(value) is Tensor:  # that a possible tensor is indeed one is not worth another trace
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
    """Return whether the trace has a value on another device than its live object, for no innocent reason."""
    actual = devices_seen(live_value.observed)
    if not actual or live_value.devices == actual:
        return False
    if any(interval.site.document.is_edited and interval.start < live_value.slot.time for interval in flow.intervals):
        return False  # the object was made before the cell was edited
    is_local = live_value.frame is not flow.globals
    # A variable that a loop keeps changing may be seen in another iteration than the one that was traced.
    return not (is_explained and (is_local or actual <= live_value.devices) and live_value.observed.sort == "tensor")


def _hints_from_callees(observations: Observations, flow: Flow, known: dict[Site, Observed]) -> dict[Site, Observed]:
    """Return hints for the unknown arguments on the traceback. A temporary lives on only in the callee's frame."""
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
    """Return whether a value's device is known, and not just guessed."""
    return any(devices_of(value)) and not getattr(value, "is_guessed", False)


def _hint_by_elimination(observations: Observations, flow: Flow, machine: Machine) -> dict[Site, Observed]:
    """Return a hint that blames the failed operation's only unknown operand, if the others are not at fault."""
    failure = observations.evidence.failure
    if not failure or not failure.site:
        return {}
    given = [
        flow.failing_operands[node] for node in syntax.operands(failure.site.node) if node in flow.failing_operands
    ]
    vague = [operand for operand in given if operand.site and is_vague(operand.value) and not _is_placed(operand.value)]
    known = {tensor.device for operand in given if operand not in vague for tensor in placed(operand.value)}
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
