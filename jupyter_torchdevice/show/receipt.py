"""What a fix or its undo has done. `unmade` are the edits that no front end could make for the user."""

from collections.abc import Sequence
from textwrap import indent

from ..model.diagnosis import Fix
from ..model.program import Edit
from . import diff, markup, text
from .markup import Html, line, prose, tag


def applied(fix: Fix, unmade: Sequence[Edit]) -> dict[str, str]:
    made = [edit for edit in fix.edits if edit not in unmade]
    notes = [fix.note, fix.irreversible and f"Undo cannot bring back {fix.irreversible}."]
    plain = [text.lines(f"Applied: {fix.label}", indent(diff.as_text(made), "  "), *notes)]
    plain += [text.lines(_copy_this(edit), edit.after.text) for edit in unmade]
    names = ", ".join(dict.fromkeys(edit.before.name for edit in unmade))
    html = markup.box(
        "receipt",
        "Applied fix",
        markup.GREEN,
        tag("div", tag("b", "Applied: "), prose(fix.label)),
        diff.as_html(made),
        *(line(prose(note)) for note in notes),
        line(f"The kernel has the edit, but cannot make it in the text of {names}." if names else ""),
    )
    return {"text/html": html, "text/plain": "\n\n".join(plain)}


def undone(fix: Fix, unmade: Sequence[Edit]) -> dict[str, str]:
    notes = [f"If you copied the edit into {edit.before.name}, take it out again." for edit in unmade]
    heading = tag("div", tag("b", "Undone: "), prose(fix.label))
    html = markup.box("receipt", "Undone fix", markup.GREY, heading, *map(line, notes))
    return {"text/html": html, "text/plain": text.lines(f"Undone: {fix.label}", *notes)}


def refused(reason: str) -> Html:
    return markup.box("refusal", "Refused", markup.RED, tag("b", "Nothing was changed. "), prose(reason))


def failed(reason: str) -> Html:
    return markup.box("refusal", "Failed", markup.RED, reason)


def edited_meanwhile(is_undone: bool) -> Html:
    """Say that the user typed in a cell while its fix was being applied."""
    outcome = "The fix was taken back." if is_undone else "The live objects have changed, but no cell has."
    reason = "A cell was edited while the fix was being applied. Run the failed cell again for a new card."
    return markup.box("refusal", "Refused", markup.RED, tag("b", f"{outcome} "), reason)


def waiting() -> Html:
    return markup.block("waiting", "Waiting", "Waiting for the kernel…", style=markup.QUIET)


def _copy_this(edit: Edit) -> str:
    return f"The text of {edit.before.name} is still the old one. To keep the fix, replace it with this:"
