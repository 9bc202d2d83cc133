"""The front door: a program, a machine and evidence in; findings out. It imports neither torch nor IPython."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile

from .boundary import boundary
from .flow.analysis import Analysis
from .model.diagnosis import Fix
from .model.finding import Finding, unexplained
from .model.machine import Machine
from .model.problem import Report
from .model.program import Program
from .rules.check import check
from .rules.planning import coverage, is_read_whole, past_the_limits, plan_rewrite
from .rules.shared.failure import failure_of
from .rules.shared.transfers import fix_of
from .rules.table import FALLBACKS, RULES
from .rules.use_gpu.offer import port, use_gpu
from .source.changes import CannotEdit

__all__ = ["check", "check_on", "explain", "fixed", "port", "use_gpu"]


def explain(analysis: Analysis, faults: list[str]) -> Finding:
    """Say why the cell in the evidence has failed, with the fixes for it.

    A fault of our own is added to `faults`, and spares the rest of the card.
    """
    failure = failure_of(analysis)
    rules, finding = [rule for rule in RULES if rule.kind == failure.kind], unexplained(failure.message)
    with boundary(f"explaining a {failure.kind} error", faults):
        finding = next(filter(None, (rule.examine(analysis) for rule in rules if rule.examine)), finding)
        if finding.rewrite and finding.rewrite.changes:
            with suppress(CannotEdit):
                plan = plan_rewrite(analysis, finding.rewrite)
                finding = replace(finding, fixes=[fix_of(plan), *finding.fixes], remarks=coverage(plan))
    fixes = list(finding.fixes)
    for fallback in FALLBACKS.get(failure.kind, ()):
        with boundary("proposing a further fix", faults), suppress(CannotEdit):
            if (fix := fallback(analysis)) and fix.id not in {earlier.id for earlier in fixes}:
                fixes.append(fix)
    before_rerun = [action for rule in rules for action in rule.before_rerun]
    fixes = [
        replace(fix, actions=[*finding.prelude, *fix.actions, *(before_rerun if fix.rerun else ())])
        for fix in dropwhile(lambda fix: fix.is_never_first, _merged(filter(_changes_anything, fixes)))
    ]
    return replace(finding, fixes=fixes)


def _merged(fixes: Iterable[Fix]) -> list[Fix]:
    """Keep only the first of the fixes that make the same edits. It answers to the ids of the others too."""
    by_edits: dict[object, Fix] = {}
    for fix in fixes:
        edits = frozenset((before, after.text) for before, after in fix.program.edited().items()) or fix
        first = by_edits.get(edits)
        by_edits[edits] = replace(first, other_ids=(*first.other_ids, fix.id)) if first else fix
    return list(by_edits.values())


def _changes_anything(fix: Fix) -> bool:
    return bool(fix.program.edited() or (fix.actions and not fix.program.revisions))


def check_on(program: Program, machines: Sequence[Machine]) -> Report:
    """Report the problems that the program has on any of these machines. Each is reported once."""
    report = Report()
    for machine in machines:
        analysis = Analysis.of(program, machine)
        report.problems += check(analysis, known={problem.key for problem in report.problems}).problems
        report.is_whole &= is_read_whole(analysis)
        if site := analysis.flow.cut_short:
            report.remarks = [past_the_limits(site)]
    return report


def fixed(program: Program, machines: Sequence[Machine]) -> Program:
    """Return the program with the fixes that `check` has for it, on each machine in turn."""
    for machine in machines:
        if fix := check(Analysis.of(program, machine)).fix:
            program = fix.program
    return program
