"""Makes the cards that the user asks for, with no error: `%torchdevice gpu` and `%torchdevice check`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ... import engine
from ...boundary import boundary
from ...model.diagnosis import Culprit, Diagnosis, Fix
from ...model.finding import Finding
from ...model.kinds import Kind
from ...model.problem import Problem, Report, Severity, tally
from ...source import syntax
from ...source.document import Document
from ..notebook import Notebook
from .bound_fix import bound
from .diagnose import analysis_of, diagnosis_of

_MOST_ROWS = 20


def use_gpu(notebook: Notebook, shell: Any) -> Diagnosis:
    """The card that ports the notebook to this machine's GPU."""
    faults: list[str] = []
    finding, fixes = Finding("Could not read this notebook."), list[Fix]()
    with boundary("putting the notebook on the GPU", faults):
        finding = engine.use_gpu(analysis_of(notebook, shell))
        fixes = [bound(fix, shell.user_ns) for fix in finding.fixes]
    return diagnosis_of("on-cpu", finding, fixes, None, faults)


def check(notebook: Notebook, shell: Any) -> Diagnosis:
    """The card that lists the notebook's problems, errors first. It has the kind of the first."""
    faults: list[str] = []
    finding, fixes, report = Finding("Could not read this notebook."), list[Fix](), Report()
    with boundary("checking the notebook", faults):
        analysis = analysis_of(notebook, shell)
        report = _in_reading_order(engine.check(analysis), analysis.program.cells)
        finding = _finding(report)
        fixes = [bound(report.fix, shell.user_ns)] if report.fix else []
    kind: Kind = report.problems[0].kind if report.problems else "clean"
    rows = tuple(map(_row, report.problems[:_MOST_ROWS]))
    return replace(diagnosis_of(kind, finding, fixes, None, faults), culprits=rows)


def _in_reading_order(report: Report, cells: Sequence[Document]) -> Report:
    """Sort the problems and the fix's edits alike: errors before warnings, and each from the top of the notebook."""
    positions = {cell: position for position, cell in enumerate(cells)}
    worst: dict[Document, Severity] = {}

    def position(document: Document) -> tuple[int, str]:
        return positions.get(document, len(cells)), document.name  # files come last

    problems = sorted(
        report.problems,
        key=lambda problem: (problem.severity, position(problem.site.document), syntax.start(problem.site.node)),
    )
    for problem in problems:
        worst.setdefault(problem.site.document, problem.severity)
    if fix := report.fix:
        program = fix.program.with_edits_sorted(lambda document: (worst.get(document, "error"), position(document)))
        fix = replace(fix, program=program)
    return replace(report, problems=problems, fix=fix)


def _finding(report: Report) -> Finding:
    if not report.problems:
        summary = "Found no device problem." if report.is_whole else "Could not check all of this notebook."
        return Finding(summary, "" if report.is_whole else "Nothing was found in the rest.", remarks=report.remarks)
    explanation = "An error will raise when its line runs." if report.problems[0].severity == "error" else ""
    return Finding(tally(report.problems), explanation, remarks=report.remarks)


def _row(problem: Problem) -> Culprit:
    advice = "Run `%torchdevice gpu`" if problem.kind == "on-cpu" else "" if problem.fix else problem.advice
    detail = f"{problem.severity.capitalize()}: {problem.summary}." + f" {advice}." * bool(advice)
    return Culprit(problem.site.where, device="", detail=detail, cell=problem.site.document)
