"""Everything that is wrong with a program on one machine, before it runs, and one remedy for what can be mended."""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import replace

from ..fixes.settle import Plan
from ..flow.analysis import Analysis
from ..model.finding import Remedy
from ..model.problem import Problem, Report
from ..source.changes import CannotEdit
from . import transfers
from .checks.absent_device import absent_device
from .checks.conflicts import conflicts
from .checks.cpu_training import cpu_training
from .checks.float64 import float64
from .checks.idle_autocast import idle_autocast
from .checks.moved_leaf import moved_leaf
from .checks.repeated_copy import repeated_copy
from .checks.unowned_parameter import unowned_parameter
from .mending import coverage, is_read_whole, mend
from .porting import ported

Check = Callable[[Analysis], Iterator[Problem]]
_RAISING: tuple[Check, ...] = (absent_device, float64, moved_leaf, conflicts)
_SILENT: tuple[Check, ...] = (cpu_training, unowned_parameter, repeated_copy, idle_autocast)


def check(analysis: Analysis, known: Container[object] = ()) -> Report:
    """`known` has the keys of the problems that another machine has shown already."""
    raising, silent = (_found(analysis, checks, known) for checks in (_RAISING, _SILENT))
    plan, remedy = _remedy(analysis, raising)
    left = {one.key for one in _found(plan.after, _RAISING)} if remedy else set()
    mended = [one for one in raising if (one.kind, plan.after.program.counterpart(one.site)) not in left]
    if not remedy or not mended:
        return Report(raising + silent, None, coverage(Plan(analysis, analysis)), is_read_whole(analysis))
    problems = [_with_fix(one, plan, remedy) if one in mended else one for one in raising]
    return Report(problems + silent, remedy, coverage(plan), is_read_whole(analysis))


def _found(analysis: Analysis, checks: tuple[Check, ...], known: Container[object] = ()) -> list[Problem]:
    first: dict[object, Problem] = {}
    for problem in (problem for one in checks for problem in one(analysis) if problem.key not in known):
        first.setdefault(problem.key, problem)
    return list(first.values())


def _remedy(analysis: Analysis, problems: list[Problem]) -> tuple[Plan, Remedy | None]:
    if analysis.flow.cut_short:  # an edit could break what was not read
        return Plan(analysis, analysis), None
    for problem in (one for one in problems if one.kind == "unavailable"):
        with suppress(CannotEdit):
            port = ported(analysis)
            program = port.plan.after.program
            # What needs its own hardware, as NCCL does, would be left half ported.
            if port.plan.is_sound and not any(one.site.document in analysis.program.cells for one in port.obstacles):
                return port.plan, Remedy("portable-device", problem.advice, program, port.actions, reruns=False)
        return Plan(analysis, analysis), None  # a transfer to a missing device would mend nothing
    plan = mend(analysis) if problems else Plan(analysis, analysis)
    is_of_use = (plan.edits or plan.cures) and plan.is_sound
    return plan, replace(transfers.remedy_of(plan), reruns=False) if is_of_use else None


def _with_fix(problem: Problem, plan: Plan, remedy: Remedy) -> Problem:
    """Name the part of the remedy that this problem needs."""
    operations = [one for one in plan.before.flow.conflicts() if one.site == problem.site]
    if edits := transfers.causes(plan, operations[:1])[0] if operations and problem.kind != "unavailable" else []:
        part = transfers.remedy_of(replace(plan, edits=edits, cures=[]))
        return replace(problem, fix=part.id, advice=f"{part.label} ({edits[0].crossing.site.where})")
    document = problem.site.document
    start, end = document.span(problem.site.statement)
    cures = (
        cure for cure in plan.cures for one in cure.changes if one.document is document and start <= one.end <= end
    )
    return replace(problem, fix=remedy.id if problem.kind == "unavailable" else next(cures, remedy).id)
