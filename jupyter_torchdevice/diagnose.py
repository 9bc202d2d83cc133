"""From an exception to a Diagnosis: locate, ask the rule, and turn its remedies into fixes."""

import ast
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from . import namespace
from .boundary import boundary
from .diagnosis import Culprit, Diagnosis, Edit, Fix, Rerun
from .live import devices, tensors
from .live.walk import Walk
from .locate.failure import Failure, examine
from .propose.plan import Finding, Inquiry, Remedy, listing
from .propose.rerun import Replay
from .propose.rules import RULES
from .recognise import Recognised
from .source import changes, syntax
from .source.changes import CannotEdit, Change
from .source.document import Document
from .source.notebook import Notebook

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
            try:
                fixes.append(_fix(remedy, finding, replay))
            except CannotEdit:
                continue
    culprits = _distinct(finding.culprits)[:_MOST_CULPRITS]
    bystanders = _distinct([*culprits, *finding.bystanders])[len(culprits) :][:3]
    return Diagnosis(found.kind, finding.summary, finding.explanation, culprits, bystanders, tuple(fixes), cell)


def _find(failure: Failure) -> Finding:
    """Ask the rule at the innermost site, and then further out, until it has a remedy that stays in the notebook."""
    rule = RULES[failure.kind].examine
    best = None
    for site in failure.suspects()[:_MOST_SITES] or [None]:  # type: ignore[list-item]
        finding = rule(Inquiry(failure, site))
        in_notebook = finding.remedies and not any(change.document.path for change in finding.remedies[0].changes)
        if in_notebook:
            finding.remedies += best.remedies if best else []
            return finding
        if best is None or (finding.remedies and not best.remedies) or (finding.culprits and not best.culprits):
            best = finding
    assert best
    return best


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
    files = listing(edit.before.name for edit in edits if edit.before.path)
    rerun = Rerun(_resume_point(replay, edits), replay.warning) if replay and remedy.reruns else None
    steps = (
        *finding.prelude,
        *remedy.steps,
        *(RULES[replay.inquiry.failure.kind].epilogue if replay and rerun else ()),
    )
    button = (
        f"Edit {files}"
        if files and remedy.button == "Fix"
        else f"{remedy.button}, edit {files}"
        if files
        else remedy.button
    )
    return Fix(remedy.id, remedy.title, button, edits, steps, rerun, remedy.note, remedy.irreversible)


def _resume_point(replay: Replay, edits: tuple[Edit, ...]) -> tuple[int, int] | None:
    if not (statement := replay.resume_at):
        return None
    cell = replay.top.document
    edit = next((edit for edit in edits if edit.before is cell), Edit(cell, cell))
    line_start = cell.line_span(syntax.first_line(statement))[0]
    start = cell.span(statement)[0]
    offset = changes.shifted(line_start if not cell.text[line_start:start].strip() else start, edit.changes)
    resumed: ast.stmt = next(one for one in edit.after.statements if edit.after.span(one)[1] > offset)
    return syntax.first_line(resumed), resumed.col_offset


def _distinct(culprits: list[Culprit]) -> tuple[Culprit, ...]:
    first: dict[str, Culprit] = {}
    for culprit in culprits:
        first.setdefault(culprit.name, culprit)
    return tuple(first.values())


def bytes_held_by(error: BaseException, shell: Any) -> dict[str, int]:
    """Accelerator memory that only this error's frames keep alive, until the next error."""
    if not devices.in_use():
        return {}
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_locals is not frame.f_globals]
    named = set(map(id, namespace.variables(shell).values()))
    walk, held = Walk(2_000), Counter[str]()
    values = [value for frame in frames[-40:] for value in frame.f_locals.values() if id(value) not in named]
    plain = [value for value in values if type(value) in (list, tuple, dict) or walk.sort(value).name == "TENSOR"]
    for tensor in walk.tensors(plain):
        if id(tensor) not in named and not tensors.is_trainable(tensor):
            held[tensors.device_of(tensor)] += tensors.size_of(tensor)
    return dict(held)
