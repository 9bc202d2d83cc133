"""`check`: everything that is wrong with a program on one machine, before it runs, and one fix for all that has one."""

from collections.abc import Container
from dataclasses import replace

from ..flow.analysis import Analysis
from ..model.diagnosis import Fix
from ..model.problem import Problem, Report
from ..placement.plan import Plan
from . import unavailable
from .planning import coverage, is_read_whole, plan_fix
from .shared import transfers
from .table import RULES


def check(analysis: Analysis, known: Container[object] = ()) -> Report:
    """Report a program's problems. `known` has the keys of those that another machine has shown already."""
    raising, silent = _problems(analysis, known), _problems(analysis, known, silent=True)
    if found := _fix(analysis, raising):
        plan, fix = found
        left = {problem.key for problem in _problems(plan.after)}
        fixed = [problem for problem in raising if (problem.kind, fix.program.counterpart(problem.site)) not in left]
        if fixed:
            problems = [_with_fix(problem, plan, fix) if problem in fixed else problem for problem in raising]
            return Report(problems + silent, fix, coverage(plan), is_read_whole(analysis))
    return Report(raising + silent, None, coverage(Plan(analysis, analysis)), is_read_whole(analysis))


def _problems(analysis: Analysis, known: Container[object] = (), silent: bool = False) -> list[Problem]:
    """Return the first problem of each kind and place, from the rules that raise errors or from the silent ones."""
    first: dict[object, Problem] = {}
    for rule in RULES:
        for problem in rule.check(analysis) if rule.check and rule.is_silent == silent else ():
            if problem.key not in known:
                first.setdefault(problem.key, problem)
    return list(first.values())


def _fix(analysis: Analysis, problems: list[Problem]) -> tuple[Plan, Fix] | None:
    if not problems or analysis.flow.cut_short:  # an edit could break what was not read
        return None
    if any(problem.kind == "unavailable" for problem in problems):  # a transfer to a missing device would fix nothing
        return unavailable.port_for_check(analysis)
    plan = plan_fix(analysis)
    is_of_use = (plan.transfers or plan.rewrites) and plan.is_sound
    return (plan, replace(transfers.fix_of(plan), rerun=None)) if is_of_use else None


def _with_fix(problem: Problem, plan: Plan, fix: Fix) -> Problem:
    """Return the problem with the id of the part of the fix that it needs."""
    if problem.kind == "unavailable":
        return replace(problem, fix=fix.id)
    operations = [operation for operation in plan.before.flow.conflicts() if operation.site == problem.site]
    if needed := transfers.needed_by(plan, operations[:1])[0] if operations else []:
        part = transfers.fix_of(replace(plan, transfers=needed, rewrites=[]))
        return replace(problem, fix=part.id, advice=f"{part.label} ({needed[0].crossing.site.where})")
    document = problem.site.document
    start, end = document.span(problem.site.statement)
    rewrites = (
        rewrite
        for rewrite in plan.rewrites
        for change in rewrite.changes
        if change.document is document and start <= change.end <= end
    )
    return replace(problem, fix=next(rewrites, fix).id)
