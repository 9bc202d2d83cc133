"""The front door: a program, a machine and evidence in; findings out. It imports neither torch nor IPython."""

from collections.abc import Sequence
from contextlib import suppress

from .boundary import boundary
from .flow.analysis import Analysis
from .model.finding import Finding, Remedy, unexplained
from .model.machine import Machine
from .model.problem import Report
from .model.program import Program
from .rules.check import check
from .rules.mending import is_read_whole, past_the_limits
from .rules.table import RULES
from .rules.use_gpu import port, use_gpu
from .source.changes import CannotEdit

__all__ = ["check", "check_on", "explain", "mended", "port", "use_gpu"]


def explain(analysis: Analysis, faults: list[str]) -> Finding:
    """Why the cell in the evidence has failed. A fault in one rule is added to `faults`, and spares the others."""
    failure = analysis.evidence.failure
    assert failure
    rule, finding = RULES[failure.kind], unexplained(failure.message)
    with boundary(f"explaining a {failure.kind} error", faults):
        finding = rule.examine(analysis)
    for fallback in rule.fallbacks:
        with boundary(f"proposing {fallback.__name__}", faults), suppress(CannotEdit):
            if (remedy := fallback(analysis)) and remedy.id not in {one.id for one in finding.remedies}:
                finding.remedies.append(remedy)
    finding.remedies = list(filter(_changes_anything, finding.remedies))
    for remedy in finding.remedies:
        remedy.actions = [*finding.prelude, *remedy.actions, *(rule.epilogue if remedy.reruns else ())]
    return finding


def _changes_anything(remedy: Remedy) -> bool:
    return bool(remedy.program.edited() or (remedy.actions and not remedy.program.revisions))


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


def mended(program: Program, machines: Sequence[Machine]) -> Program:
    """The program with the fixes that `check` has for it, on each machine in turn."""
    for machine in machines:
        if remedy := check(Analysis.of(program, machine)).remedy:
            program = remedy.program
    return program
