"""The front door: a program, a machine and evidence in; findings out. It imports neither torch nor IPython."""

from contextlib import suppress

from .boundary import boundary
from .flow.analysis import Analysis
from .model.finding import Finding, Remedy
from .rules.table import RULES
from .source.changes import CannotEdit


def explain(analysis: Analysis, faults: list[str]) -> Finding:
    """Why the cell in the evidence has failed. A fault in one rule is added to `faults`, and spares the others."""
    failure = analysis.evidence.failure
    assert failure
    rule, finding = RULES[failure.kind], Finding(failure.message.strip().partition("\n")[0][:200])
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
