"""The card under a traceback: what is wrong, and what each button would do."""

from itertools import groupby
from textwrap import indent

from ..model.diagnosis import Culprit, Diagnosis, Fix
from . import diff, markup, text
from .markup import MONO, QUIET, Html, cell, line, prose, tag


def bundle(diagnosis: Diagnosis) -> dict[str, str]:
    return {"text/html": as_html(diagnosis), "text/plain": as_text(diagnosis)}


def _rows(objects: tuple[Culprit, ...]) -> list[tuple[str, str, str, str]]:
    """Neighbours that differ only in name share a row."""
    alike = groupby(objects, lambda one: (one.description, one.device, one.detail))
    return [(", ".join(one.name for one in group), *facts) for facts, group in alike]


def _extent(fix: Fix) -> str:
    if not fix.rerun:
        return ""
    if fix.rerun.start:
        return f"Re-runs the cell from line {fix.rerun.start[0]}; the lines above it do not run again."
    return "Re-runs the whole cell."


def _further_notes(fix: Fix, first: Fix) -> str:
    return " ".join(note for note in fix.notes if note not in first.notes)


def as_text(diagnosis: Diagnosis) -> str:
    rows = text.columns(_rows(diagnosis.culprits) + _rows(diagnosis.bystanders))
    paragraphs = [text.lines(diagnosis.summary, diagnosis.explanation), text.lines(rows)]
    if diagnosis.fixes:
        first, *others = diagnosis.fixes
        details = text.lines(diff.as_text(first.edits), *first.notes, _extent(first))
        listed = [f"  1. {first.label} ({first.id})", indent(details, " " * 5)]
        for number, fix in enumerate(others, 2):
            listed += [f"  {number}. {fix.label} ({fix.id})", indent(_further_notes(fix, first), " " * 5)]
        choice = ", or `%torchdevice fix N` for another" if others else ""
        paragraphs += [text.lines(*listed), f"Run `%torchdevice fix` to apply fix 1{choice}."]
    return "\n\n".join(filter(None, paragraphs))


def as_html(diagnosis: Diagnosis) -> Html:
    rows = [_row_html(*row, weight="bold") for row in _rows(diagnosis.culprits)]
    rows += [_row_html(*row, weight="normal") for row in _rows(diagnosis.bystanders)]
    return markup.box(
        "card",
        "Device error",
        markup.AMBER,
        tag("div", prose(diagnosis.summary), style="font-size:15px;font-weight:bold"),
        line(prose(diagnosis.explanation)),
        markup.table(rows),
        _fixes_html(*diagnosis.fixes) if diagnosis.fixes else "",
    )


def _row_html(name: str, description: str, device: str, detail: str, weight: str) -> list[Html]:
    return [
        cell(name, style=f"{MONO};font-weight:{weight}"),
        cell(description, style=QUIET),
        cell(markup.chip(device)),
        cell(prose(detail), style=QUIET),
    ]


def _fixes_html(first: Fix, *others: Fix) -> Html:
    rule = f"margin-top:10px;padding-top:8px;border-top:1px solid rgba({markup.GREY},0.25)"
    best = tag(
        "div",
        tag("div", tag("b", f"{first.button}: "), prose(first.label)),
        diff.as_html(first.edits),
        *(line(prose(note)) for note in first.notes),
        line(_extent(first), style=QUIET),
        style=rule,
    )
    alternatives = [
        tag("div", tag("b", f"{fix.button}: "), prose(f"{fix.label.rstrip('.')}. {_further_notes(fix, first)}"))
        for fix in others
    ]
    return markup.join([best, tag("div", *alternatives, style=f"{rule};{QUIET}") if others else ""])
