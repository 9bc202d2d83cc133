"""Everything that is wrong with a program on one machine, before it runs, and one remedy for what can be mended."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace

from ..fixes.settle import Plan
from ..flow.analysis import Analysis
from ..model.problem import Problem, Report
from . import transfers
from .checks.absent_device import absent_device
from .checks.conflicts import conflicts
from .checks.cpu_training import cpu_training
from .checks.float64 import float64
from .checks.idle_autocast import idle_autocast
from .checks.repeated_copy import repeated_copy
from .checks.unowned_parameter import unowned_parameter
from .mending import coverage, mend

Check = Callable[[Analysis], Iterator[Problem]]
_RAISING: tuple[Check, ...] = (absent_device, float64, conflicts)
_SILENT: tuple[Check, ...] = (cpu_training, unowned_parameter, repeated_copy, idle_autocast)


def check(analysis: Analysis, known: Container[object] = ()) -> Report:
    """`known` has the keys of the problems that another machine has shown already."""
    raising, silent = (
        [one for one in _found(analysis, checks) if one.key not in known] for checks in (_RAISING, _SILENT)
    )
    plan = mend(analysis) if raising else Plan(analysis, analysis)
    if not (plan.edits or plan.cures) or not plan.is_sound:
        return Report(raising + silent, None, coverage(Plan(analysis, analysis)))
    left = {one.key for one in _found(plan.after, _RAISING)}
    mended = [one for one in raising if (one.kind, plan.after.program.counterpart(one.site)) not in left]
    problems = [_with_fix(one, plan) if one in mended else one for one in raising]
    return Report(problems + silent, transfers.remedy_of(plan) if mended else None, coverage(plan))


def _found(analysis: Analysis, checks: tuple[Check, ...]) -> list[Problem]:
    first: dict[object, Problem] = {}
    for problem in (problem for one in checks for problem in one(analysis)):
        first.setdefault(problem.key, problem)
    return list(first.values())


def _with_fix(problem: Problem, plan: Plan) -> Problem:
    """The part of the plan that this problem needs."""
    operations = [one for one in plan.before.flow.conflicts() if one.site == problem.site]
    edits = transfers.causes(plan, operations[:1])[0] if operations else []
    part = transfers.remedy_of(replace(plan, edits=edits, cures=[] if edits else plan.cures))
    where = f" ({edits[0].crossing.site.where})" if edits else ""
    return replace(problem, fix=part.id, advice=part.label + where)
