"""The edits that the kernel has made in its copy of the cells, and that only the user can make in the cells."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher, get_close_matches

from ..model.program import Edit

_ALIKE = 0.5  # with no cell ids, the share of its lines by which a cell is known again


class HandEdits:
    """The edits that are still to be made by hand."""

    def __init__(self) -> None:
        self.pending: list[Edit] = []  # one for each cell, from the text that the user has

    def add(self, edits: Iterable[Edit]) -> None:
        """Add edits to the pending ones. A second fix to a cell joins the first, and an undo cancels it."""
        for edit in edits:
            origin = edit.before
            if earlier := self._find(origin.cell_id, origin.text):
                self.pending.remove(earlier)
                origin = earlier.before if earlier.after.text == origin.text else origin
            if origin.text != edit.after.text:
                self.pending.append(Edit(origin, edit.after))

    def cell_ran(self, cell_id: str | None, text: str) -> bool:
        """Return whether the cell ran without an edit that it needs. That edit now keeps the user's newer lines."""
        if not (edit := self._find(cell_id, text)):
            return False
        wanted, index = _carried(edit, text), self.pending.index(edit)
        self.pending[index : index + 1] = (
            [Edit(edit.before.with_text(text), edit.after.with_text(wanted))] if wanted != text else []
        )
        return wanted != text

    def _find(self, cell_id: str | None, text: str) -> Edit | None:
        """Return the pending edit of a cell, which is known by its id or else by its lines."""

        def likeness(edit: Edit) -> float:
            if cell_id and edit.before.cell_id:
                return cell_id == edit.before.cell_id
            versions = (cell.text.splitlines() for cell in (edit.before, edit.after))
            return max(SequenceMatcher(None, lines, text.splitlines()).ratio() for lines in versions)

        return max((edit for edit in self.pending if likeness(edit) > _ALIKE), key=likeness, default=None)


def _carried(edit: Edit, text: str) -> str:
    """Return `text` with the edit made on the lines that are still as they were. The user has rewritten the others."""
    old, new, lines = (version.split("\n") for version in (edit.before.text, edit.after.text, text))
    kept = SequenceMatcher(None, old, lines, autojunk=False).get_matching_blocks()
    now_at = {start + offset: now + offset for start, now, size in kept for offset in range(size)}
    unchanged = set(now_at.values())
    typed = {line.strip() for index, line in enumerate(lines) if index not in unchanged}
    for start, end, added in reversed(list(_changes(old, new))):
        is_wanted = start < end or not {line.strip() for line in added} <= typed | {""}
        at = now_at.get(start, now_at.get(start - 1, -2) + 1)
        if is_wanted and at >= 0 and all(now_at.get(index) == at + index - start for index in range(start, end)):
            lines[at : at + end - start] = added
    return "\n".join(lines)


def _changes(old: list[str], new: list[str]) -> Iterator[tuple[int, int, list[str]]]:
    """Yield ranges of `old`, and what takes their place. A line that is changed in place is a range of its own."""
    for action, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if action == "equal":
            continue
        added = new[new_start:new_end]
        while start < end and (alike := get_close_matches(old[start], added, 1)):
            index = added.index(alike[0])
            yield start, start, added[:index]
            yield start, start + 1, alike
            start, added = start + 1, added[index + 1 :]
        yield start, end, added
