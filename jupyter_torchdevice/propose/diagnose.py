"""From an exception to a Diagnosis: locate, ask the rule, and turn its remedies into fixes."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..boundary import boundary
from ..locate.failure import Failure, examine
from ..model.diagnosis import Culprit, Diagnosis, Edit, Fix, Rerun
from ..propose.plan import Finding, Inquiry, Remedy, listing
from ..propose.rerun import Replay
from ..propose.rules import RULES
from ..runtime.notebook import Notebook
from ..runtime.recognise import Recognised
from ..source import changes, syntax
from ..source.changes import CannotEdit, Change
from ..source.document import Document

_MOST_CULPRITS = 4
_MOST_SITES = 4


def diagnose(
    error: BaseException,
    found: Recognised,
    cell: Document | None,
    notebook: Notebook,
    shell: Any,
    seconds: float,
    held_before: dict[str, int],
) -> Diagnosis:
    ran = cell or Document("", turn=2**62)
    failure = Failure(found.kind, found.message, ran, notebook, shell.user_ns, seconds, held_before)
    finding, fixes = Finding(found.message.strip().partition("\n")[0][:200]), []
    with boundary("locating the error"):
        examine(failure, error, found)
        finding = _find(failure)
    with boundary("drawing up the fixes"):
        inquiry = Inquiry(failure, next(iter(failure.suspects()), None))
        replay = Replay(inquiry, failure.top) if failure.top else None
        for remedy in _remedies(finding, inquiry):
            with suppress(CannotEdit):
                fixes.append(_fix(remedy, finding, replay))
    culprits = _distinct(finding.culprits)[:_MOST_CULPRITS]
    bystanders = _distinct([*culprits, *finding.bystanders])[len(culprits) :][:3]
    return Diagnosis(found.kind, finding.summary, finding.explanation, culprits, bystanders, tuple(fixes), cell)


def _find(failure: Failure) -> Finding:
    """Ask the rule at the innermost site, and then further out, until it has a remedy that stays in the notebook."""
    rule = RULES[failure.kind].examine
    first, *outer = failure.suspects()[:_MOST_SITES] or (None,)
    best = rule(Inquiry(failure, first))
    for site in () if _stays_in_notebook(best) else outer:
        finding = rule(Inquiry(failure, site))
        if _stays_in_notebook(finding):
            return replace(finding, remedies=finding.remedies + best.remedies)
        if (finding.remedies and not best.remedies) or (finding.culprits and not best.culprits):
            best = finding
    return best


def _stays_in_notebook(finding: Finding) -> bool:
    return bool(finding.remedies) and not any(change.document.path for change in finding.remedies[0].changes)


def _remedies(finding: Finding, inquiry: Inquiry) -> Iterator[Remedy]:
    yield from finding.remedies
    taken = {remedy.id for remedy in finding.remedies}
    for fallback in RULES[inquiry.failure.kind].fallbacks:
        with boundary(f"proposing {fallback.__name__}"), suppress(CannotEdit):
            if (remedy := fallback(inquiry)) and remedy.id not in taken:
                yield remedy


def _fix(remedy: Remedy, finding: Finding, replay: Replay | None) -> Fix:
    by_document: dict[Document, list[Change]] = defaultdict(list)
    for change in remedy.changes:
        by_document[change.document].append(change)
    edits = tuple(Edit(document, changes.edited(document, own), tuple(own)) for document, own in by_document.items())
    steps, rerun = (*finding.prelude, *remedy.steps), None
    if replay and remedy.reruns:
        rerun = Rerun(_resume_point(replay, edits), replay.warning)
        steps += RULES[replay.inquiry.failure.kind].epilogue
    button = remedy.button
    if files := listing(edit.before.name for edit in edits if edit.before.path):
        button = f"Edit {files}" if button == "Fix" else f"{button}, edit {files}"
    return Fix(remedy.id, remedy.title, button, edits, steps, rerun, remedy.note, remedy.irreversible)


def _resume_point(replay: Replay, edits: tuple[Edit, ...]) -> tuple[int, int] | None:
    if not (statement := replay.resume_at):
        return None
    cell = replay.top.document
    edit = next((edit for edit in edits if edit.before is cell), Edit(cell, cell))
    line_start = cell.line_span(syntax.first_line(statement))[0]
    start = cell.span(statement)[0]
    offset = changes.shifted(line_start if not cell.text[line_start:start].strip() else start, edit.changes)
    below = (one for one in edit.after.statements if edit.after.span(one)[1] > offset)
    statements = (node for node in syntax.own_nodes(below) if isinstance(node, ast.stmt))
    resumed = next(one for one in statements if edit.after.span(one)[0] >= offset)
    return syntax.first_line(resumed), resumed.col_offset


def _distinct(culprits: list[Culprit]) -> tuple[Culprit, ...]:
    first: dict[str, Culprit] = {}
    for culprit in culprits:
        first.setdefault(culprit.name, culprit)
    return tuple(first.values())


def general(
    error: BaseException, found: Recognised, cell: Document | None, notebook: Notebook, shell: Any, seconds: float
) -> tuple[Replay | None, list[Fix]]:
    """The re-run, and the fixes that many cards have."""
    failure = Failure(found.kind, found.message, cell or Document("", turn=2**62), notebook, shell.user_ns, seconds)
    examine(failure, error, found)
    inquiry = Inquiry(failure, next(iter(failure.suspects()), None))
    replay, finding, fixes = Replay(inquiry, failure.top) if failure.top else None, Finding(""), []
    for remedy in _remedies(finding, inquiry):
        with suppress(CannotEdit):
            fixes.append(_fix(remedy, finding, replay))
    return replay, fixes
