"""Everything that is wrong with a program on one machine, before it runs, and one fix for what can be mended."""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import replace

from ..flow.analysis import Analysis
from ..model.diagnosis import Fix
from ..model.problem import Problem, Report
from ..placement.plan import Plan
from ..source.changes import CannotEdit
from .absent_device import absent_device
from .conflicts.check import conflicts
from .cpu_training import cpu_training
from .dtype.check import float64
from .idle_autocast import idle_autocast
from .moved_leaf_check import moved_leaf
from .planning import coverage, is_read_whole, plan_fix
from .repeated_copy import repeated_copy
from .shared import transfers
from .unregistered.check import unowned_parameter
from .use_gpu.port import ported

Check = Callable[[Analysis], Iterator[Problem]]
_RAISING: tuple[Check, ...] = (absent_device, float64, moved_leaf, conflicts)
_SILENT: tuple[Check, ...] = (cpu_training, unowned_parameter, repeated_copy, idle_autocast)


def check(analysis: Analysis, known: Container[object] = ()) -> Report:
    """`known` has the keys of the problems that another machine has shown already."""
    raising, silent = (_found(analysis, checks, known) for checks in (_RAISING, _SILENT))
    plan, fix = _fix(analysis, raising)
    left = {one.key for one in _found(plan.after, _RAISING)} if fix else set()
    mended = [one for one in raising if (one.kind, plan.after.program.counterpart(one.site)) not in left]
    if not fix or not mended:
        return Report(raising + silent, None, coverage(Plan(analysis, analysis)), is_read_whole(analysis))
    problems = [_with_fix(one, plan, fix) if one in mended else one for one in raising]
    return Report(problems + silent, fix, coverage(plan), is_read_whole(analysis))


def _found(analysis: Analysis, checks: tuple[Check, ...], known: Container[object] = ()) -> list[Problem]:
    first: dict[object, Problem] = {}
    for problem in (problem for one in checks for problem in one(analysis) if problem.key not in known):
        first.setdefault(problem.key, problem)
    return list(first.values())


def _fix(analysis: Analysis, problems: list[Problem]) -> tuple[Plan, Fix | None]:
    if analysis.flow.cut_short:  # an edit could break what was not read
        return Plan(analysis, analysis), None
    for problem in (one for one in problems if one.kind == "unavailable"):
        with suppress(CannotEdit):
            port = ported(analysis)
            program = port.plan.after.program
            # What needs its own hardware, as NCCL does, would be left half ported.
            if port.plan.is_sound and not any(one.site.document in analysis.program.cells for one in port.obstacles):
                return port.plan, Fix("portable-device", problem.advice, program, port.actions, rerun=None)
        return Plan(analysis, analysis), None  # a transfer to a missing device would fix nothing
    plan = plan_fix(analysis) if problems else Plan(analysis, analysis)
    is_of_use = (plan.transfers or plan.rewrites) and plan.is_sound
    return plan, replace(transfers.fix_of(plan), rerun=None) if is_of_use else None


def _with_fix(problem: Problem, plan: Plan, fix: Fix) -> Problem:
    """Name the part of the fix that this problem needs."""
    operations = [one for one in plan.before.flow.conflicts() if one.site == problem.site]
    if edits := transfers.causes(plan, operations[:1])[0] if operations and problem.kind != "unavailable" else []:
        part = transfers.fix_of(replace(plan, transfers=edits, rewrites=[]))
        return replace(problem, fix=part.id, advice=f"{part.label} ({edits[0].crossing.site.where})")
    document = problem.site.document
    start, end = document.span(problem.site.statement)
    rewrites = (
        rewrite
        for rewrite in plan.rewrites
        for one in rewrite.changes
        if one.document is document and start <= one.end <= end
    )
    return replace(problem, fix=fix.id if problem.kind == "unavailable" else next(rewrites, fix).id)
