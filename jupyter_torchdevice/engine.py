"""The front door: a program, a machine and evidence in; findings out. It imports neither torch nor IPython."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from .boundary import boundary
from .flow.analysis import Analysis
from .model.diagnosis import Fix
from .model.finding import Finding, unexplained
from .model.machine import Machine
from .model.problem import Report
from .model.program import Program
from .rules.check import check
from .rules.planning import is_read_whole, past_the_limits
from .rules.table import RULES
from .rules.use_gpu.offer import port, use_gpu
from .source.changes import CannotEdit

__all__ = ["check", "check_on", "explain", "fixed", "port", "use_gpu"]


def explain(analysis: Analysis, faults: list[str]) -> Finding:
    """Why the cell in the evidence has failed. A fault in one rule is added to `faults`, and spares the others."""
    failure = analysis.evidence.failure
    assert failure
    rule, finding = RULES[failure.kind], unexplained(failure.message)
    with boundary(f"explaining a {failure.kind} error", faults):
        finding = rule.examine(analysis)
    for fallback in rule.fallbacks:
        with boundary(f"proposing {fallback.__name__}", faults), suppress(CannotEdit):
            if (fix := fallback(analysis)) and fix.id not in {one.id for one in finding.fixes}:
                finding.fixes.append(fix)
    fixes = [
        replace(fix, actions=[*finding.prelude, *fix.actions, *(rule.epilogue if fix.rerun else ())])
        for fix in filter(_changes_anything, finding.fixes)
    ]
    return replace(finding, fixes=fixes)


def _changes_anything(fix: Fix) -> bool:
    return bool(fix.program.edited() or (fix.actions and not fix.program.revisions))


def check_on(program: Program, machines: Sequence[Machine]) -> Report:
    """The problems that the program has on any of these machines, each as the first to have it shows it."""
    report = Report()
    for machine in machines:
        analysis = Analysis.of(program, machine)
        report.problems += check(analysis, known={one.key for one in report.problems}).problems
        report.is_whole &= is_read_whole(analysis)
        if site := analysis.flow.cut_short:
            report.remarks = [past_the_limits(site)]
    return report


def fixed(program: Program, machines: Sequence[Machine]) -> Program:
    """The program with the fixes that `check` has for it, on each machine in turn."""
    for machine in machines:
        if fix := check(Analysis.of(program, machine)).fix:
            program = fix.program
    return program
