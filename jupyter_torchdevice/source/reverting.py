"""Take one edit out of a text that has had others since, as `git revert` does."""

from difflib import SequenceMatcher

from .document import Document
from .masking import split_lines


def reverted(before: str, after: str, current: Document) -> Document | None:
    """Return `current` without the edit from `before` to `after`, or None if that edit's own lines have changed."""
    if current.text == after:
        return current.with_text(before)
    if current.text.rstrip("\r\n") == before.rstrip("\r\n"):  # it has been taken out by hand
        return current
    # With a line end after each text, a last line is like any other.
    newline = next((end for end in ("\r\n", "\n", "\r") if end in current.text), "\n")
    old, fixed, lines = (split_lines(text + newline) for text in (before, after, current.text))
    blocks = _compare(fixed, lines).get_matching_blocks()
    now_at = {start + step: there + step for start, there, size in blocks for step in range(size)}
    for tag, start, end, old_start, old_end in _compare(fixed, old).get_opcodes():
        if tag != "equal" and not _put_back(old[old_start:old_end], range(start, end), now_at, lines):
            return None
    result = current.with_text("".join(lines).removesuffix(newline))
    # A new line may lean on the edit, as one does that is indented under its `with`.
    return None if result.parsed is None and current.parsed is not None else result


def _compare(left: list[str], right: list[str]) -> "SequenceMatcher[str]":
    return SequenceMatcher(None, [line.rstrip() for line in left], [line.rstrip() for line in right], autojunk=False)


def _put_back(old: list[str], written: range, now_at: dict[int, int], lines: list[str]) -> bool:
    """Swap the lines that the edit wrote for the old ones, leaving every entry of `lines` at its index."""
    if any(number not in now_at for number in written):
        return False
    if written:
        pieces = old if len(old) == len(written) else ["".join(old)] + [""] * (len(written) - 1)
        for number, piece in zip(written, pieces, strict=True):
            lines[now_at[number]] = piece
    elif written.start - 1 in now_at:  # the edit only removed lines, so they go back beside a neighbour
        lines[now_at[written.start - 1]] += "".join(old)
    elif (below := now_at.get(written.start)) is not None:
        lines[below] = "".join(old) + lines[below]
    else:
        return False
    return True
