"""What a panel says of cells that it offers to run."""

from collections.abc import Sequence

from ..model.wording import counted, listing
from ..source.document import Document
from . import markup
from .markup import Html, line, prose, tag

CLOSED = "This card is no longer live. Run the cell again for a new one."


def continue_caption(waiting: int) -> str:
    return f"Continue with the {counted(waiting, 'waiting cell').removeprefix('1 ')}"


def edited(
    cells: Sequence[Document],
    failed: Document,
    patched: Sequence[Document],
    earlier: Sequence[Document],
    rebuilt: Sequence[str],
) -> Html:
    """Say that `cells` have been edited since the card was made.

    The `earlier` cells would run before `failed`, and make the variables in `rebuilt` anew.
    """
    names = " and ".join(dict.fromkeys("this cell" if cell is failed else cell.name for cell in cells))
    reason = (
        f"{names.capitalize()} {'have' if ' and ' in names else 'has'} been edited, and this card is for the old text."
    )
    plan = "".join(f"{cell.name}, then " for cell in earlier)
    advice = [f"Take the edit back and click again, or run {plan}this cell from its first line."]
    advice += [f"The functions that you edited in {cell.name} take effect without running it." for cell in patched]
    if rebuilt:
        variables = listing((f"`{name}`" for name in rebuilt), most=len(rebuilt))
        advice.append(f"Running them makes {variables} anew, so the weights trained so far are lost.")
    heading = tag("div", tag("b", "Nothing was changed. "), prose(reason))
    return markup.box("refusal", "Refused", markup.RED, heading, line(prose(" ".join(advice))))


def lost(cells: Sequence[Document]) -> str:
    """Say that a reload has brought back the text that these cells had before a fix."""
    names = listing(cell.name for cell in cells)
    return f"The fix in {names} had not been saved, so the fault is back. Run %torchdevice check to fix it again."


def run_caption(cells: int) -> str:
    return "Run the cell as it now is" if cells == 1 else f"Run the {cells} cells as they now are"
