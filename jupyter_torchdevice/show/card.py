"""The card, under a traceback or on request: what is wrong, and what each button would do."""

from dataclasses import replace
from itertools import groupby
from textwrap import indent

from ..model.diagnosis import Culprit, Diagnosis, Fix
from ..model.program import Edit
from ..source.document import Document
from . import bars, diff, markup, text
from .markup import MONO, QUIET, Html, cell, line, prose, tag

_ROOM_FOR_ANOTHER = 4  # the lines of diff that a fix after the first shows without a fold
_RULE = f"margin-top:10px;padding-top:8px;border-top:1px solid rgba({markup.GREY},0.25)"


def bundle(diagnosis: Diagnosis) -> dict[str, str]:
    return {"text/html": as_html(diagnosis), "text/plain": as_text(diagnosis)}


def _rows(objects: tuple[Culprit, ...]) -> list[Culprit]:
    """Return the rows of the card's table. Neighbouring objects that differ only in name share a row."""
    groups = groupby(objects, lambda culprit: culprit if culprit.cell else replace(culprit, name=""))
    alike = (list(group) for _, group in groups)
    return [replace(group[0], name=", ".join(dict.fromkeys(culprit.name for culprit in group))) for group in alike]


def _first_line(row: Culprit) -> str:
    """Quote the first line of a row's cell, if the cell has no number in its prompt to be found by."""
    return f"first line: {row.cell.caption}" if row.cell and not row.cell.count else ""


def _rerun_note(fix: Fix) -> str:
    """Say how much of the failed cell a fix runs again."""
    if not fix.rerun:
        return ""
    if fix.rerun.resume_points:
        document, (line, _), *_ = fix.rerun.resume_points[-1]
        return f"Goes on from {document.name}, line {line}, with the work so far."
    if fix.rerun.start:
        return f"Re-runs the cell from line {fix.rerun.start[0]}; the lines above it do not run again."
    return "Re-runs the whole cell."


def _notes(fix: Fix, first: Fix) -> list[str]:
    """Return the notes under a fix. A later fix does not repeat what the first has said."""
    if fix is first:
        return [*fix.notes, _rerun_note(fix)]
    about_edits = "" if _new_edits(fix, first) else "Makes the same edits." if fix.edits else "Edits no cell."
    return [*(note for note in fix.notes if note not in first.notes), about_edits]


def _new_edits(fix: Fix, first: Fix) -> tuple[Edit, ...]:
    """Return the edits to show for a fix. A later one that only adds a re-run to the first has none."""
    return () if fix is not first and fix.program is first.program else fix.edits


def as_text(diagnosis: Diagnosis) -> str:
    objects = _rows(diagnosis.culprits) + _rows(diagnosis.bystanders)
    rows = text.columns((row.name, row.description or _first_line(row), row.device, row.detail) for row in objects)
    fixes = diagnosis.fixes
    listed = []
    for number, fix in enumerate(fixes, 1):
        details = text.lines(diff.as_text(_new_edits(fix, fixes[0])), *_notes(fix, fixes[0]))
        listed += [f"  {number}. {fix.label} ({fix.id})", indent(details, " " * 5)]
    choice = ", or `%torchdevice fix N` for another" if fixes[1:] else ""
    paragraphs = [
        text.lines(diagnosis.summary, diagnosis.explanation),
        text.lines(rows),
        text.lines(bars.bars_as_text(diagnosis.bars)),
        text.lines(bars.lines_as_text(diagnosis.lines)),
        text.lines(*listed),
        text.lines(*diagnosis.remarks),
        f"Run `%torchdevice fix` to apply fix 1{choice}." if fixes else "",
    ]
    return "\n\n".join(filter(None, paragraphs))


def as_html(diagnosis: Diagnosis) -> Html:
    rows = [_row_html(row, weight="bold") for row in _rows(diagnosis.culprits)]
    rows += [_row_html(row, weight="normal") for row in _rows(diagnosis.bystanders)]
    label, colour = ("Device error", markup.AMBER) if diagnosis.cell else ("Device report", markup.BLUE)
    remarks = (tag("div", prose(remark)) for remark in diagnosis.remarks)
    return markup.box(
        "card",
        label,
        colour,
        tag("div", prose(diagnosis.summary), style="font-size:15px;font-weight:bold"),
        line(prose(diagnosis.explanation)),
        markup.table(rows),
        bars.bars_as_html(diagnosis.bars),
        bars.lines_as_html(diagnosis.lines),
        *(_fix_html(fix, diagnosis.fixes[0]) for fix in diagnosis.fixes),
        tag("div", *remarks, style=f"{_RULE};{QUIET};font-size:12px") if diagnosis.remarks else "",
    )


def _row_html(row: Culprit, weight: str) -> list[Html]:
    return [
        cell(_place_html(row, row.cell) if row.cell else row.name, style=f"{MONO};font-weight:{weight}"),
        cell(row.description, style=QUIET),
        cell(markup.chip(row.device)),
        cell(prose(row.detail), style=QUIET),
    ]


def _place_html(row: Culprit, document: Document) -> Html:
    """Draw a place such as `Net.forward, cell [2], line 8`, with a link to its cell and that cell's first line."""
    before, _, after = row.name.rpartition(document.name)
    place = tag("div", before, diff.cell_link(document), after, style="white-space:nowrap")
    return markup.join([place, tag("div", _first_line(row), style=f"{QUIET};font-weight:normal")])


def _fix_html(fix: Fix, first: Fix) -> Html:
    title, notes = tag("b", f"{fix.title}: "), list(filter(None, _notes(fix, first)))
    if fix is first:
        parts = [tag("div", title, prose(fix.label)), diff.as_html(fix.edits), *(line(prose(note)) for note in notes)]
    else:
        about = tag("div", title, prose(" ".join([f"{fix.label.rstrip('.')}.", *notes])), style=QUIET)
        parts = [about, diff.as_html(_new_edits(fix, first), _ROOM_FOR_ANOTHER, leads=False)]
    return tag("div", *parts, style=_RULE)
