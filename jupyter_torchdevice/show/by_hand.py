"""What a front end says when it can neither edit the cells nor read them."""

from collections.abc import Sequence

from ..model.diagnosis import Diagnosis
from ..model.program import Edit
from . import diff, markup
from .markup import QUIET, Html, line, prose, tag

# The Clipboard API is refused over plain HTTP, and in a frame that was not granted it.
_COPY = (
    "const fold = this.parentNode.querySelector('details'); fold.open = true; fold.querySelector('textarea').select();"
    "fold.open = !document.execCommand('copy'); if (!fold.open) { this.textContent = 'Copied'; this.focus() }"
)


def reminder(edits: Sequence[Edit]) -> Html:
    """Draw the box that lists the edits still to be pasted, each with a Copy button."""
    if not edits:
        return Html()
    several = len(edits) > 1
    heading = f"{len(edits)} cells still need their edits." if several else "One cell still needs its edit."
    advice = (
        f"Paste {'each' if several else 'the'} copy over its cell, or the fix is lost when that cell runs again. "
        "If you have typed in a cell since it last ran, change only the lines shown."
    )
    return markup.box("reminder", "Edits to make", markup.BLUE, tag("b", heading), line(advice), *map(_edit, edits))


def _edit(edit: Edit) -> Html:
    copy = button("Copy", onclick=_COPY, aria_label=f"Copy {edit.before.name}")
    controls = tag("div", copy, markup.fold("Show the whole cell", _source(edit.after.text)), style="margin-top:6px")
    return markup.join([diff.as_html([edit]), controls])


def unchecked(diagnosis: Diagnosis) -> Html:
    """Warn that a click runs the text that failed, and show that text."""
    if not (diagnosis.cell and any(fix.rerun for fix in diagnosis.fixes)):
        return Html()
    warning = (
        "A click re-runs this cell as it was when it failed: the kernel cannot see what you have typed since. "
        "If you have edited it, run it yourself instead."
    )
    text = markup.fold("Show the cell as it failed", _source(diagnosis.cell.text))
    return markup.block("unchecked", "What will run", tag("div", warning, style=QUIET), text)


def vscode_hint() -> Html:
    hint = "VS Code can make these edits for you. Run `jupyter-torchdevice install-vscode` to add the extension."
    return markup.block("hint", "Hint", line(prose(hint)))


def button(caption: str, primary: bool = False, **attributes: str) -> Html:
    """Draw a plain HTML button, which does only what its `attributes` say."""
    colours = (
        "background-color:rgb(25,103,210);color:white" if primary else f"{markup.tint(markup.GREY, 0.2)};color:inherit"
    )
    shape = "margin:2px 8px 2px 0;padding:5px 14px;border:none;border-radius:4px;font:inherit;cursor:pointer"
    return tag("button", caption, style=f"{colours};{shape}", **attributes)


def _source(text: str) -> Html:
    frame = "width:100%;box-sizing:border-box;margin-top:4px;padding:8px;border:none;color:inherit;white-space:pre"
    style = f"{markup.MONO};{markup.tint(markup.GREY, 0.12)};{frame}"
    rows = str(min(text.count("\n") + 1, 20))
    # HTML drops a line end that comes right after the tag.
    return tag("textarea", f"\n{text}", style=style, readonly="readonly", rows=rows, aria_label="The whole cell")
